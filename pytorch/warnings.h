#pragma once

#include <c10/util/Exception.h>

namespace anygpu {

// While it lives, PyTorch's warnings on this thread are dropped.
class Unheard final : c10::WarningHandler {
    void process(const c10::Warning &) override {}

    c10::WarningUtils::WarningHandlerGuard guard{this};
};

} // namespace anygpu
