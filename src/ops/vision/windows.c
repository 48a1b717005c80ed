#include "ops/vision/windows.h"

#include "base/arithmetic.h"

#include <inttypes.h>

/* Keeps a window's arithmetic within the 32 bits that kernels give it. */
enum { MAX_WINDOW_REACH = 1 << 24 };

#define WINDOW_FORMAT                                                                              \
    "a window of size %" PRId64 ", stride %" PRId64 ", padding %" PRId64 " and dilation %" PRId64

static bool is_valid(const struct window_axis *axis) {
    return smaller(axis->size, smaller(axis->stride, axis->dilation)) > 0 && axis->padding >= 0 &&
           larger(larger(axis->size, axis->stride), larger(axis->dilation, axis->padding)) <=
               INT32_MAX;
}

int64_t count_windows(struct frame *frame, int64_t size, const struct window_axis *axis,
                      bool ceil_mode) {
    int64_t room = !is_valid(axis) ? -1
                                   : size + 2 * axis->padding - (axis->size - 1) * axis->dilation -
                                         1 + (ceil_mode ? axis->stride - 1 : 0);
    if (room < 0) {
        frame_reject(frame, WINDOW_FORMAT " does not fit %" PRId64 " elements", axis->size,
                     axis->stride, axis->padding, axis->dilation, size);
        return 0;
    }
    int64_t last = room / axis->stride; /* a window must not start in the far padding */
    return ceil_mode && last * axis->stride >= size + axis->padding ? last : last + 1;
}

bool check_window_axis(struct frame *frame, const struct window_axis *axis) {
    if (!is_valid(axis) ||
        larger(larger(axis->size * axis->dilation, axis->stride), axis->padding) > MAX_WINDOW_REACH)
        frame_reject(frame, WINDOW_FORMAT " is not valid", axis->size, axis->stride, axis->padding,
                     axis->dilation);
    return !frame_failed(frame);
}

bool check_spatial_shape(struct frame *frame, const struct layout *shape, int axes) {
    static const char *const names[] = {"length", "height, width", "depth, height, width"};
    bool fits = shape->rank == 2 + axes;
    for (int d = 2; d < shape->rank; d++)
        fits &= shape->sizes[d] > 0;
    if (!fits)
        frame_reject(frame, "the input must be [batch, channels, %s], not %s", names[axes - 1],
                     shape_text(shape).text);
    return !frame_failed(frame);
}

bool slide_window(struct frame *frame, struct layout *shape, const struct window *window,
                  bool ceil_mode) {
    if (check_spatial_shape(frame, shape, 2) &&
        shape->sizes[IMAGE_Y] * shape->sizes[IMAGE_X] > INT32_MAX)
        frame_reject(frame, "a plane of the input may have 2^31 - 1 elements at most");
    for (int axis = 0; axis < 2; axis++) {
        struct window_axis along = axis_of_window(window, axis);
        int64_t *size = &shape->sizes[IMAGE_Y + axis];
        if (check_window_axis(frame, &along))
            *size = count_windows(frame, *size, &along, ceil_mode);
    }
    return !frame_failed(frame);
}

bool check_gradient_shape(struct frame *frame, const struct view *gradient,
                          const struct layout *output) {
    if (gradient && !layout_same_shape(&gradient->layout, output))
        frame_reject(frame, "a gradient of shape %s does not fit an output of shape %s",
                     shape_text(&gradient->layout).text, shape_text(output).text);
    return !frame_failed(frame);
}
