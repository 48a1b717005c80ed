#include "ops/nn/activations.h"
#include "autograd/pointwise.h"
#include "ops/core/creation.h"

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

static const struct view *glu_gradient(struct frame *frame, const struct node *node, int input,
                                       const struct view *gradient) {
    return op_glu_gradient(frame, gradient, &node->saved[input], (int)node->setting);
}

ag_tensor *ag_glu(ag_tensor *input, int dimension) {
    struct call call;
    if (!call_begin(&call, "glu", INPUTS(input)))
        return NULL;
    return end_activation(&call, &input->view, dimension,
                          op_glu(&call.frame, &input->view, dimension), glu_gradient);
}

/* A pointwise function of a float tensor and one setting. */
static ag_tensor *with_setting(enum function function, ag_tensor *input, double setting) {
    struct call call;
    if (!call_begin(&call, functions[function].name, INPUTS(input)))
        return NULL;
    frame_require_float(&call.frame, &input->view, "input");
    if (function == FUNCTION_softshrink && !(setting >= 0))
        frame_reject(&call.frame, "lambda must be 0 or more, not %g", setting);
    return call_end_pointwise(&call, function,
                              (const struct view *[MAX_INPUTS]){&input->view, REAL(setting)});
}

ag_tensor *ag_leaky_relu(ag_tensor *input, double slope) {
    return with_setting(FUNCTION_leaky_relu, input, slope);
}

ag_tensor *ag_hardshrink(ag_tensor *input, double lambda) {
    return with_setting(FUNCTION_hardshrink, input, lambda);
}

ag_tensor *ag_softshrink(ag_tensor *input, double lambda) {
    return with_setting(FUNCTION_softshrink, input, lambda);
}

ag_tensor *ag_logit(ag_tensor *input, double epsilon) {
    return with_setting(FUNCTION_logit, input, epsilon);
}

ag_tensor *ag_softplus(ag_tensor *input, double beta) {
    enum { THRESHOLD = 20 }; /* PyTorch's default, above which softplus is the identity */
    struct call call;
    if (!call_begin(&call, "softplus", INPUTS(input)))
        return NULL;
    const struct view *operands[] = {call_wide(&call, input), REAL(beta), REAL(THRESHOLD)};
    frame_require_float(&call.frame, operands[0], "input");
    return call_end_pointwise(&call, FUNCTION_softplus, operands);
}

/* PReLU is leaky ReLU with a tensor of slopes, which was reshaped to broadcast along the channels.
 */
static const struct view *prelu_gradient(struct frame *frame, const struct node *node, int input,
                                         const struct view *gradient) {
    gradient = op_pointwise_gradient(frame, FUNCTION_leaky_relu, input, gradient, node->saved);
    return input == 0 ? gradient
                      : op_reshape(frame, op_sum_to_shape(frame, gradient, &node->saved[1].layout),
                                   &node->inputs[1].shape);
}

ag_tensor *ag_prelu(ag_tensor *input, ag_tensor *weight) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "prelu", INPUTS(input, weight)))
        return NULL;
    frame_require_float(frame, &input->view, "input");
    const struct layout *shape = &input->view.layout, *own = &weight->view.layout;
    int64_t channels = shape->rank > 1 ? shape->sizes[1] : 1;
    if (own->rank != 1 || (own->sizes[0] != 1 && own->sizes[0] != channels))
        return call_end(
            &call, frame_reject(frame, "a weight of shape %s does not fit an input of shape %s",
                                shape_text(own).text, shape_text(shape).text));
    const struct view *values = call_narrow(&call, input), *slopes = call_narrow(&call, weight);
    slopes = shape->rank > 0 ? op_with_trailing(frame, slopes, shape->rank - 2)
                             : op_squeeze(frame, slopes, 0);
    const struct view *result = OP(frame, leaky_relu, values, slopes);
    struct node *node =
        call_record_with(&call, result, (struct derivative){prelu_gradient, NULL, POINTWISE_SAVES});
    if (node) {
        node_save(node, 0, values);
        node_save(node, 1, slopes);
    }
    return call_end(&call, result);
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
