#include "ops/nn/norms.h"
#include "autograd/call.h"

enum { INPUT, WEIGHT, BIAS, MEAN = BIAS, INVERSE_DEVIATION, NORM_SAVES };

/* The weight and the bias have a value for each position along `dimension`. */
static bool norm_begin(struct call *call, const char *name, struct call_inputs inputs,
                       int dimension, double epsilon, struct norm_operands *operands) {
    struct frame *frame = &call->frame;
    if (!call_begin(call, name, inputs))
        return false;
    const struct view *views[MAX_INPUTS];
    for (int i = 0; i < MAX_INPUTS; i++)
        views[i] = call_wide(call, inputs.tensors[i]);
    *operands = (struct norm_operands){views[INPUT], views[WEIGHT], views[BIAS]};

    const struct layout *shape = &views[INPUT]->layout;
    frame_common_stream(frame, views, MAX_INPUTS);
    if (shape->rank <= (dimension < 0 ? 0 : dimension))
        frame_reject(frame, "an input of shape %s has too few dimensions", shape_text(shape).text);
    if (!(epsilon >= 0))
        frame_reject(frame, "epsilon must be 0 or more, not %g", epsilon);
    frame_wrap_dimension(frame, &dimension, shape->rank);
    static const char *const roles[] = {"input", "weight", "bias"};
    for (int i = 0; i < MAX_INPUTS; i++)
        if (views[i] && frame_require_float(frame, views[i], roles[i]) && i != INPUT &&
            !layout_same_shape(&views[i]->layout, SIZES(shape->sizes[dimension])))
            frame_reject(frame, "a %s of shape %s does not fit an input of shape %s", roles[i],
                         shape_text(&views[i]->layout).text, shape_text(shape).text);
    return !frame_failed(frame) || call_end_without_result(call) == AG_OK;
}

/* Values of a node's `groups` that tell the other norms from group norm. */
enum { OF_ROWS = 0, OF_BATCH = -1, OF_RUNNING_MOMENTS = -2 };

static void norm_gradients(struct frame *frame, const struct node *node,
                           const struct view *gradient, const struct view *results[MAX_INPUTS]) {
    struct norm_operands operands = {node_saved(node, INPUT), node_saved(node, WEIGHT)};
    struct moments moments = {node_saved(node, MEAN), node_saved(node, INVERSE_DEVIATION)};
    struct norm_gradients gradients = {
        {node_wants(node, INPUT), node_wants(node, WEIGHT), node_wants(node, BIAS)}};
    if (node->groups == OF_ROWS)
        op_layer_norm_gradients(frame, gradient, &operands, 1, &moments, &gradients);
    else if (node->groups > 0)
        op_group_norm_gradients(frame, gradient, &operands, node->groups, &moments, &gradients);
    else
        op_batch_norm_gradients(frame, gradient, &operands, node->groups == OF_BATCH, &moments,
                                &gradients);
    for (int i = 0; i < MAX_INPUTS; i++)
        results[i] = gradients.results[i];
}

static ag_tensor *norm_end(struct call *call, const struct view *result,
                           const struct norm_operands *operands, const struct moments *moments,
                           int64_t groups) {
    struct node *node =
        call_record_with(call, result, (struct derivative){NULL, norm_gradients, NORM_SAVES});
    if (node) {
        node->groups = groups;
        node_save(node, INPUT, operands->input);
        node_save(node, WEIGHT, operands->weight);
        node_save(node, MEAN, moments->mean);
        node_save(node, INVERSE_DEVIATION, moments->inverse_deviation);
    }
    return call_end(call, result);
}

#define NORM_INPUTS(bias) INPUTS_WITH_OPTIONAL(2, input, weight, bias)

ag_tensor *ag_layer_norm(ag_tensor *input, ag_tensor *weight, ag_tensor *bias, double epsilon) {
    struct call call;
    struct norm_operands operands;
    struct moments moments;
    if (!norm_begin(&call, "layer_norm", NORM_INPUTS(bias), -1, epsilon, &operands))
        return NULL;
    const struct view *result = op_layer_norm(&call.frame, &operands, 1, epsilon, &moments);
    return norm_end(&call, result, &operands, &moments, OF_ROWS);
}

ag_tensor *ag_rms_norm(ag_tensor *input, ag_tensor *weight, double epsilon) {
    struct call call;
    struct norm_operands operands;
    struct moments moments;
    if (!norm_begin(&call, "rms_norm", NORM_INPUTS(NULL), -1, epsilon, &operands))
        return NULL;
    const struct view *result = op_rms_norm(&call.frame, &operands, 1, epsilon, &moments);
    return norm_end(&call, result, &operands, &moments, OF_ROWS);
}

ag_tensor *ag_group_norm(ag_tensor *input, int64_t groups, ag_tensor *weight, ag_tensor *bias,
                         double epsilon) {
    struct call call;
    struct norm_operands operands;
    struct moments moments;
    if (!norm_begin(&call, "group_norm", NORM_INPUTS(bias), IMAGE_CHANNEL, epsilon, &operands))
        return NULL;
    const struct view *result = op_group_norm(&call.frame, &operands, groups, epsilon, &moments);
    return norm_end(&call, result, &operands, &moments, groups);
}

static const struct view *running_moment(struct frame *frame, const ag_tensor *moment,
                                         const struct view *input) {
    const struct view *view = &moment->view;
    frame_common_stream(frame, (const struct view *[]){input, view}, 2);
    if (frame_require_float(frame, view, "running moments") &&
        !layout_same_shape(&view->layout, SIZES(input->layout.sizes[IMAGE_CHANNEL])))
        frame_reject(frame, "a running moment of shape %s does not fit an input of shape %s",
                     shape_text(&view->layout).text, shape_text(&input->layout).text);
    return view;
}

ag_tensor *ag_batch_norm(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                         const ag_running_moments *running, bool training, double epsilon) {
    struct call call;
    struct frame *frame = &call.frame;
    struct norm_operands operands;
    if (!norm_begin(&call, "batch_norm", NORM_INPUTS(bias), IMAGE_CHANNEL, epsilon, &operands))
        return NULL;
    struct batch_statistics statistics = {.training = training, .epsilon = epsilon};
    if (running && running->mean && running->variance) {
        statistics.running_mean = running_moment(frame, running->mean, operands.input);
        statistics.running_variance = running_moment(frame, running->variance, operands.input);
        statistics.momentum = running->momentum;
    } else if (running || !training) {
        frame_reject(frame, "it needs both a running mean and a running variance");
    }
    if (training && term_count(&operands.input->layout, ~(1u << IMAGE_CHANNEL)) < 2)
        frame_reject(frame, "training needs more than one value in each channel");
    if (frame_failed(frame))
        return call_end(&call, &failed_view);
    struct moments moments;
    const struct view *result = op_batch_norm(frame, &operands, &statistics, &moments);
    return norm_end(&call, result, &operands, &moments, training ? OF_BATCH : OF_RUNNING_MOMENTS);
}
