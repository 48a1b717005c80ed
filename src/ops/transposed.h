/* Transposed convolution, which is the gradient of a convolution's input. Its own gradients are
 * that convolution and the gradient of its weight. */
#ifndef ANYGPU_OPS_TRANSPOSED_H
#define ANYGPU_OPS_TRANSPOSED_H

#include "ops/volumes.h"

/* Of images or volumes. `extra` planes, rows and columns, fewer than the stride, are added at the
 * far edges. `bias` may be NULL. */
const struct view *op_transposed_conv(struct frame *, const struct view *input,
                                      const struct view *weight, const struct view *bias,
                                      const struct volume_settings *, const int32_t extra[3]);

#endif
