/* Matrix products, convolution and pooling. */
#include "autograd/call.h"
#include "base/arithmetic.h"
#include "ops/math/matmul.h"

/* Each factor's gradient needs the other factor. */
static struct node *record_product(struct call *call, const struct view *result,
                                   const struct view *const factors[2],
                                   gradient_function *function) {
    struct node *node = call_record(call, result, function);
    if (node && node_wants(node, 1))
        node_save(node, SAVED_FIRST, factors[0]);
    if (node && node_wants(node, 0))
        node_save(node, SAVED_SECOND, factors[1]);
    return node;
}

static void narrow_operands(struct call *call, const struct view *operands[MAX_INPUTS]) {
    for (int i = 0; i < MAX_INPUTS; i++)
        operands[i] = i < call->inputs.count ? call_narrow(call, call->inputs.tensors[i]) : NULL;
}

static const struct view *matmul_gradient(struct frame *frame, const struct node *node, int input,
                                          const struct view *gradient) {
    return op_matmul_gradient(frame, input == 0, gradient, &node->inputs[input].shape,
                              &node->saved[input == 0 ? SAVED_SECOND : SAVED_FIRST]);
}

ag_tensor *ag_matmul(ag_tensor *left, ag_tensor *right) {
    struct call call;
    if (!call_begin(&call, "matmul", INPUTS(left, right)))
        return NULL;
    const struct view *operands[MAX_INPUTS];
    narrow_operands(&call, operands);
    const struct view *result = op_matmul(&call.frame, operands[0], operands[1]);
    record_product(&call, result, operands, matmul_gradient);
    return call_end(&call, result);
}

static const struct view *linear_gradient(struct frame *frame, const struct node *node, int input,
                                          const struct view *gradient) {
    if (input == 0)
        return op_matmul(frame, gradient, &node->saved[SAVED_SECOND]);
    if (input == 2)
        return gradient;
    /* The product is taken so that its result lies in memory as the weight does. */
    const struct view *rows = &node->saved[SAVED_FIRST];
    const int64_t *strides = node->inputs[input].shape.strides;
    return strides[0] < strides[1]
               ? op_transpose(frame, op_linear_weight_gradient(frame, rows, gradient), 0, 1)
               : op_linear_weight_gradient(frame, gradient, rows);
}

ag_tensor *ag_linear(ag_tensor *input, ag_tensor *weight, ag_tensor *bias) {
    struct call call;
    if (!call_begin(&call, "linear", INPUTS_WITH_OPTIONAL(1, input, weight, bias)))
        return NULL;
    const struct view *operands[MAX_INPUTS];
    narrow_operands(&call, operands);
    const struct view *result = op_linear(&call.frame, operands[0], operands[1], operands[2]);
    record_product(&call, result, operands, linear_gradient);
    return call_end(&call, result);
}

static const struct view *conv_gradient(struct frame *frame, const struct node *node, int input,
                                        const struct view *gradient) {
    const struct layout *shape = &node->inputs[input].shape;
    if (input == 0)
        return op_conv_input_gradient(frame, gradient, &node->saved[SAVED_SECOND], shape,
                                      &node->image);
    if (input == 1)
        return op_conv_weight_gradient(frame, gradient, &node->saved[SAVED_FIRST], shape,
                                       &node->image);
    return op_conv_bias_gradient(frame, gradient);
}

static int or_default(int given, int otherwise) { return given ? given : otherwise; }

ag_tensor *ag_conv2d(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                     const ag_conv2d_options *options) {
    struct call call;
    if (!call_begin(&call, "conv2d", INPUTS_WITH_OPTIONAL(1, input, weight, bias)))
        return NULL;
    ag_conv2d_options given = options ? *options : (ag_conv2d_options){0};
    struct image_settings settings = {.groups = or_default(given.groups, 1)};
    for (int axis = 0; axis < 2; axis++) {
        settings.window.stride[axis] = or_default(given.stride[axis], 1);
        settings.window.padding[axis] = given.padding[axis];
        settings.window.dilation[axis] = or_default(given.dilation[axis], 1);
    }
    const struct view *operands[MAX_INPUTS];
    narrow_operands(&call, operands);
    const struct view *result =
        op_conv(&call.frame, operands[0], operands[1], operands[2], &settings);
    struct node *node = record_product(&call, result, operands, conv_gradient);
    if (node)
        node->image = settings;
    return call_end(&call, result);
}

static const struct view *pool_gradient(struct frame *frame, const struct node *node, int input,
                                        const struct view *gradient) {
    return op_pool2d_gradient(frame, gradient, node_saved(node, SAVED_RESULT),
                              &node->inputs[input].shape, &node->image);
}

static struct image_settings pool_settings(struct frame *frame, ag_dims window,
                                           const ag_pool2d_options *options) {
    ag_pool2d_options given = options ? *options : (ag_pool2d_options){0};
    struct image_settings settings = {.ceil_mode = given.ceil_mode,
                                      .exclude_padding = given.exclude_padding};
    if (window.count < 1 || window.count > 2 || !window.values) {
        frame_reject(frame, "a window is one size or two");
        return settings;
    }
    for (int axis = 0; axis < 2; axis++) {
        int size = (int)clamped(window.values[axis % window.count], INT32_MIN, INT32_MAX);
        settings.window.size[axis] = size;
        settings.window.stride[axis] = or_default(given.stride[axis], size);
        settings.window.padding[axis] = given.padding[axis];
        settings.window.dilation[axis] = or_default(given.dilation[axis], 1);
    }
    return settings;
}

static ag_tensor *pool(bool maximum, ag_tensor *input, ag_dims window,
                       const ag_pool2d_options *options) {
    struct call call;
    if (!call_begin(&call, maximum ? "max_pool2d" : "avg_pool2d", INPUTS(input)))
        return NULL;
    struct image_settings settings = pool_settings(&call.frame, window, options);
    const struct view *positions = NULL;
    const struct view *result = maximum
                                    ? op_max_pool2d(&call.frame, &input->view, &settings,
                                                    call_needs_gradient(&call) ? &positions : NULL)
                                    : op_average_pool2d(&call.frame, &input->view, &settings);
    struct node *node = call_record(&call, result, pool_gradient);
    if (node) {
        node->image = settings;
        node_save(node, SAVED_RESULT, positions);
    }
    return call_end(&call, result);
}

ag_tensor *ag_max_pool2d(ag_tensor *input, ag_dims window, const ag_pool2d_options *options) {
    return pool(true, input, window, options);
}

ag_tensor *ag_avg_pool2d(ag_tensor *input, ag_dims window, const ag_pool2d_options *options) {
    return pool(false, input, window, options);
}
