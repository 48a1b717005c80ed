// CUDA has some operators for 16-bit floats that the CPU has only for wider ones.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace anygpu {

inline bool has_narrow_parts(c10::ScalarType type) {
    c10::ScalarType part = c10::toRealValueType(type);
    return part == c10::kHalf || part == c10::kBFloat16;
}

inline c10::ScalarType with_wide_parts(c10::ScalarType type) {
    return !has_narrow_parts(type)    ? type
           : c10::isComplexType(type) ? c10::kComplexFloat
                                      : c10::kFloat;
}

// Calls the kernel for `cpu_key`, on arguments that are the whole stack. If that lacks their dtype,
// it gets them widened, and what it returns and writes is rounded.
void call_widening(const c10::OperatorHandle &op, c10::DispatchKey cpu_key,
                   torch::jit::Stack &stack);

} // namespace anygpu
