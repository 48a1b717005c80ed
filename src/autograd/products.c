/* Matrix products and convolution. */
#include "autograd/call.h"
#include "ops/math/matmul.h"

#include <stdatomic.h>

static atomic_bool allows_tf32;

void ag_allow_tf32(bool allowed) { allows_tf32 = allowed; }

/* Each factor's gradient needs the other factor. */
static struct node *record_product(struct call *call, const struct view *result,
                                   const struct view *const factors[2],
                                   struct derivative derivative) {
    struct node *node = call_record_with(call, result, derivative);
    if (node && node_wants(node, 1))
        node_save(node, SAVED_FIRST, factors[0]);
    if (node && node_wants(node, 0))
        node_save(node, SAVED_SECOND, factors[1]);
    return node;
}

static void take_factors(struct call *call, const struct view *operands[MAX_INPUTS]) {
    call->frame.allows_tf32 = allows_tf32;
    for (int i = 0; i < MAX_INPUTS; i++)
        operands[i] = i < call->inputs.count ? call_narrow(call, call->inputs.tensors[i]) : NULL;
}

static const struct view *matmul_gradient(struct frame *frame, const struct node *node, int input,
                                          const struct view *gradient) {
    frame->allows_tf32 = allows_tf32;
    return op_matmul_gradient(frame, input == 0, gradient, &node->inputs[input].shape,
                              &node->saved[input == 0 ? SAVED_SECOND : SAVED_FIRST]);
}

ag_tensor *ag_matmul(ag_tensor *left, ag_tensor *right) {
    struct call call;
    if (!call_begin(&call, "matmul", INPUTS(left, right)))
        return NULL;
    const struct view *operands[MAX_INPUTS];
    take_factors(&call, operands);
    const struct view *result = op_matmul(&call.frame, operands[0], operands[1]);
    record_product(&call, result, operands,
                   (struct derivative){matmul_gradient, NULL, SAVED_COUNT});
    return call_end(&call, result);
}

static void linear_gradients(struct frame *frame, const struct node *node,
                             const struct view *gradient, const struct view *results[MAX_INPUTS]) {
    const bool wanted[] = {node_wants(node, 0), node_wants(node, 1), node_wants(node, 2)};
    /* The weight's gradient is made to lie in memory as the weight does. */
    const int64_t *strides = node->inputs[1].shape.strides;
    frame->allows_tf32 = allows_tf32;
    op_linear_gradients(frame, gradient, node_saved(node, SAVED_FIRST),
                        node_saved(node, SAVED_SECOND), wanted[1] && strides[0] < strides[1],
                        wanted, results);
}

ag_tensor *ag_linear(ag_tensor *input, ag_tensor *weight, ag_tensor *bias) {
    struct call call;
    if (!call_begin(&call, "linear", INPUTS_WITH_OPTIONAL(1, input, weight, bias)))
        return NULL;
    const struct view *operands[MAX_INPUTS];
    take_factors(&call, operands);
    const struct view *result = op_linear(&call.frame, operands[0], operands[1], operands[2]);
    record_product(&call, result, operands,
                   (struct derivative){NULL, linear_gradients, SAVED_COUNT});
    return call_end(&call, result);
}

/* A factor that was not saved is represented by a view that has just its layout. */
static const struct view *saved_factor(struct frame *frame, const struct node *node, int input) {
    const struct view *saved = node_saved(node, input == 0 ? SAVED_FIRST : SAVED_SECOND);
    if (saved || !node_wants(node, input))
        return saved;
    struct view *shape_only = frame_alias(frame, &failed_view);
    layout_copy(&shape_only->layout, &node->inputs[input].shape);
    return shape_only;
}

static void convolution_gradients(struct frame *frame, const struct node *node,
                                  const struct view *gradient,
                                  const struct view *results[MAX_INPUTS]) {
    const bool wanted[] = {node_wants(node, 0), node_wants(node, 1), node_wants(node, 2)};
    frame->allows_tf32 = allows_tf32;
    op_convolution_gradients(frame, gradient, saved_factor(frame, node, 0),
                             saved_factor(frame, node, 1), &node->convolution, wanted, results);
}

/* `settings` are the caller's, in which a zero asks for the default. */
static ag_tensor *convolve(const char *name, ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                           struct convolution settings) {
    struct call call;
    if (!call_begin(&call, name, INPUTS_WITH_OPTIONAL(1, input, weight, bias)))
        return NULL;
    settings.groups = or_default(settings.groups, 1);
    for (int axis = 0; axis < settings.axes; axis++) {
        settings.stride[axis] = or_default(settings.stride[axis], 1);
        settings.dilation[axis] = or_default(settings.dilation[axis], 1);
        if (settings.output_padding[axis] && !settings.transposed)
            frame_reject(&call.frame, "only a transposed convolution has output padding");
    }
    const struct view *operands[MAX_INPUTS];
    take_factors(&call, operands);
    const struct view *result =
        op_convolution(&call.frame, operands[0], operands[1], operands[2], &settings);
    struct node *node = record_product(
        &call, result, operands, (struct derivative){NULL, convolution_gradients, SAVED_COUNT});
    if (node)
        node->convolution = settings;
    return call_end(&call, result);
}

ag_tensor *ag_conv2d(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                     const ag_conv2d_options *options) {
    ag_conv2d_options given = options ? *options : (ag_conv2d_options){0};
    struct convolution settings = {.axes = 2, .groups = given.groups};
    for (int axis = 0; axis < 2; axis++) {
        settings.stride[axis] = given.stride[axis];
        settings.padding[axis] = given.padding[axis];
        settings.dilation[axis] = given.dilation[axis];
    }
    return convolve("conv2d", input, weight, bias, settings);
}

static ag_tensor *convolve_with(const char *name, int axes, bool transposed, ag_tensor *input,
                                ag_tensor *weight, ag_tensor *bias,
                                const ag_conv_options *options) {
    ag_conv_options given = options ? *options : (ag_conv_options){0};
    struct convolution settings = {axes, .groups = given.groups, .transposed = transposed};
    for (int axis = 0; axis < axes; axis++) {
        settings.stride[axis] = given.stride[axis];
        settings.padding[axis] = given.padding[axis];
        settings.dilation[axis] = given.dilation[axis];
        settings.output_padding[axis] = given.output_padding[axis];
    }
    return convolve(name, input, weight, bias, settings);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): this macro defines functions */
#define CONVOLUTION(name, axes, transposed)                                                        \
    ag_tensor *ag_##name(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,                     \
                         const ag_conv_options *options) {                                         \
        return convolve_with(#name, axes, transposed, input, weight, bias, options);               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

CONVOLUTION(conv1d, 1, false)
CONVOLUTION(conv3d, 3, false)
CONVOLUTION(conv_transpose1d, 1, true)
CONVOLUTION(conv_transpose2d, 2, true)
CONVOLUTION(conv_transpose3d, 3, true)
