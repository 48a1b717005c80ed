/* Means and variances that stay accurate under a large mean, and read memory once. */
#ifndef ANYGPU_OPS_MATH_MOMENTS_H
#define ANYGPU_OPS_MATH_MOMENTS_H

#include "ops/core/frame.h"

/* The results below keep the reduced dimensions, and are of the inputs' wide_dtype. */

struct comoments {
    const struct view *means[2];
    const struct view *products; /* the sum of (first - its mean) * (second - its mean) */
};

/* `first` and `second` have the same shape, and may be the same view. */
struct comoments op_comoments(struct frame *, const struct view *first, const struct view *second,
                              dimension_set dimensions);

/* The variance, whose divisor is the count less `correction`. Unless `mean` is NULL, it receives
 * the mean. */
const struct view *op_variance(struct frame *, const struct view *input, dimension_set dimensions,
                               double correction, const struct view **mean);

#endif
