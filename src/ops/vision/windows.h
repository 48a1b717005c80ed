/* The geometry of sliding windows, which convolution, pooling and im2col share. */
#ifndef ANYGPU_OPS_VISION_WINDOWS_H
#define ANYGPU_OPS_VISION_WINDOWS_H

#include "ops/core/frame.h"

/* A tensor is [batch, channels, spatial dimensions...], with at most this many of the last. */
enum { MAX_SPATIAL_AXES = 3 };

/* The windows along one spatial dimension. */
struct window_axis {
    int64_t size, stride, padding, dilation;
    int64_t outputs;            /* for adaptive and fractional pooling: the number of windows */
    const struct view *samples; /* for fractional pooling: a number from 0 to 1 for each plane */
};

static inline struct window_axis axis_of_window(const struct window *window, int axis) {
    struct window_axis along = {window->size[axis],
                                window->stride[axis],
                                window->padding[axis],
                                window->dilation[axis],
                                0,
                                NULL};
    return along;
}

/* How many windows slide along `size` elements, or 0 after rejecting the settings. */
int64_t count_windows(struct frame *, int64_t size, const struct window_axis *, bool ceil_mode);

/* Rejects settings that are not positive, or too large for the kernels' 32-bit arithmetic. */
bool check_window_axis(struct frame *, const struct window_axis *);

/* Rejects a shape that is not [batch, channels] followed by `axes` sizes above zero. */
bool check_spatial_shape(struct frame *, const struct layout *shape, int axes);

/* Checks that the kernels can slide `window` over images of `shape`, and then replaces the height
 * and the width in `shape` with the output's. */
bool slide_window(struct frame *, struct layout *shape, const struct window *, bool ceil_mode);

/* Rejects a gradient that lacks the shape of the forward pass's output, which kernels take on
 * trust. A NULL gradient passes. */
bool check_gradient_shape(struct frame *, const struct view *gradient, const struct layout *output);

#endif
