/* Operators that give [batch, channels, ...] other sizes after the first two, with their gradients.
 * Only the sizes of `shape` and `input` matter. */
#ifndef ANYGPU_OPS_RESAMPLING_H
#define ANYGPU_OPS_RESAMPLING_H

#include "ops/frame.h"

enum { FIRST_RESAMPLED = 2 };

/* `factors` has one entry for each resampled dimension: the enlargement that picks the sources, or
 * 0 for the ratio of the sizes. */
const struct view *op_resize_nearest(struct frame *, const struct view *input,
                                     const struct layout *shape, const double *factors);
const struct view *op_resize_nearest_gradient(struct frame *, const struct view *gradient,
                                              const struct layout *input, const double *factors);

/* Each result is the mean of the elements that its cell overlaps. */
const struct view *op_adaptive_average(struct frame *, const struct view *input,
                                       const struct layout *shape);
const struct view *op_adaptive_average_gradient(struct frame *, const struct view *gradient,
                                                const struct layout *input);

#endif
