#pragma once

#include <c10/util/Exception.h>

namespace anygpu {

// PyTorch's warnings on this thread are dropped for as long as an object of this class lives.
class Unheard final : c10::WarningHandler {
    void process(const c10::Warning &) override {}

    c10::WarningUtils::WarningHandlerGuard guard{this};
};

} // namespace anygpu
