#include "ops/activations.h"
#include "autograd/call.h"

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
    const struct view *result = op_softmax(&call.frame, &input->view, dimension, logarithm);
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

static const struct view *dropout_gradient(struct frame *frame, const struct node *node, int input,
                                           const struct view *gradient) {
    (void)input;
    return op_dropout(frame, gradient, &node->saved[SAVED_RESULT],
                      dropout_scale(node->probability));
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
        node->probability = probability;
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
