#include "ops/nn/activations.h"
#include "autograd/call.h"
#include "ops/core/creation.h"
#include "ops/math/arithmetic.h"

static const struct view *softmax_gradient(struct frame *frame, const struct node *node, int input,
                                           const struct view *gradient) {
    (void)input;
    return op_softmax_gradient(frame, gradient, &node->saved[SAVED_RESULT], node->softmax.dimension,
                               node->softmax.logarithm);
}

static ag_tensor *softmax(ag_tensor *input, int dimension, bool logarithm) {
    struct call call;
    if (!call_begin(&call, logarithm ? "log_softmax" : "softmax", INPUTS(input)))
        return NULL;
    const struct view *result =
        op_softmax(&call.frame, call_wide(&call, input), dimension, logarithm);
    struct node *node = call_record(&call, result, softmax_gradient);
    if (node) {
        node->softmax.dimension = dimension;
        node->softmax.logarithm = logarithm;
        node_save(node, SAVED_RESULT, result);
    }
    return call_end(&call, result);
}

ag_tensor *ag_softmax(ag_tensor *input, int dimension) { return softmax(input, dimension, false); }

ag_tensor *ag_log_softmax(ag_tensor *input, int dimension) {
    return softmax(input, dimension, true);
}

/* Ends the call of a function of one tensor and one setting, whose gradient needs both. */
static ag_tensor *end_activation(struct call *call, const struct view *input, double setting,
                                 const struct view *result, gradient_function *function) {
    struct node *node = call_record(call, result, function);
    if (node) {
        node->setting = setting;
        node_save(node, SAVED_FIRST, input);
    }
    return call_end(call, result);
}

static const struct view *gelu_gradient(struct frame *frame, const struct node *node, int input,
                                        const struct view *gradient) {
    return op_gelu_gradient(frame, gradient, &node->saved[input], node->setting != 0);
}

ag_tensor *ag_gelu(ag_tensor *input, bool approximate) {
    struct call call;
    if (!call_begin(&call, "gelu", INPUTS(input)))
        return NULL;
    return end_activation(&call, &input->view, approximate,
                          op_gelu(&call.frame, &input->view, approximate), gelu_gradient);
}

static const struct view *elu_gradient(struct frame *frame, const struct node *node, int input,
                                       const struct view *gradient) {
    return op_elu_gradient(frame, gradient, &node->saved[input], false,
                           &(struct elu){node->setting, 1, 1});
}

ag_tensor *ag_elu(ag_tensor *input, double alpha) {
    struct call call;
    if (!call_begin(&call, "elu", INPUTS(input)))
        return NULL;
    return end_activation(&call, &input->view, alpha,
                          op_elu(&call.frame, &input->view, &(struct elu){alpha, 1, 1}),
                          elu_gradient);
}

static const struct view *leaky_relu_gradient(struct frame *frame, const struct node *node,
                                              int input, const struct view *gradient) {
    const struct view *operands[] = {&node->saved[input], REAL(node->setting)};
    return op_chain_rule(frame, gradient, FUNCTION_leaky_relu_slope, false, operands);
}

ag_tensor *ag_leaky_relu(ag_tensor *input, double slope) {
    struct call call;
    if (!call_begin(&call, "leaky_relu", INPUTS(input)))
        return NULL;
    frame_require_float(&call.frame, &input->view, "input");
    return end_activation(&call, &input->view, slope,
                          OP(&call.frame, leaky_relu, &input->view, REAL(slope)),
                          leaky_relu_gradient);
}

#define SOFTPLUS_THRESHOLD REAL(20) /* PyTorch's, from which it is the identity */

static const struct view *softplus_gradient(struct frame *frame, const struct node *node, int input,
                                            const struct view *gradient) {
    const struct view *operands[] = {&node->saved[input], REAL(node->setting), SOFTPLUS_THRESHOLD};
    return op_chain_rule(frame, gradient, FUNCTION_softplus_slope, false, operands);
}

ag_tensor *ag_softplus(ag_tensor *input, double beta) {
    struct call call;
    if (!call_begin(&call, "softplus", INPUTS(input)))
        return NULL;
    const struct view *values = call_wide(&call, input);
    frame_require_float(&call.frame, values, "input");
    return end_activation(&call, values, beta,
                          OP(&call.frame, softplus, values, REAL(beta), SOFTPLUS_THRESHOLD),
                          softplus_gradient);
}

static const struct view *dropout_gradient(struct frame *frame, const struct node *node, int input,
                                           const struct view *gradient) {
    (void)input;
    return op_dropout(frame, gradient, &node->saved[SAVED_RESULT], dropout_scale(node->setting));
}

static ag_tensor *dropout(ag_tensor *input, double probability, bool training, bool by_channel) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, by_channel ? "dropout2d" : "dropout", INPUTS(input)))
        return NULL;
    const struct view *view = &input->view;
    if (!(probability >= 0 && probability <= 1))
        frame_reject(frame, "the probability must be from 0 to 1, not %g", probability);
    if (by_channel && view->layout.rank != IMAGE_RANK)
        frame_reject(frame, "the input must be [batch, channels, height, width], not %s",
                     shape_text(&view->layout).text);
    if (!frame_require_float(frame, view, "input") || !training || probability == 0) {
        call_record(&call, view, pass_gradient);
        return call_end(&call, view);
    }
    struct generator generator = device_generator(view_stream(view));
    const struct view *mask =
        op_dropout_mask(frame, &generator, view, by_channel ? 2 : MAX_RANK, probability);
    const struct view *result = op_dropout(frame, view, mask, dropout_scale(probability));
    struct node *node = call_record(&call, result, dropout_gradient);
    if (node) {
        node->setting = probability;
        node_save(node, SAVED_RESULT, mask);
    }
    return call_end(&call, result);
}

ag_tensor *ag_dropout(ag_tensor *input, double probability, bool training) {
    return dropout(input, probability, training, false);
}

ag_tensor *ag_dropout2d(ag_tensor *input, double probability, bool training) {
    return dropout(input, probability, training, true);
}
