// Tells a wrong value from one that was only rounded differently.
//
// An element agrees if it is close to the CPU's, or to what the CPU gets in float64. Where terms
// cancel, "close" cannot be judged from the result. So the CPU repeats the call with its inputs
// disturbed by about as much as rounding disturbs them, and an element may be off by as much as
// that moves it.
#pragma once

#include "pytorch/check/reference.h"

namespace anygpu::checking {

struct Disagreement {
    size_t output;
    int64_t count, position; // of the wrong elements; of the worst, in row-major order
    at::Tensor expected;
};

// The outputs have the same shapes. Those that either side leaves undefined are passed over.
std::optional<Disagreement> first_disagreement(const Reference &call, const Outputs &actual,
                                               const Outputs &expected);

} // namespace anygpu::checking
