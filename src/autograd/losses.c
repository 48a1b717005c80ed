#include "autograd/call.h"
#include "ops/activations.h"

static const struct view *class_loss_gradient(struct frame *frame, const struct node *node,
                                              int input, const struct view *gradient) {
    const struct layout *shape = &node->inputs[input].shape;
    const struct view *log_probabilities = &node->saved[SAVED_RESULT];
    gradient = op_nll_loss_gradient(frame, gradient, shape, &node->saved[SAVED_SECOND],
                                    node->loss.reduction);
    if (!log_probabilities->storage)
        return gradient;
    return op_softmax_gradient(frame, gradient, log_probabilities, class_dimension(shape), true);
}

static ag_tensor *class_loss(ag_tensor *input, ag_tensor *target, ag_reduction reduction,
                             bool from_logits) {
    struct call call;
    if (!call_begin(&call, from_logits ? "cross_entropy" : "nll_loss", INPUTS(input, target)))
        return NULL;
    const struct view *scores = &input->view;
    if (from_logits)
        scores = op_softmax(&call.frame, scores, class_dimension(&scores->layout), true);
    const struct view *result = op_nll_loss(&call.frame, scores, &target->view, reduction);
    struct node *node = call_record(&call, result, class_loss_gradient);
    if (node) {
        node->loss.reduction = reduction;
        node_save(node, SAVED_SECOND, &target->view);
        if (from_logits)
            node_save(node, SAVED_RESULT, scores);
    }
    return call_end(&call, result);
}

ag_tensor *ag_nll_loss(ag_tensor *input, ag_tensor *target, ag_reduction reduction) {
    return class_loss(input, target, reduction, false);
}

ag_tensor *ag_cross_entropy(ag_tensor *input, ag_tensor *target, ag_reduction reduction) {
    return class_loss(input, target, reduction, true);
}

static const struct view *distance_gradient(struct frame *frame, const struct node *node, int input,
                                            const struct view *gradient) {
    return op_distance_loss_gradient(frame, node->loss.distance, input == 1, gradient,
                                     &node->saved[SAVED_FIRST], &node->saved[SAVED_SECOND],
                                     node->loss.reduction);
}

static ag_tensor *distance_loss(const char *name, enum distance distance, ag_tensor *input,
                                ag_tensor *target, ag_reduction reduction) {
    struct call call;
    if (!call_begin(&call, name, INPUTS(input, target)))
        return NULL;
    const struct view *result =
        op_distance_loss(&call.frame, distance, &input->view, &target->view, reduction);
    struct node *node = call_record(&call, result, distance_gradient);
    if (node) {
        node->loss.distance = distance;
        node->loss.reduction = reduction;
        node_save(node, SAVED_FIRST, &input->view);
        node_save(node, SAVED_SECOND, &target->view);
    }
    return call_end(&call, result);
}

ag_tensor *ag_mse_loss(ag_tensor *input, ag_tensor *target, ag_reduction reduction) {
    return distance_loss("mse_loss", DISTANCE_SQUARED, input, target, reduction);
}

ag_tensor *ag_l1_loss(ag_tensor *input, ag_tensor *target, ag_reduction reduction) {
    return distance_loss("l1_loss", DISTANCE_ABSOLUTE, input, target, reduction);
}

ag_tensor *ag_binary_cross_entropy_with_logits(ag_tensor *input, ag_tensor *target,
                                               ag_reduction reduction) {
    return distance_loss("binary_cross_entropy_with_logits", DISTANCE_LOGISTIC, input, target,
                         reduction);
}
