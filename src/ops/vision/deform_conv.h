/* Deformable convolution, in which each tap reads the image bilinearly at an offset of its own. */
#ifndef ANYGPU_OPS_VISION_DEFORM_CONV_H
#define ANYGPU_OPS_VISION_DEFORM_CONV_H

#include "ops/core/frame.h"

enum { DEFORM_IMAGES, DEFORM_WEIGHT, DEFORM_OFFSETS, DEFORM_MASK, DEFORM_BIAS, DEFORM_OPERANDS };

struct deform_conv {
    /* The offsets are [batch, offset groups x taps x 2, height, width], down and then across. The
     * mask has one factor for each such pair, or is NULL. */
    const struct view *operands[DEFORM_OPERANDS];
    int64_t stride[2], padding[2], dilation[2];
    int64_t groups, offset_groups;
};

const struct view *op_deform_conv(struct frame *, const struct deform_conv *);
void op_deform_conv_gradients(struct frame *, const struct deform_conv *,
                              const struct view *gradient,
                              const struct view *results[DEFORM_OPERANDS]);

#endif
