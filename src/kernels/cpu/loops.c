#include "kernels/cpu/simd.h"

const struct cpu_loops VARIANT(loops) = {
    SIMD_NAME,         &VARIANT(pointwise_loops), &VARIANT(window_loops),
    VARIANT(multiply), VARIANT(multiply_row),     VARIANT(unpack)};

#ifdef ANYGPU_AVX2
/* Only products gain by wider vectors: the other loops wait for memory, or move short runs. */
void multiply_avx512(const struct product *product);
const struct cpu_loops loops_avx512 = {"AVX-512",
                                       &pointwise_loops_avx2,
                                       &window_loops_avx2,
                                       multiply_avx512,
                                       multiply_row_avx2,
                                       unpack_avx2,
                                       true};
#endif
