/* Discrete Fourier transforms of any length. */
#ifndef ANYGPU_OPS_MATH_FFT_H
#define ANYGPU_OPS_MATH_FFT_H

#include "ops/math/complex.h"

enum fft_kind { FFT_REAL_TO_COMPLEX, FFT_COMPLEX_TO_COMPLEX, FFT_COMPLEX_TO_REAL };

struct fft {
    enum fft_kind kind;
    ag_dims dimensions;  /* to transform along; a real signal's spectrum is halved along the last */
    bool inverse;        /* an inverse transform differs only in the sign of its exponent */
    bool one_sided;      /* keep only the first length / 2 + 1 terms of a real signal's spectrum */
    int64_t real_length; /* for FFT_COMPLEX_TO_REAL: the result's size along the last dimension */
    double normalization; /* the result is divided by this power of sqrt(the number of points) */
};

/* The transform along one or more dimensions. A real signal has the number 0 as its imaginary part,
 * and of a real result only the real part is meaningful. */
struct complex_pair op_fft(struct frame *, struct complex_pair signal, const struct fft *);

#endif
