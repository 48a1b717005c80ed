/* 3-d convolution and its gradients. The planes under each window are stacked as the channels of
 * one image, which turns the whole into one 2-d convolution. ops/vision/conv.h is the entry point,
 * and has checked that the operands' shapes fit one another. */
#ifndef ANYGPU_OPS_VISION_CONV3D_H
#define ANYGPU_OPS_VISION_CONV3D_H

#include "ops/vision/conv2d.h"

struct conv3d_settings {
    struct conv2d_settings planes;
    int32_t stride, padding, dilation; /* along the depth */
};

/* `bias` may be NULL. */
const struct view *op_conv3d(struct frame *, const struct view *input, const struct view *weight,
                             const struct view *bias, const struct conv3d_settings *);
const struct view *op_conv3d_input_gradient(struct frame *, const struct view *gradient,
                                            const struct view *weight, const struct layout *input,
                                            const struct conv3d_settings *);
const struct view *op_conv3d_weight_gradient(struct frame *, const struct view *gradient,
                                             const struct view *input, const struct layout *weight,
                                             const struct conv3d_settings *);

#endif
