#include "ops/transposed.h"

#include "ops/pointwise.h"
#include "ops/views.h"

const struct view *op_transposed_conv(struct frame *frame, const struct view *input,
                                      const struct view *weight, const struct view *bias,
                                      const struct image_settings *settings,
                                      const int32_t extra[2]) {
    const struct window *window = &settings->window;
    if (!frame_require_float(frame, input, "input") || input->layout.rank != IMAGE_RANK ||
        weight->layout.rank != IMAGE_RANK)
        return frame_reject(frame, "the input and the weight must have four dimensions");
    struct layout shape = input->layout;
    shape.sizes[IMAGE_CHANNEL] = weight->layout.sizes[1] * settings->groups;
    for (int axis = 0; axis < 2; axis++) {
        int64_t *size = &shape.sizes[IMAGE_Y + axis];
        int64_t reach = (weight->layout.sizes[IMAGE_Y + axis] - 1) * window->dilation[axis] + 1;
        *size = (*size - 1) * window->stride[axis] + reach + extra[axis] -
                2 * (int64_t)window->padding[axis];
        if (*size < 1)
            return frame_reject(frame, "the padding leaves no output");
    }
    const struct view *result = op_conv_input_gradient(frame, input, weight, &shape, settings);
    return bias ? OP(frame, add, result, op_unsqueeze(frame, op_unsqueeze(frame, bias, 1), 1))
                : result;
}
