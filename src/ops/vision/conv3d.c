#include "ops/vision/conv3d.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/vision/windows.h"
#include "stream/storage.h"

enum { BATCH, CHANNEL, DEPTH, HEIGHT, WIDTH, RANK_3D };

/* The stack holds the planes under each window, and has the shape [batch, output depth, channels,
 * taps, height, width]. A tap is a position in the window's depth. */
static bool stacked_shape(struct frame *frame, const struct layout *input,
                          const struct layout *weight, const struct conv3d_settings *settings,
                          struct layout *stacked) {
    const int64_t *sizes = input->sizes;
    int64_t taps = weight->sizes[DEPTH];
    struct window_axis window = {taps, settings->stride, settings->padding, settings->dilation};
    int64_t depth = count_windows(frame, sizes[DEPTH], &window, false);
    *stacked = (struct layout){
        6, 0, {sizes[BATCH], depth, sizes[CHANNEL], taps, sizes[HEIGHT], sizes[WIDTH]}};
    return !frame_failed(frame) && check_countable(frame, stacked);
}

static struct layout stack_as_images(const struct layout *stacked) {
    const int64_t *sizes = stacked->sizes;
    return (struct layout){
        IMAGE_RANK, 0, {sizes[0] * sizes[1], sizes[2] * sizes[3], sizes[4], sizes[5]}};
}

static struct layout weight_as_images(const struct layout *weight) {
    const int64_t *sizes = weight->sizes;
    return (struct layout){
        IMAGE_RANK, 0, {sizes[0], sizes[CHANNEL] * sizes[DEPTH], sizes[HEIGHT], sizes[WIDTH]}};
}

/* The planes of the input that one tap of the window reads, and their places in the stack. */
struct tap_planes {
    const struct view *in_input, *in_stack;
};

static struct tap_planes planes_of_tap(struct frame *frame, const struct view *input,
                                       const struct view *stack, int64_t tap,
                                       const struct conv3d_settings *settings) {
    int64_t shift = tap * settings->dilation - settings->padding, stride = settings->stride;
    int64_t first = divide_up(larger(-shift, 0), stride);
    int64_t end = smaller(stack->layout.sizes[1],
                          divide_up(larger(input->layout.sizes[DEPTH] - shift, 0), stride));
    int64_t count = larger(end - first, 0), start = count ? first * stride + shift : 0;
    const struct view *planes =
        op_slice(frame, input, (struct slice){DEPTH, start, start + count * stride, stride});
    const struct view *places = op_slice(frame, stack, (struct slice){3, tap});
    return (struct tap_planes){op_transpose(frame, planes, CHANNEL, DEPTH),
                               op_slice(frame, places, (struct slice){1, first, first + count, 1})};
}

static const struct view *stacked_images(struct frame *frame, const struct view *input,
                                         const struct layout *stacked,
                                         const struct conv3d_settings *settings) {
    const struct view *stack = op_empty(frame, view_stream(input), input->dtype, stacked);
    if (settings->padding > 0)
        op_copy_into(frame, stack, INTEGER(0));
    for (int64_t tap = 0; tap < stacked->sizes[3] && !frame_failed(frame); tap++) {
        struct tap_planes planes = planes_of_tap(frame, input, stack, tap, settings);
        op_copy_into(frame, planes.in_stack, planes.in_input);
    }
    struct layout images = stack_as_images(stacked);
    return op_view(frame, stack, &images);
}

static const struct view *planes_of_gradient(struct frame *frame, const struct view *gradient) {
    const int64_t *sizes = gradient->layout.sizes;
    return op_reshape(frame, op_transpose(frame, gradient, CHANNEL, DEPTH),
                      &(struct layout){IMAGE_RANK,
                                       0,
                                       {sizes[BATCH] * sizes[DEPTH], sizes[CHANNEL], sizes[HEIGHT],
                                        sizes[WIDTH]}});
}

const struct view *op_conv3d(struct frame *frame, const struct view *input,
                             const struct view *weight, const struct view *bias,
                             const struct conv3d_settings *settings) {
    struct layout stacked, filters = weight_as_images(&weight->layout);
    if (!stacked_shape(frame, &input->layout, &weight->layout, settings, &stacked))
        return &failed_view;
    const struct view *planes =
        op_conv2d(frame, stacked_images(frame, input, &stacked, settings),
                  op_reshape(frame, weight, &filters), bias, &settings->planes);
    const int64_t *sizes = planes->layout.sizes;
    struct layout shape = {
        RANK_3D, 0, {stacked.sizes[0], stacked.sizes[1], sizes[1], sizes[2], sizes[3]}};
    return op_contiguous(frame,
                         op_transpose(frame, op_view(frame, planes, &shape), CHANNEL, DEPTH));
}

/* The gradient is computed in the wide dtype, because an element's sum goes on across taps. */
const struct view *op_conv3d_input_gradient(struct frame *frame, const struct view *gradient,
                                            const struct view *weight, const struct layout *input,
                                            const struct conv3d_settings *settings) {
    struct layout stacked, filters = weight_as_images(&weight->layout);
    if (!stacked_shape(frame, input, &weight->layout, settings, &stacked))
        return &failed_view;
    struct layout images = stack_as_images(&stacked);
    const struct view *stack = op_conv2d_input_gradient(
        frame, op_widen(frame, planes_of_gradient(frame, gradient)),
        op_widen(frame, op_reshape(frame, weight, &filters)), &images, &settings->planes);
    stack = op_view(frame, stack, &stacked);
    const struct view *sums = op_zeros(frame, gradient, wide_dtype(gradient->dtype), input);
    for (int64_t tap = 0; tap < stacked.sizes[3] && !frame_failed(frame); tap++) {
        struct tap_planes planes = planes_of_tap(frame, sums, stack, tap, settings);
        OP_INTO(frame, planes.in_input, add, planes.in_input, planes.in_stack);
    }
    return op_cast(frame, sums, gradient->dtype);
}

const struct view *op_conv3d_weight_gradient(struct frame *frame, const struct view *gradient,
                                             const struct view *input, const struct layout *weight,
                                             const struct conv3d_settings *settings) {
    struct layout stacked, filters = weight_as_images(weight);
    if (!stacked_shape(frame, &input->layout, weight, settings, &stacked))
        return &failed_view;
    const struct view *planes = planes_of_gradient(frame, gradient);
    return op_view(frame,
                   op_conv2d_weight_gradient(frame, planes,
                                             stacked_images(frame, input, &stacked, settings),
                                             &filters, &settings->planes),
                   weight);
}
