/* Every convolution is made of three primitives on volumes: the forward pass, the input's gradient
 * and the weight's gradient. An image is a volume of depth 1. A transposed convolution is the
 * gradient of a plain convolution's input, so its input and its output trade places in all three.
 */
#include "ops/vision/conv.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/vision/conv_primitives.h"

#include <inttypes.h>

enum { FIRST_SPATIAL = IMAGE_CHANNEL + 1 };

/* ---- Shapes */

static int64_t count_output_channels(struct frame *frame, const struct layout *input,
                                     const struct layout *weight, const struct convolution *conv) {
    int64_t channels = input->sizes[IMAGE_CHANNEL], outputs = 0;
    int groups = conv->groups;
    bool fits = weight->rank == input->rank && groups >= 1 && weight->sizes[0] % groups == 0 &&
                channels % groups == 0;
    if (fits && conv->transposed) {
        fits = channels == weight->sizes[0] &&
               !__builtin_mul_overflow(weight->sizes[1], groups, &outputs);
    } else if (fits) {
        fits = channels / groups == weight->sizes[1];
        outputs = weight->sizes[0];
    }
    if (!fits)
        frame_reject(frame, "an input of shape %s does not fit a weight of shape %s in %d group%s",
                     shape_text(input).text, shape_text(weight).text, groups,
                     groups == 1 ? "" : "s");
    return outputs;
}

static int64_t conv_transpose_size(struct frame *frame, int64_t size,
                                   const struct window_axis *window, int64_t output_padding) {
    if (output_padding < 0 || output_padding >= window->stride)
        frame_reject(frame, "the output padding must be from 0 to %" PRId64 ", not %" PRId64,
                     window->stride - 1, output_padding);
    if (frame_failed(frame))
        return 0;
    int64_t reach = (window->size - 1) * window->dilation + 1;
    int64_t outputs = (size - 1) * window->stride + reach + output_padding - 2 * window->padding;
    if (outputs < 1)
        frame_reject(frame, "the padding leaves no output");
    return outputs;
}

static bool find_output_shape(struct frame *frame, const struct layout *input,
                              const struct layout *weight, const struct convolution *conv,
                              struct layout *output) {
    if (!check_spatial_shape(frame, input, conv->axes))
        return false;
    *output = *input;
    output->sizes[IMAGE_CHANNEL] = count_output_channels(frame, input, weight, conv);
    for (int axis = 0; axis < conv->axes && !frame_failed(frame); axis++) {
        int64_t *size = &output->sizes[FIRST_SPATIAL + axis];
        struct window_axis window = {weight->sizes[FIRST_SPATIAL + axis], conv->stride[axis],
                                     conv->padding[axis], conv->dilation[axis]};
        if (*size > INT32_MAX)
            frame_reject(frame, "a spatial dimension may have 2^31 - 1 elements at most");
        if (!check_window_axis(frame, &window))
            return false;
        *size = conv->transposed
                    ? conv_transpose_size(frame, *size, &window, conv->output_padding[axis])
                    : count_windows(frame, *size, &window, false);
    }
    return !frame_failed(frame) && check_countable(frame, output);
}

/* ---- Volumes. The dimensions that a convolution lacks are the outermost, and have size 1. */

static struct layout volume_layout(const struct layout *layout) {
    struct layout volume = *layout;
    while (volume.rank < VOLUME_RANK)
        layout_insert_dimension(&volume, VOLUME_Z, 1, 0);
    return volume;
}

static const struct view *as_volume(struct frame *frame, const struct view *operand) {
    struct view *volume = frame_alias(frame, operand);
    volume->layout = volume_layout(&operand->layout);
    return volume;
}

static struct conv_shape shape_of(const struct convolution *conv, const struct layout *weight) {
    struct conv_shape shape = {{{1, 1, 1}, {1, 1, 1}, {0}, {1, 1, 1}},
                               conv->groups,
                               weight->sizes[1],
                               weight->sizes[0] / conv->groups,
                               conv->channels_last};
    for (int given = 0; given < conv->axes; given++) {
        int axis = window_axis_of(VOLUME_RANK - conv->axes + given);
        shape.window.size[axis] = (int32_t)weight->sizes[FIRST_SPATIAL + given];
        shape.window.stride[axis] = conv->stride[given];
        shape.window.padding[axis] = conv->padding[given];
        shape.window.dilation[axis] = conv->dilation[given];
    }
    return shape;
}

/* Runs a primitive on volumes, and gives its result the sizes of `result`. `bias` may be NULL. */
static const struct view *convolve(struct frame *frame, enum primitive primitive,
                                   const struct conv_shape *shape, const struct view *first,
                                   const struct view *second, const struct view *bias,
                                   const struct layout *result, ag_dtype dtype) {
    struct layout volume = volume_layout(result);
    const struct view *sums = op_conv_sums(frame, primitive, shape, first, second, &volume);
    while (!frame_failed(frame) && sums->layout.rank > result->rank)
        sums = op_squeeze(frame, sums, VOLUME_Z);
    if (bias)
        sums = OP(frame, add, sums, op_with_trailing(frame, bias, result->rank - FIRST_SPATIAL));
    return op_in_memory_format(frame, sums, dtype, shape->channels_last);
}

/* ---- Entry points */

const struct view *op_convolution(struct frame *frame, const struct view *input,
                                  const struct view *weight, const struct view *bias,
                                  const struct convolution *conv) {
    struct layout output;
    if (!frame_common_stream(frame, (const struct view *[]){input, weight, bias}, 3) ||
        !frame_require_float(frame, input, "input") ||
        !frame_require_float(frame, weight, "weight") ||
        !find_output_shape(frame, &input->layout, &weight->layout, conv, &output))
        return &failed_view;
    if (bias && (bias->layout.rank != 1 || bias->layout.sizes[0] != output.sizes[IMAGE_CHANNEL]))
        return frame_reject(frame, "a bias of shape %s does not fit a weight of shape %s",
                            shape_text(&bias->layout).text, shape_text(&weight->layout).text);
    struct conv_shape shape = shape_of(conv, &weight->layout);
    return convolve(frame, conv->transposed ? PRIMITIVE_CONV_INPUT_GRADIENT : PRIMITIVE_CONV,
                    &shape, as_volume(frame, weight), as_volume(frame, input), bias, &output,
                    input->dtype);
}

static void find_factors_gradients(struct frame *frame, const struct view *gradient,
                                   const struct view *input, const struct view *weight,
                                   const struct convolution *conv, const bool wanted[2],
                                   const struct view *results[2]) {
    struct layout output;
    if (!find_output_shape(frame, &input->layout, &weight->layout, conv, &output) ||
        !check_gradient_shape(frame, gradient, &output))
        return;
    struct conv_shape shape = shape_of(conv, &weight->layout);
    const struct view *packed = as_volume(frame, gradient), *images = as_volume(frame, input);
    if (wanted[0] && wanted[1])
        packed = op_conv_pack_gradient(frame, &shape, packed, images);
    if (wanted[0])
        results[0] = convolve(
            frame, conv->transposed ? PRIMITIVE_CONV : PRIMITIVE_CONV_INPUT_GRADIENT, &shape,
            as_volume(frame, weight), packed, NULL, &input->layout, gradient->dtype);
    if (wanted[1])
        results[1] = convolve(
            frame, PRIMITIVE_CONV_WEIGHT_GRADIENT, &shape, conv->transposed ? images : packed,
            conv->transposed ? packed : images, NULL, &weight->layout, gradient->dtype);
}

void op_convolution_gradients(struct frame *frame, const struct view *gradient,
                              const struct view *input, const struct view *weight,
                              const struct convolution *conv, const bool wanted[3],
                              const struct view *results[3]) {
    for (int i = 0; i < 3; i++)
        results[i] = wanted[i] ? &failed_view : NULL;
    if (wanted[0] || wanted[1])
        find_factors_gradients(frame, gradient, input, weight, conv, wanted, results);
    if (wanted[2])
        results[2] = op_reduce_away(frame, REDUCE_SUM, gradient, ~(1u << IMAGE_CHANNEL));
}
