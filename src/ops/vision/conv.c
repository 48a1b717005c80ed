#include "ops/vision/conv.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/operand_packing.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/vision/im2col.h"
#include "ops/vision/pooling.h"
#include "stream/primitives.h"

#include <inttypes.h>

/* Keeps a window's arithmetic within the 32 bits that kernels give it. */
enum { MAX_WINDOW_REACH = 1 << 24 };

static bool check_image(struct frame *frame, const struct layout *image) {
    const int64_t *sizes = image->sizes;
    if (image->rank != IMAGE_RANK || sizes[IMAGE_Y] == 0 || sizes[IMAGE_X] == 0)
        frame_reject(frame, "the input must be [batch, channels, height, width], not %s",
                     shape_text(image).text);
    else if (sizes[IMAGE_Y] * sizes[IMAGE_X] > INT32_MAX)
        frame_reject(frame, "a plane of the input may have 2^31 - 1 elements at most");
    return !frame_failed(frame);
}

static bool check_window(struct frame *frame, const struct window *window, int axis) {
    int64_t size = window->size[axis], stride = window->stride[axis];
    int64_t padding = window->padding[axis], dilation = window->dilation[axis];
    if (size < 1 || stride < 1 || dilation < 1 || padding < 0 ||
        larger(larger(size * dilation, stride), padding) > MAX_WINDOW_REACH)
        frame_reject(frame,
                     "a window of size %" PRId64 ", stride %" PRId64 ", padding %" PRId64
                     " and dilation %" PRId64 " is not valid",
                     size, stride, padding, dilation);
    return !frame_failed(frame);
}

/* Sets the height and width of `shape`, an input's, to those of the output. */
static bool slide_window(struct frame *frame, struct layout *shape,
                         const struct image_settings *settings) {
    const struct window *window = &settings->window;
    int64_t outputs[2];
    for (int axis = 0; axis < 2; axis++) {
        if (!check_window(frame, window, axis))
            return false;
        struct pooled_axis along = window_axis(window, axis);
        outputs[axis] =
            op_count_windows(frame, shape->sizes[IMAGE_Y + axis], &along, settings->ceil_mode);
        if (frame_failed(frame))
            return false;
    }
    shape->sizes[IMAGE_Y] = outputs[0];
    shape->sizes[IMAGE_X] = outputs[1];
    return true;
}

/* `second` and `extra_output` may be NULL. The result is float32, unless a vendor's library makes
 * it, and may have its channels last. */
static const struct view *run(struct frame *frame, enum primitive primitive,
                              const struct image_settings *settings, const struct view *first,
                              const struct view *second, const struct layout *shape,
                              const struct view *extra_output) {
    if (first->dtype == AG_FLOAT64 || (second && second->dtype == AG_FLOAT64))
        return is_pool(primitive) ? frame_reject(frame, "images cannot be float64")
                                  : op_conv_by_im2col(frame, primitive, &settings->window,
                                                      settings->groups, first, second, shape);
    if (second && dtype_is_float(second->dtype) && second->dtype != first->dtype) {
        first = op_widen(frame, first);
        second = op_widen(frame, second);
    }
    struct record record = {frame->name,
                            {.primitive = primitive,
                             .dtype = first->dtype,
                             .input_count = second ? 2 : 1,
                             .output_count = extra_output ? 2 : 1,
                             .exclude_padding = is_pool(primitive) && settings->exclude_padding,
                             .groups = settings->groups,
                             .window = settings->window},
                            {first, second}};
    for (int i = 0; i < record.operation.input_count && wants_channels_first(&record.operation);
         i++)
        record.operands[i] = op_with_channels_first(frame, record.operands[i]);
    bool claimed = !frame_failed(frame) && library_claims(&record, shape);
    if (claimed)
        record.operation.claimed = true;
    /* A weight's gradient is summed in the order of the input's memory. */
    bool channels_last =
        claimed || (primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT &&
                    second->layout.strides[IMAGE_CHANNEL] == 1 && settings->groups == 1);
    const struct view *result = (channels_last ? op_empty_channels_last : op_empty)(
        frame, view_stream(first), claimed ? first->dtype : AG_FLOAT32, shape);
    if (frame_failed(frame))
        return &failed_view;
    record.operands[record.operation.input_count] = result;
    record.operands[record.operation.input_count + 1] = extra_output;
    return frame_check(frame, primitive_anchor(&record), result);
}

/* A convolution's result as its caller expects it. */
static const struct view *delivered(struct frame *frame, const struct view *sums, ag_dtype dtype) {
    return op_contiguous(frame, op_cast(frame, sums, dtype));
}

static struct image_settings sized_by(const struct layout *weight,
                                      const struct image_settings *settings) {
    struct image_settings sized = *settings;
    for (int axis = 0; axis < 2 && weight->rank == IMAGE_RANK; axis++)
        sized.window.size[axis] = (int32_t)smaller(weight->sizes[IMAGE_Y + axis], INT32_MAX);
    return sized;
}

static bool convolved_shape(struct frame *frame, const struct layout *input,
                            const struct layout *weight, const struct image_settings *sized,
                            struct layout *shape) {
    int groups = sized->groups;
    if (check_image(frame, input) &&
        (weight->rank != IMAGE_RANK || groups < 1 || weight->sizes[0] % groups != 0 ||
         input->sizes[IMAGE_CHANNEL] % groups != 0 ||
         input->sizes[IMAGE_CHANNEL] / groups != weight->sizes[1]))
        frame_reject(frame, "an input of shape %s does not fit a weight of shape %s in %d group%s",
                     shape_text(input).text, shape_text(weight).text, groups,
                     groups == 1 ? "" : "s");
    *shape = *input;
    if (frame_failed(frame) || !slide_window(frame, shape, sized))
        return false;
    shape->sizes[IMAGE_CHANNEL] = weight->sizes[0];
    return true;
}

/* Kernels trust that what comes back from the output has the output's shape. */
static void check_returning(struct frame *frame, const struct view *returning,
                            const struct layout *output) {
    if (returning && !layout_same_shape(&returning->layout, output))
        frame_reject(frame, "a gradient of shape %s does not fit an output of shape %s",
                     shape_text(&returning->layout).text, shape_text(output).text);
}

/* On matrix units, copying the operands to put their channels last costs less than it gains. */
static bool wants_channels_last(struct frame *frame, const struct view *first,
                                const struct view *second, int64_t outputs,
                                const struct image_settings *settings) {
    return !frame_failed(frame) && first->dtype == second->dtype && suits_matrix_units(first) &&
           settings->groups == 1 && outputs > OCTET && outputs % OCTET == 0 && view_count(first) &&
           view_count(second);
}

static const struct view *first_channels(struct frame *frame, const struct view *images,
                                         int64_t count) {
    return op_slice(frame, images, (struct slice){IMAGE_CHANNEL, 0, count, 1});
}

const struct view *op_conv_arrange_gradient(struct frame *frame, const struct view *gradient,
                                            const struct image_settings *settings) {
    if (gradient->layout.rank == IMAGE_RANK && settings->groups > 1)
        return op_with_channels_first(frame, gradient);
    return gradient->layout.rank == IMAGE_RANK &&
                   wants_channels_last(frame, gradient, gradient,
                                       gradient->layout.sizes[IMAGE_CHANNEL], settings)
               ? op_with_channels_last(frame, gradient)
               : gradient;
}

const struct view *op_conv(struct frame *frame, const struct view *input, const struct view *weight,
                           const struct view *bias, const struct image_settings *settings) {
    struct image_settings sized = sized_by(&weight->layout, settings);
    struct layout shape;
    if (!frame_common_stream(frame, (const struct view *[]){input, weight, bias}, 3) ||
        !frame_require_float(frame, input, "input") ||
        !frame_require_float(frame, weight, "weight") ||
        !convolved_shape(frame, &input->layout, &weight->layout, &sized, &shape))
        return &failed_view;
    if (bias && (bias->layout.rank != 1 || bias->layout.sizes[0] != weight->layout.sizes[0]))
        return frame_reject(frame, "a bias of shape %s does not fit a weight of shape %s",
                            shape_text(&bias->layout).text, shape_text(&weight->layout).text);
    if (wants_channels_last(frame, weight, input, shape.sizes[IMAGE_CHANNEL], settings)) {
        weight = op_with_channels_last(frame, weight);
        input = op_with_channels_last(frame, input);
    }
    const struct view *result = run(frame, PRIMITIVE_CONV, &sized, weight, input, &shape, NULL);
    if (bias)
        result = OP(frame, add, result, op_unsqueeze(frame, op_unsqueeze(frame, bias, 1), 1));
    return delivered(frame, result, input->dtype);
}

const struct view *op_conv_input_gradient(struct frame *frame, const struct view *gradient,
                                          const struct view *weight, const struct layout *input,
                                          const struct image_settings *settings) {
    struct image_settings sized = sized_by(&weight->layout, settings);
    struct layout output;
    if (convolved_shape(frame, input, &weight->layout, &sized, &output))
        check_returning(frame, gradient, &output);
    if (wants_channels_last(frame, weight, gradient, weight->layout.sizes[0], settings)) {
        weight = first_channels(frame, op_with_channels_last(frame, weight),
                                weight->layout.sizes[IMAGE_CHANNEL]);
        gradient = op_with_channels_last(frame, gradient);
    }
    return delivered(
        frame, run(frame, PRIMITIVE_CONV_INPUT_GRADIENT, &sized, weight, gradient, input, NULL),
        gradient->dtype);
}

const struct view *op_conv_weight_gradient(struct frame *frame, const struct view *gradient,
                                           const struct view *input, const struct layout *weight,
                                           const struct image_settings *settings) {
    struct image_settings sized = sized_by(weight, settings);
    struct layout output;
    if (convolved_shape(frame, &input->layout, weight, &sized, &output))
        check_returning(frame, gradient, &output);
    struct layout padded = *weight;
    if (wants_channels_last(frame, gradient, input, weight->sizes[0], settings)) {
        gradient = op_with_channels_last(frame, gradient);
        input = op_with_channels_last(frame, input);
        padded.sizes[IMAGE_CHANNEL] = input->layout.sizes[IMAGE_CHANNEL];
    }
    const struct view *sums =
        run(frame, PRIMITIVE_CONV_WEIGHT_GRADIENT, &sized, gradient, input, &padded, NULL);
    if (frame_failed(frame))
        return &failed_view;
    return delivered(frame, first_channels(frame, sums, weight->sizes[IMAGE_CHANNEL]),
                     gradient->dtype);
}

const struct view *op_conv_bias_gradient(struct frame *frame, const struct view *gradient) {
    return op_reduce_away(frame, REDUCE_SUM, gradient, ~(1u << IMAGE_CHANNEL));
}

static bool pooled_shape(struct frame *frame, const struct layout *input,
                         const struct image_settings *settings, struct layout *shape) {
    const struct window *window = &settings->window;
    *shape = *input;
    if (!check_image(frame, input) || !slide_window(frame, shape, settings))
        return false;
    if (window->padding[0] > window->size[0] / 2 || window->padding[1] > window->size[1] / 2)
        frame_reject(frame, "the padding may be half of the window at most");
    return !frame_failed(frame);
}

const struct view *op_max_pool2d(struct frame *frame, const struct view *input,
                                 const struct image_settings *settings,
                                 const struct view **positions) {
    struct layout shape;
    if (!frame_require_float(frame, input, "input") ||
        !pooled_shape(frame, &input->layout, settings, &shape))
        return &failed_view;
    if (positions)
        *positions = op_empty(frame, view_stream(input), AG_INT32, &shape);
    return op_cast(frame,
                   run(frame, PRIMITIVE_MAX_POOL, settings, input, NULL, &shape,
                       positions ? *positions : NULL),
                   input->dtype);
}

const struct view *op_average_pool2d(struct frame *frame, const struct view *input,
                                     const struct image_settings *settings) {
    struct layout shape;
    if (settings->window.dilation[0] != 1 || settings->window.dilation[1] != 1)
        return frame_reject(frame, "an average has no dilation");
    if (!frame_require_float(frame, input, "input") ||
        !pooled_shape(frame, &input->layout, settings, &shape))
        return &failed_view;
    return op_cast(frame, run(frame, PRIMITIVE_AVERAGE_POOL, settings, input, NULL, &shape, NULL),
                   input->dtype);
}

/* A position fits in the low half of an int64, which can be read where it lies. */
static const struct view *as_int32(struct frame *frame, const struct view *positions) {
    if (positions->dtype != AG_INT64)
        return op_cast(frame, positions, AG_INT32);
    struct view *halves = frame_alias(frame, positions);
    halves->dtype = AG_INT32;
    halves->layout.offset *= 2;
    for (int d = 0; d < halves->layout.rank; d++)
        halves->layout.strides[d] *= 2;
    return halves;
}

const struct view *op_pool2d_gradient(struct frame *frame, const struct view *gradient,
                                      const struct view *positions, const struct layout *input,
                                      const struct image_settings *settings) {
    struct layout output;
    if (pooled_shape(frame, input, settings, &output)) {
        check_returning(frame, gradient, &output);
        check_returning(frame, positions, &output);
    }
    return op_cast(
        frame,
        run(frame, positions ? PRIMITIVE_MAX_POOL_GRADIENT : PRIMITIVE_AVERAGE_POOL_GRADIENT,
            settings, gradient, positions ? as_int32(frame, positions) : NULL, input, NULL),
        gradient->dtype);
}
