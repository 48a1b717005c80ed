#include "autograd/call.h"
#include "ops/core/creation.h"

/* ---- Of classes */

static const struct view *nll_loss_gradient(struct frame *frame, const struct node *node, int input,
                                            const struct view *gradient) {
    return op_nll_loss_gradient(frame, gradient, &node->inputs[input].shape,
                                &node->saved[SAVED_SECOND], node->loss.reduction);
}

ag_tensor *ag_nll_loss(ag_tensor *input, ag_tensor *target, ag_reduction reduction) {
    struct call call;
    if (!call_begin(&call, "nll_loss", INPUTS(input, target)))
        return NULL;
    const struct view *result =
        op_nll_loss(&call.frame, call_wide(&call, input), &target->view, reduction);
    struct node *node = call_record(&call, result, nll_loss_gradient);
    if (node) {
        node->loss.reduction = reduction;
        node_save(node, SAVED_SECOND, &target->view);
    }
    return call_end(&call, result);
}

enum { SCORES, TARGET, LARGEST, LOG_TOTAL, TOTAL_WEIGHT, ENTROPY_SAVES };

static const struct view *cross_entropy_gradient(struct frame *frame, const struct node *node,
                                                 int input, const struct view *gradient) {
    const struct view *saved = node->saved;
    const struct layout *shape = &node->inputs[input].shape;
    struct cross_entropy entropy = {
        &saved[SCORES], &saved[TARGET], {NULL, AG_IGNORED_CLASS}, node->loss.reduction};
    struct cross_entropy_state state = {&saved[LARGEST], &saved[LOG_TOTAL], &saved[TOTAL_WEIGHT]};
    gradient = op_cross_entropy_gradient(frame, op_flatten(frame, gradient), &entropy, &state);

    struct layout moved = *shape;
    int classes = class_dimension(shape);
    layout_remove_dimension(&moved, classes);
    layout_insert_dimension(&moved, moved.rank, shape->sizes[classes], 1);
    return op_move_dimension(frame, op_reshape(frame, gradient, &moved), moved.rank - 1, classes);
}

ag_tensor *ag_cross_entropy(ag_tensor *input, ag_tensor *target, ag_reduction reduction) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "cross_entropy", INPUTS(input, target)))
        return NULL;
    const struct layout *shape = &input->view.layout;
    if (!check_class_target(frame, &input->view, &target->view))
        return call_end(&call, &failed_view);
    if (view_count(&input->view) == 0) { /* there is no softmax to take */
        call_end_without_result(&call);
        return ag_nll_loss(input, target, reduction);
    }

    int classes = class_dimension(shape);
    const struct view *scores =
        op_reshape(frame, op_move_dimension(frame, &input->view, classes, shape->rank - 1),
                   SIZES(-1, shape->sizes[classes]));
    struct cross_entropy entropy = {
        scores, op_flatten(frame, &target->view), {NULL, AG_IGNORED_CLASS}, reduction};
    struct cross_entropy_state state = {0};
    if (reduction != AG_MEAN && reduction != AG_SUM && reduction != AG_NO_REDUCTION)
        frame_reject(frame, "%d is not a reduction", (int)reduction);
    const struct view *result =
        frame_failed(frame) ? &failed_view : op_cross_entropy(frame, &entropy, &state);
    if (reduction == AG_NO_REDUCTION)
        result = op_view(frame, result, &target->view.layout);
    if (scope_autocast() == AG_FLOAT32)
        result = op_cast(frame, result, input->view.dtype);

    struct node *node = call_record_with(
        &call, result, (struct derivative){cross_entropy_gradient, NULL, ENTROPY_SAVES});
    if (node) {
        node->loss.reduction = reduction;
        const struct view *saved[] = {scores, entropy.target, state.largest, state.log_total,
                                      state.total_weight};
        for (int place = 0; place < ENTROPY_SAVES; place++)
            node_save(node, place, saved[place]);
    }
    return call_end(&call, result);
}

/* ---- Between each element and its own target */

struct comparison {
    struct call call;
    const struct view *input, *target;
};

static bool comparison_begin(struct comparison *comparison, const char *name, ag_tensor *input,
                             ag_tensor *target) {
    if (!call_begin(&comparison->call, name, INPUTS(input, target)))
        return false;
    comparison->input = call_wide(&comparison->call, input);
    comparison->target = call_wide(&comparison->call, target);
    return true;
}

static ag_tensor *comparison_end(struct comparison *comparison, const struct view *result,
                                 gradient_function *function, struct loss_settings settings) {
    struct node *node = call_record(&comparison->call, result, function);
    if (node) {
        node->loss = settings;
        node_save(node, SAVED_FIRST, comparison->input);
        node_save(node, SAVED_SECOND, comparison->target);
    }
    return call_end(&comparison->call, result);
}

static const struct view *distance_gradient(struct frame *frame, const struct node *node, int input,
                                            const struct view *gradient) {
    return op_distance_loss_gradient(frame, node->loss.distance, input == 1, gradient,
                                     &node->saved[SAVED_FIRST], &node->saved[SAVED_SECOND],
                                     node->loss.reduction);
}

static ag_tensor *distance_loss(const char *name, enum distance distance, ag_tensor *input,
                                ag_tensor *target, ag_reduction reduction) {
    struct comparison pair;
    if (!comparison_begin(&pair, name, input, target))
        return NULL;
    return comparison_end(
        &pair, op_distance_loss(&pair.call.frame, distance, pair.input, pair.target, reduction),
        distance_gradient, (struct loss_settings){reduction, distance});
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

/* The loss is symmetric, so the target's gradient is the input's with the two swapped. */
static const struct view *huber_gradient(struct frame *frame, const struct node *node, int input,
                                         const struct view *gradient) {
    return op_huber_loss_gradient(frame, gradient,
                                  &(struct huber){&node->saved[input], &node->saved[1 - input],
                                                  node->loss.width, false, node->loss.reduction});
}

ag_tensor *ag_huber_loss(ag_tensor *input, ag_tensor *target, double delta,
                         ag_reduction reduction) {
    struct comparison pair;
    struct frame *frame = &pair.call.frame;
    if (!comparison_begin(&pair, "huber_loss", input, target))
        return NULL;
    if (!layout_same_shape(&pair.input->layout, &pair.target->layout))
        frame_reject(frame, "an input of shape %s does not fit a target of shape %s",
                     shape_text(&pair.input->layout).text, shape_text(&pair.target->layout).text);
    const struct view *result =
        op_huber_loss(frame, &(struct huber){pair.input, pair.target, delta, false, reduction});
    return comparison_end(&pair, result, huber_gradient,
                          (struct loss_settings){reduction, .width = delta});
}
