/* Pooling of every kind, over the last one, two or three dimensions of a tensor. */
#ifndef ANYGPU_OPS_VISION_POOLING_H
#define ANYGPU_OPS_VISION_POOLING_H

#include "ops/vision/windows.h"

enum window_kind {
    WINDOWS_SLIDE,
    WINDOWS_ADAPT,     /* a window takes the elements that its equal part of the input overlaps */
    WINDOWS_FRACTIONAL /* windows start at pseudo-random positions, as in Graham's method */
};

struct pooling {
    enum window_kind kind;
    int axes;
    struct window_axis along[MAX_SPATIAL_AXES];
    bool ceil_mode, exclude_padding;
    int64_t divisor; /* of an average; 0 for the number of elements in the window */
};

/* Unless `positions` is NULL, it receives the position of each maximum, counted row-major over the
 * pooled dimensions, as int32 or int64. */
const struct view *op_max_pool(struct frame *, const struct view *input, const struct pooling *,
                               const struct view **positions);
const struct view *op_average_pool(struct frame *, const struct view *input,
                                   const struct pooling *);
/* `positions` is what op_max_pool gave, or NULL for an average. */
const struct view *op_pool_gradient(struct frame *, const struct view *gradient,
                                    const struct view *positions, const struct layout *input,
                                    const struct pooling *);

/* Zeros of `shape`, with the values at their positions in its last `axes` dimensions. Values that
 * have the same position are combined by `combine`. */
const struct view *op_unpool(struct frame *, enum function combine, const struct view *values,
                             const struct view *positions, const struct layout *shape, int axes);

#endif
