/* Convolution of [batch, channels, depth, height, width]. It is one convolution of images, whose
 * channels are those of each plane under a window. */
#ifndef ANYGPU_OPS_VISION_CONV3D_H
#define ANYGPU_OPS_VISION_CONV3D_H

#include "ops/vision/conv.h"

enum { VOLUME_RANK = 5 };

struct volume_settings {
    struct image_settings planes;
    int32_t stride, padding, dilation; /* along the depth */
};

/* `bias` may be NULL. */
const struct view *op_conv3d(struct frame *, const struct view *input, const struct view *weight,
                             const struct view *bias, const struct volume_settings *);
const struct view *op_conv3d_input_gradient(struct frame *, const struct view *gradient,
                                            const struct view *weight, const struct layout *input,
                                            const struct volume_settings *);
const struct view *op_conv3d_weight_gradient(struct frame *, const struct view *gradient,
                                             const struct view *input, const struct layout *weight,
                                             const struct volume_settings *);

#endif
