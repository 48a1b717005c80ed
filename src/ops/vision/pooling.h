/* Pooling of every kind, over the last dimensions of a tensor, one at a time. Images of float32 or
 * narrower have a faster way for sliding windows, in ops/vision/conv.h. */
#ifndef ANYGPU_OPS_VISION_POOLING_H
#define ANYGPU_OPS_VISION_POOLING_H

#include "ops/core/frame.h"

enum { MOST_POOLED = 3 };

enum window_kind {
    WINDOWS_SLIDE,
    WINDOWS_ADAPT,     /* each takes the elements that its equal part of the input overlaps */
    WINDOWS_FRACTIONAL /* Graham's pseudo-random starts */
};

struct pooled_axis {
    int64_t size, stride, padding, dilation; /* of a window, as far as its kind has them */
    int64_t outputs;                         /* unless windows slide */
    const struct view *samples;              /* from 0 to 1, for each plane of a fractional pool */
};

struct pooling {
    enum window_kind kind;
    int axes;
    struct pooled_axis along[MOST_POOLED];
    bool ceil_mode, exclude_padding;
    int64_t divisor; /* of an average; 0 for the window's count */
};

static inline struct pooled_axis window_axis(const struct window *window, int axis) {
    struct pooled_axis along = {window->size[axis],
                                window->stride[axis],
                                window->padding[axis],
                                window->dilation[axis],
                                0,
                                NULL};
    return along;
}

/* `positions` receives where in its plane or volume each maximum was. */
const struct view *op_pool_maximum(struct frame *, const struct view *input, const struct pooling *,
                                   const struct view **positions);
const struct view *op_pool_average(struct frame *, const struct view *input,
                                   const struct pooling *);
const struct view *op_pool_average_gradient(struct frame *, const struct view *gradient,
                                            const struct layout *input, const struct pooling *);

/* Zeros of `shape`, with the values at their positions in its last `axes` dimensions. Combined by
 * add, this is the gradient of a maximum. */
const struct view *op_unpool(struct frame *, enum function combine, const struct view *values,
                             const struct view *positions, const struct layout *shape, int axes);

/* How many windows slide along `size` elements, or 0 after rejecting the settings. */
int64_t op_count_windows(struct frame *, int64_t size, const struct pooled_axis *, bool ceil_mode);

#endif
