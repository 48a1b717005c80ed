/* Linear systems and Fourier transforms, with their gradients, in float32 or float64. */
#ifndef ANYGPU_LINALG_H
#define ANYGPU_LINALG_H

#include "anygpu/tensor.h"

/* ---- Square matrices, [..., n, n]. The right-hand sides are [..., n, k], with the same batch. */

/* The X for which matrices X = sides. A singular matrix spoils the result, as a bad index does. */
AG_API ag_tensor *ag_solve(ag_tensor *matrices, ag_tensor *sides);
/* The same, but only one triangle is read, and a zero on its diagonal gives infinity or NaN. */
AG_API ag_tensor *ag_solve_triangular(ag_tensor *matrices, ag_tensor *sides, bool upper);
/* The lower triangle whose product with its transpose is the matrix. Only the matrix's lower
 * triangle is read. One that is not positive definite spoils the result. */
AG_API ag_tensor *ag_cholesky(ag_tensor *matrices);

/* ---- Transforms of any length. A complex signal is [..., length, 2], with each real part before
 * its imaginary one. The inverses divide by the length. */

AG_API ag_tensor *ag_fft(ag_tensor *signal);
AG_API ag_tensor *ag_ifft(ag_tensor *spectrum);
/* From a real [..., length] to the first length / 2 + 1 terms of its spectrum, and back. */
AG_API ag_tensor *ag_rfft(ag_tensor *signal);
AG_API ag_tensor *ag_irfft(ag_tensor *spectrum, int64_t length);

#endif
