/* Products of groups of uneven size, as mixtures of experts make them. */
#ifndef ANYGPU_OPS_MATH_GROUPED_MATMUL_H
#define ANYGPU_OPS_MATH_GROUPED_MATMUL_H

#include "ops/core/frame.h"

/* An operand is a batch with a matrix for each group, or one matrix that is cut at `ends`, a vector
 * of integers:
 *
 *   left      right     what is cut             result
 *   matrix    batch     the left's rows         matrix
 *   batch     matrix    the right's columns     matrix
 *   matrix    matrix    the depth of both       batch
 *
 * What lies past the last end is zero. The operator waits for the device, to read the ends. */
const struct view *op_grouped_matmul(struct frame *, const struct view *left,
                                     const struct view *right, const struct view *ends,
                                     ag_dtype dtype);

#endif
