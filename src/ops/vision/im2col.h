/* im2col, which copies each window of an image to a column, and col2im, which sums them back. */
#ifndef ANYGPU_OPS_VISION_IM2COL_H
#define ANYGPU_OPS_VISION_IM2COL_H

#include "ops/core/frame.h"

/* [batch, channels, height, width] -> [batch, channels x taps, windows], with zeros as padding. */
const struct view *op_im2col(struct frame *, const struct view *images, const struct window *);
const struct view *op_col2im(struct frame *, const struct view *patches, int64_t height,
                             int64_t width, const struct window *);

/* The gradient of PyTorch's Tensor.unfold: a view whose last dimension runs within windows that
 * are `step` apart along `dimension`. */
const struct view *op_unfold_gradient(struct frame *, const struct view *gradient,
                                      const struct layout *input, int dimension, int64_t step);

#endif
