/* Layer normalization over the last `dimensions` of the input. */
#ifndef ANYGPU_OPS_NORMS_H
#define ANYGPU_OPS_NORMS_H

#include "ops/frame.h"

/* Of each row, with the normalized dimensions kept. They are never narrower than float32. */
struct moments {
    const struct view *mean, *inverse_deviation;
};

/* `weight` and `bias` may be NULL. */
const struct view *op_layer_norm(struct frame *, const struct view *input, int dimensions,
                                 const struct view *weight, const struct view *bias, double epsilon,
                                 struct moments *moments);

/* Computes the gradients of the input, the weight and the bias, where they are `wanted`. */
void op_layer_norm_gradients(struct frame *, const struct view *gradient, const struct view *input,
                             int dimensions, const struct view *weight, const struct moments *,
                             const bool wanted[3], const struct view *results[3]);

#endif
