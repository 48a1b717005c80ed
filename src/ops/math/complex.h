/* Complex arithmetic. A complex tensor is a pair of real ones, of one float dtype and shape. */
#ifndef ANYGPU_OPS_MATH_COMPLEX_H
#define ANYGPU_OPS_MATH_COMPLEX_H

#include "ops/core/frame.h"

/* As an operand, either part may be a number. */
struct complex_pair {
    const struct view *real, *imaginary;
};

/* Rejects a function that has no complex form. The imaginary part of a real or bool result is NULL.
 */
struct complex_pair op_complex(struct frame *, enum function, const struct complex_pair *operands);

struct complex_pair op_complex_matmul(struct frame *, struct complex_pair left,
                                      struct complex_pair right);
/* The product along a dimension, which stays with size 1. */
struct complex_pair op_complex_product(struct frame *, struct complex_pair, int dimension);
struct complex_pair op_polar(struct frame *, const struct view *sizes, const struct view *angles);

#endif
