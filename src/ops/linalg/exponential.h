/* The matrix exponential. matrices.h has the operands' form. */
#ifndef ANYGPU_OPS_LINALG_EXPONENTIAL_H
#define ANYGPU_OPS_LINALG_EXPONENTIAL_H

#include "ops/linalg/matrices.h"

/* Waits for the device, to learn how large the matrices are. One that is not finite gives NaN. */
const struct view *op_matrix_exp(struct frame *, const struct view *matrices);

#endif
