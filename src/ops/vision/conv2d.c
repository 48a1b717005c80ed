#include "ops/vision/conv2d.h"

#include "ops/core/creation.h"
#include "ops/core/operand_packing.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/vision/im2col.h"
#include "ops/vision/windows.h"
#include "stream/primitives.h"

/* Queues one of the three convolution primitives. The result is float32, unless a vendor's library
 * makes it, and may have its channels last. */
static const struct view *run(struct frame *frame, enum primitive primitive,
                              const struct conv2d_settings *settings, const struct view *first,
                              const struct view *second, const struct layout *shape) {
    if (first->dtype == AG_FLOAT64 || second->dtype == AG_FLOAT64)
        return op_conv_by_im2col(frame, primitive, &settings->window, settings->groups, first,
                                 second, shape);
    if (second->dtype != first->dtype) {
        first = op_widen(frame, first);
        second = op_widen(frame, second);
    }
    struct record record = {frame->name,
                            {.primitive = primitive,
                             .dtype = first->dtype,
                             .input_count = 2,
                             .output_count = 1,
                             .groups = settings->groups,
                             .window = settings->window},
                            {first, second}};
    for (int i = 0; i < 2 && wants_channels_first(&record.operation); i++)
        record.operands[i] = op_with_channels_first(frame, record.operands[i]);
    bool claimed = !frame_failed(frame) && library_claims(&record, shape);
    record.operation.claimed = claimed;
    /* A weight's gradient is summed in the order of the input's memory. */
    bool channels_last =
        claimed || (primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT &&
                    second->layout.strides[IMAGE_CHANNEL] == 1 && settings->groups == 1);
    const struct view *result = (channels_last ? op_empty_channels_last : op_empty)(
        frame, view_stream(first), claimed ? first->dtype : AG_FLOAT32, shape);
    if (frame_failed(frame))
        return &failed_view;
    record.operands[2] = result;
    return frame_check(frame, primitive_anchor(&record), result);
}

/* Callers expect a contiguous result of their operands' dtype, whatever the primitive made. */
static const struct view *contiguous_as(struct frame *frame, const struct view *sums,
                                        ag_dtype dtype) {
    return op_contiguous(frame, op_cast(frame, sums, dtype));
}

/* Copies `settings` to `sized` with the weight's height and width as the window's size, and finds
 * the output's shape. False if the kernels cannot take that window. */
static bool fit_window(struct frame *frame, const struct layout *input, const struct layout *weight,
                       const struct conv2d_settings *settings, struct conv2d_settings *sized,
                       struct layout *output) {
    if (frame_failed(frame))
        return false;
    *sized = *settings;
    for (int axis = 0; axis < 2; axis++)
        sized->window.size[axis] = (int32_t)weight->sizes[IMAGE_Y + axis];
    *output = *input;
    output->sizes[IMAGE_CHANNEL] = weight->sizes[0];
    return slide_window(frame, output, &sized->window, false);
}

/* On matrix units, copying the operands to put their channels last costs less than it gains. */
static bool wants_channels_last(struct frame *frame, const struct view *first,
                                const struct view *second, int64_t outputs, int groups) {
    return !frame_failed(frame) && first->dtype == second->dtype && suits_matrix_units(first) &&
           groups == 1 && outputs > OCTET && outputs % OCTET == 0 && view_count(first) &&
           view_count(second);
}

static const struct view *first_channels(struct frame *frame, const struct view *images,
                                         int64_t count) {
    return op_slice(frame, images, (struct slice){IMAGE_CHANNEL, 0, count, 1});
}

const struct view *op_conv2d_pack_gradient(struct frame *frame, const struct view *gradient,
                                           int groups) {
    if (groups > 1)
        return op_with_channels_first(frame, gradient);
    return wants_channels_last(frame, gradient, gradient, gradient->layout.sizes[IMAGE_CHANNEL],
                               groups)
               ? op_with_channels_last(frame, gradient)
               : gradient;
}

const struct view *op_conv2d(struct frame *frame, const struct view *input,
                             const struct view *weight, const struct view *bias,
                             const struct conv2d_settings *settings) {
    struct conv2d_settings sized;
    struct layout output;
    if (!fit_window(frame, &input->layout, &weight->layout, settings, &sized, &output))
        return &failed_view;
    if (wants_channels_last(frame, weight, input, output.sizes[IMAGE_CHANNEL], sized.groups)) {
        weight = op_with_channels_last(frame, weight);
        input = op_with_channels_last(frame, input);
    }
    const struct view *result = run(frame, PRIMITIVE_CONV, &sized, weight, input, &output);
    if (bias)
        result = OP(frame, add, result, op_with_trailing(frame, bias, 2));
    return contiguous_as(frame, result, input->dtype);
}

const struct view *op_conv2d_input_gradient(struct frame *frame, const struct view *gradient,
                                            const struct view *weight, const struct layout *input,
                                            const struct conv2d_settings *settings) {
    struct conv2d_settings sized;
    struct layout output;
    if (!fit_window(frame, input, &weight->layout, settings, &sized, &output))
        return &failed_view;
    if (wants_channels_last(frame, weight, gradient, weight->layout.sizes[0], sized.groups)) {
        weight = first_channels(frame, op_with_channels_last(frame, weight),
                                weight->layout.sizes[IMAGE_CHANNEL]);
        gradient = op_with_channels_last(frame, gradient);
    }
    return contiguous_as(frame,
                         run(frame, PRIMITIVE_CONV_INPUT_GRADIENT, &sized, weight, gradient, input),
                         gradient->dtype);
}

const struct view *op_conv2d_weight_gradient(struct frame *frame, const struct view *gradient,
                                             const struct view *input, const struct layout *weight,
                                             const struct conv2d_settings *settings) {
    struct conv2d_settings sized;
    struct layout output, padded = *weight;
    if (!fit_window(frame, &input->layout, weight, settings, &sized, &output))
        return &failed_view;
    if (wants_channels_last(frame, gradient, input, weight->sizes[0], sized.groups)) {
        gradient = op_with_channels_last(frame, gradient);
        input = op_with_channels_last(frame, input);
        padded.sizes[IMAGE_CHANNEL] = input->layout.sizes[IMAGE_CHANNEL];
    }
    const struct view *sums =
        run(frame, PRIMITIVE_CONV_WEIGHT_GRADIENT, &sized, gradient, input, &padded);
    if (frame_failed(frame))
        return &failed_view;
    return contiguous_as(frame, first_channels(frame, sums, weight->sizes[IMAGE_CHANNEL]),
                         gradient->dtype);
}
