#include "kernels/cpu/simd.h"

const struct cpu_loops VARIANT(loops) = {SIMD_NAME, &VARIANT(pointwise_loops),
                                         &VARIANT(window_loops), VARIANT(multiply)};
