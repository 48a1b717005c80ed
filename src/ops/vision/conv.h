/* Convolution over one, two or three spatial dimensions, plain or transposed, and its gradients. */
#ifndef ANYGPU_OPS_VISION_CONV_H
#define ANYGPU_OPS_VISION_CONV_H

#include "ops/vision/windows.h"

/* Each array holds `axes` values, outermost dimension first. The weight's shape gives the size of
 * the window. */
struct convolution {
    int axes;
    int32_t stride[MAX_SPATIAL_AXES], padding[MAX_SPATIAL_AXES], dilation[MAX_SPATIAL_AXES];
    int32_t output_padding[MAX_SPATIAL_AXES]; /* added at the far edges of a transposed output */
    int groups;
    bool transposed;
    bool channels_last; /* of the results, which are otherwise contiguous */
};

/* The input is [batch, channels, ...]. The weight is [out channels, channels / groups, ...], or
 * [channels, out channels / groups, ...] for a transposed convolution. `bias` may be NULL. */
const struct view *op_convolution(struct frame *, const struct view *input,
                                  const struct view *weight, const struct view *bias,
                                  const struct convolution *);

/* The gradients of the input, the weight and the bias, in that order, with NULL for those that are
 * not wanted. The input's values are read only for the weight's gradient, and the weight's only for
 * the input's, so an operand whose values are not read may be a view that has just a layout. */
void op_convolution_gradients(struct frame *, const struct view *gradient, const struct view *input,
                              const struct view *weight, const struct convolution *,
                              const bool wanted[3], const struct view *results[3]);

#endif
