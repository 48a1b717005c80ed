/* Discrete Fourier transforms of any length, as products with small matrices. */
#ifndef ANYGPU_OPS_MATH_FFT_H
#define ANYGPU_OPS_MATH_FFT_H

#include "ops/math/complex.h"

/* Unscaled. The inverse differs only in the sign of its exponent. */
struct complex_pair op_fft(struct frame *, struct complex_pair signal, int dimension, bool inverse);

/* The whole spectrum of a real signal of `length`, from its first length / 2 + 1 terms. */
struct complex_pair op_mirror_spectrum(struct frame *, struct complex_pair half, int dimension,
                                       int64_t length);

#endif
