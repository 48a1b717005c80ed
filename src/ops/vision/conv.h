/* Convolution, pooling, and their gradients. */
#ifndef ANYGPU_OPS_VISION_CONV_H
#define ANYGPU_OPS_VISION_CONV_H

#include "ops/core/frame.h"

struct image_settings {
    struct window window; /* a convolution takes the size from its weight */
    int groups;
    bool ceil_mode, exclude_padding;
};

/* `bias` may be NULL. */
const struct view *op_conv(struct frame *, const struct view *input, const struct view *weight,
                           const struct view *bias, const struct image_settings *);
/* The two gradients below may each rearrange theirs. Doing it first spares one copy. */
const struct view *op_conv_arrange_gradient(struct frame *, const struct view *gradient,
                                            const struct image_settings *);
const struct view *op_conv_input_gradient(struct frame *, const struct view *gradient,
                                          const struct view *weight, const struct layout *input,
                                          const struct image_settings *);
const struct view *op_conv_weight_gradient(struct frame *, const struct view *gradient,
                                           const struct view *input, const struct layout *weight,
                                           const struct image_settings *);
const struct view *op_conv_bias_gradient(struct frame *, const struct view *gradient);

/* Unless `positions` is NULL, it receives where in its plane each maximum was. */
const struct view *op_max_pool2d(struct frame *, const struct view *input,
                                 const struct image_settings *, const struct view **positions);
const struct view *op_average_pool2d(struct frame *, const struct view *input,
                                     const struct image_settings *);
/* `positions` is NULL for an average. */
const struct view *op_pool2d_gradient(struct frame *, const struct view *gradient,
                                      const struct view *positions, const struct layout *input,
                                      const struct image_settings *);

#endif
