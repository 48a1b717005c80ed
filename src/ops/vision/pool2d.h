/* Pooling of [batch, channels, height, width] by sliding windows, on the pooling primitives. The
 * dtype is float32 or narrower. ops/vision/pooling.h is the entry point, and chooses this method
 * wherever it applies. */
#ifndef ANYGPU_OPS_VISION_POOL2D_H
#define ANYGPU_OPS_VISION_POOL2D_H

#include "ops/vision/pooling.h"

/* Unless `positions` is NULL, it receives the int32 position of each maximum in its plane. */
const struct view *op_max_pool2d(struct frame *, const struct view *input, const struct pooling *,
                                 const struct view **positions);
const struct view *op_average_pool2d(struct frame *, const struct view *input,
                                     const struct pooling *);
/* `positions` is NULL for an average. */
const struct view *op_pool2d_gradient(struct frame *, const struct view *gradient,
                                      const struct view *positions, const struct layout *input,
                                      const struct pooling *);

#endif
