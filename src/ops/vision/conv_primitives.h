/* Queues the three convolution primitives, with their operands laid out as the device likes them.
 */
#ifndef ANYGPU_OPS_VISION_CONV_PRIMITIVES_H
#define ANYGPU_OPS_VISION_CONV_PRIMITIVES_H

#include "ops/core/frame.h"

/* A plain convolution of volumes. The operands have been checked against it. */
struct conv_shape {
    struct window window;
    int groups;
    int64_t channels, filters; /* of one group */
    bool channels_last;        /* of the results */
};

/* `first` and `second` are the primitive's inputs, and `result` has its sizes. The sums are in the
 * wide_dtype, unless a vendor's library has rounded them. Their layout is whatever is quickest. */
const struct view *op_conv_sums(struct frame *, enum primitive, const struct conv_shape *,
                                const struct view *first, const struct view *second,
                                const struct layout *result);

/* The input's and the weight's gradient may each copy the output's gradient to another layout.
 * Making that copy before both lets them share it. */
const struct view *op_conv_pack_gradient(struct frame *, const struct conv_shape *,
                                         const struct view *gradient, const struct view *input);

/* The values as `dtype`, dense, with their channels last or else contiguous. */
const struct view *op_in_memory_format(struct frame *, const struct view *values, ag_dtype dtype,
                                       bool channels_last);

#endif
