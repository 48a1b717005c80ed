/* 2-d convolution and its gradients, on the convolution primitives. ops/vision/conv.h is the entry
 * point, and has checked that the operands' shapes fit one another. */
#ifndef ANYGPU_OPS_VISION_CONV2D_H
#define ANYGPU_OPS_VISION_CONV2D_H

#include "ops/core/frame.h"

struct conv2d_settings {
    struct window window; /* its size is not read, since the weight's shape gives that */
    int groups;
};

/* `bias` may be NULL. */
const struct view *op_conv2d(struct frame *, const struct view *input, const struct view *weight,
                             const struct view *bias, const struct conv2d_settings *);
const struct view *op_conv2d_input_gradient(struct frame *, const struct view *gradient,
                                            const struct view *weight, const struct layout *input,
                                            const struct conv2d_settings *);
const struct view *op_conv2d_weight_gradient(struct frame *, const struct view *gradient,
                                             const struct view *input, const struct layout *weight,
                                             const struct conv2d_settings *);

/* The output's gradient, in the layout to which both gradient operators would copy it. */
const struct view *op_conv2d_pack_gradient(struct frame *, const struct view *gradient, int groups);

#endif
