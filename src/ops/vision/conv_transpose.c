#include "ops/vision/conv_transpose.h"

#include "ops/core/pointwise.h"
#include "ops/core/views.h"

const struct view *op_conv_transpose(struct frame *frame, const struct view *input,
                                     const struct view *weight, const struct view *bias,
                                     const struct volume_settings *settings,
                                     const int32_t extra[3]) {
    const struct window *window = &settings->planes.window;
    int rank = input->layout.rank;
    if (!frame_require_float(frame, input, "input") ||
        (rank != IMAGE_RANK && rank != VOLUME_RANK) || weight->layout.rank != rank)
        return frame_reject(frame, "the input and the weight must have four dimensions, or five");
    const int64_t strides[] = {settings->stride, window->stride[0], window->stride[1]};
    const int64_t paddings[] = {settings->padding, window->padding[0], window->padding[1]};
    const int64_t dilations[] = {settings->dilation, window->dilation[0], window->dilation[1]};

    struct layout shape = input->layout;
    shape.sizes[IMAGE_CHANNEL] = weight->layout.sizes[1] * settings->planes.groups;
    for (int d = IMAGE_CHANNEL + 1; d < rank; d++) {
        int axis = d + 3 - rank;
        int64_t reach = (weight->layout.sizes[d] - 1) * dilations[axis] + 1;
        shape.sizes[d] =
            (shape.sizes[d] - 1) * strides[axis] + reach + extra[axis] - 2 * paddings[axis];
        if (shape.sizes[d] < 1)
            return frame_reject(frame, "the padding leaves no output");
        bias = bias ? op_unsqueeze(frame, bias, 1) : NULL;
    }
    const struct view *result =
        rank == IMAGE_RANK ? op_conv_input_gradient(frame, input, weight, &shape, &settings->planes)
                           : op_conv3d_input_gradient(frame, input, weight, &shape, settings);
    return bias ? OP(frame, add, result, bias) : result;
}
