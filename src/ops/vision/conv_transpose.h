/* Transposed convolution, which is the gradient of a convolution's input. Its own gradients are
 * that convolution and the gradient of its weight. */
#ifndef ANYGPU_OPS_VISION_CONV_TRANSPOSE_H
#define ANYGPU_OPS_VISION_CONV_TRANSPOSE_H

#include "ops/vision/conv3d.h"

/* Of images or volumes. `extra` planes, rows and columns, fewer than the stride, are added at the
 * far edges. `bias` may be NULL. */
const struct view *op_conv_transpose(struct frame *, const struct view *input,
                                     const struct view *weight, const struct view *bias,
                                     const struct volume_settings *, const int32_t extra[3]);

#endif
