/* Every convolution is made of three operators, in two dimensions (conv2d.h) or three (conv3d.h):
 * the forward pass, the input's gradient and the weight's gradient. A 1-d convolution is a 2-d one
 * of height 1. A transposed convolution is the gradient of a plain convolution's input, so its
 * input and its output trade places in all three operators. */
#include "ops/vision/conv.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/vision/conv3d.h"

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
    if (!check_window_axis(frame, window))
        return 0;
    if (size > INT32_MAX)
        frame_reject(frame, "a spatial dimension may have 2^31 - 1 elements at most");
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
        *size = conv->transposed
                    ? conv_transpose_size(frame, *size, &window, conv->output_padding[axis])
                    : count_windows(frame, *size, &window, false);
    }
    return !frame_failed(frame) && check_countable(frame, output);
}

/* ---- The three operators of a plain convolution, for any number of spatial dimensions */

/* The dimensions that `conv` lacks are the outermost, and have no padding and a stride of 1. */
static struct conv3d_settings settings_in_3d(const struct convolution *conv) {
    struct conv3d_settings settings = {
        {{.stride = {1, 1}, .dilation = {1, 1}}, conv->groups}, .stride = 1, .dilation = 1};
    struct window *window = &settings.planes.window;
    for (int axis = (int)larger(conv->axes - 2, 0); axis < conv->axes; axis++) {
        window->stride[axis + 2 - conv->axes] = conv->stride[axis];
        window->padding[axis + 2 - conv->axes] = conv->padding[axis];
        window->dilation[axis + 2 - conv->axes] = conv->dilation[axis];
    }
    if (conv->axes == 3) {
        settings.stride = conv->stride[0];
        settings.padding = conv->padding[0];
        settings.dilation = conv->dilation[0];
    }
    return settings;
}

/* Gives the operand of a 1-d convolution a height of 1. */
static const struct view *with_height(struct frame *frame, const struct view *operand,
                                      const struct convolution *conv) {
    return conv->axes == 1 ? op_unsqueeze(frame, operand, IMAGE_Y) : operand;
}

static struct layout shape_with_height(const struct layout *shape, const struct convolution *conv) {
    struct layout result = *shape;
    if (conv->axes == 1)
        layout_insert_dimension(&result, IMAGE_Y, 1, 0);
    return result;
}

static const struct view *without_height(struct frame *frame, const struct view *result,
                                         const struct convolution *conv) {
    return conv->axes == 1 ? op_squeeze(frame, result, IMAGE_Y) : result;
}

static const struct view *forward(struct frame *frame, const struct view *input,
                                  const struct view *weight, const struct view *bias,
                                  const struct convolution *conv) {
    struct conv3d_settings settings = settings_in_3d(conv);
    if (conv->axes == 3)
        return op_conv3d(frame, input, weight, bias, &settings);
    return without_height(frame,
                          op_conv2d(frame, with_height(frame, input, conv),
                                    with_height(frame, weight, conv), bias, &settings.planes),
                          conv);
}

static const struct view *input_gradient(struct frame *frame, const struct view *gradient,
                                         const struct view *weight, const struct layout *input,
                                         const struct convolution *conv) {
    struct conv3d_settings settings = settings_in_3d(conv);
    if (conv->axes == 3)
        return op_conv3d_input_gradient(frame, gradient, weight, input, &settings);
    struct layout shape = shape_with_height(input, conv);
    return without_height(frame,
                          op_conv2d_input_gradient(frame, with_height(frame, gradient, conv),
                                                   with_height(frame, weight, conv), &shape,
                                                   &settings.planes),
                          conv);
}

static const struct view *weight_gradient(struct frame *frame, const struct view *gradient,
                                          const struct view *input, const struct layout *weight,
                                          const struct convolution *conv) {
    struct conv3d_settings settings = settings_in_3d(conv);
    if (conv->axes == 3)
        return op_conv3d_weight_gradient(frame, gradient, input, weight, &settings);
    struct layout shape = shape_with_height(weight, conv);
    return without_height(frame,
                          op_conv2d_weight_gradient(frame, with_height(frame, gradient, conv),
                                                    with_height(frame, input, conv), &shape,
                                                    &settings.planes),
                          conv);
}

/* The input's and the weight's gradient may each copy the output's gradient to another layout.
 * Making that copy before both lets them share it. */
static const struct view *packed_gradient(struct frame *frame, const struct view *gradient,
                                          const struct convolution *conv) {
    if (conv->axes == 3)
        return gradient;
    return without_height(
        frame, op_conv2d_pack_gradient(frame, with_height(frame, gradient, conv), conv->groups),
        conv);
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
    if (!conv->transposed)
        return forward(frame, input, weight, bias, conv);
    const struct view *result = input_gradient(frame, input, weight, &output, conv);
    if (bias)
        result = OP(frame, add, result, op_with_trailing(frame, bias, conv->axes));
    return op_cast(frame, result, input->dtype);
}

void op_convolution_gradients(struct frame *frame, const struct view *gradient,
                              const struct view *input, const struct view *weight,
                              const struct convolution *conv, const bool wanted[3],
                              const struct view *results[3]) {
    for (int i = 0; i < 3; i++)
        results[i] = wanted[i] ? &failed_view : NULL;
    struct layout output;
    if ((wanted[0] || wanted[1]) &&
        (!find_output_shape(frame, &input->layout, &weight->layout, conv, &output) ||
         !check_gradient_shape(frame, gradient, &output)))
        return;
    if (conv->transposed) {
        if (wanted[0])
            results[0] = forward(frame, gradient, weight, NULL, conv);
        if (wanted[1])
            results[1] = weight_gradient(frame, input, gradient, &weight->layout, conv);
    } else {
        const struct view *packed =
            wanted[0] && wanted[1] ? packed_gradient(frame, gradient, conv) : gradient;
        if (wanted[0])
            results[0] = input_gradient(frame, packed, weight, &input->layout, conv);
        if (wanted[1])
            results[1] = weight_gradient(frame, packed, input, &weight->layout, conv);
    }
    if (wanted[2])
        results[2] = op_reduce_away(frame, REDUCE_SUM, gradient, ~(1u << IMAGE_CHANNEL));
}
