#include "autograd/call.h"

static const struct view *reshape_gradient(struct frame *frame, const struct node *node, int input,
                                           const struct view *gradient) {
    return op_reshape(frame, gradient, &node->inputs[input].shape);
}

static ag_tensor *end_reshape(struct call *call, const struct view *result) {
    call_record(call, result, reshape_gradient);
    return call_end(call, result);
}

ag_tensor *ag_view(ag_tensor *tensor, ag_dims shape) {
    struct call call;
    struct layout layout;
    if (!call_begin(&call, "view", INPUTS(tensor)))
        return NULL;
    shape_from_dims(&call.frame, shape, true, &layout);
    return end_reshape(&call, op_view(&call.frame, &tensor->view, &layout));
}

ag_tensor *ag_reshape(ag_tensor *tensor, ag_dims shape) {
    struct call call;
    struct layout layout;
    if (!call_begin(&call, "reshape", INPUTS(tensor)))
        return NULL;
    shape_from_dims(&call.frame, shape, true, &layout);
    return end_reshape(&call, op_reshape(&call.frame, &tensor->view, &layout));
}

ag_tensor *ag_unsqueeze(ag_tensor *tensor, int dimension) {
    struct call call;
    if (!call_begin(&call, "unsqueeze", INPUTS(tensor)))
        return NULL;
    return end_reshape(&call, op_unsqueeze(&call.frame, &tensor->view, dimension));
}

ag_tensor *ag_squeeze(ag_tensor *tensor, int dimension) {
    struct call call;
    if (!call_begin(&call, "squeeze", INPUTS(tensor)))
        return NULL;
    return end_reshape(&call, op_squeeze(&call.frame, &tensor->view, dimension));
}

ag_tensor *ag_expand(ag_tensor *tensor, ag_dims shape) {
    struct call call;
    struct layout layout;
    if (!call_begin(&call, "expand", INPUTS(tensor)))
        return NULL;
    shape_from_dims(&call.frame, shape, true, &layout);
    const struct view *result = op_expand(&call.frame, &tensor->view, &layout);
    call_record(&call, result, pass_gradient);
    return call_end(&call, result);
}

static const struct view *permute_gradient(struct frame *frame, const struct node *node, int input,
                                           const struct view *gradient) {
    (void)input;
    return op_permute(frame, gradient, node->order);
}

static ag_tensor *end_permute(struct call *call, const struct view *input, const int *order) {
    if (frame_failed(&call->frame))
        return call_end(call, &failed_view);
    const struct view *result = op_permute(&call->frame, input, order);
    struct node *node = call_record(call, result, permute_gradient);
    for (int d = 0; node && d < input->layout.rank; d++)
        node->order[order[d]] = d;
    return call_end(call, result);
}

ag_tensor *ag_permute(ag_tensor *tensor, ag_dims order) {
    struct call call;
    if (!call_begin(&call, "permute", INPUTS(tensor)))
        return NULL;
    int rank = tensor->view.layout.rank, dimensions[MAX_RANK] = {0};
    if (order.count != rank)
        frame_reject(&call.frame, "the order lists %d dimensions, and the tensor has %d",
                     order.count, rank);
    dimensions_from_dims(&call.frame, order, rank);
    for (int d = 0; d < rank && !frame_failed(&call.frame); d++)
        dimensions[d] = (int)(order.values[d] + rank) % rank;
    return end_permute(&call, &tensor->view, dimensions);
}

ag_tensor *ag_transpose(ag_tensor *tensor, int first, int second) {
    struct call call;
    if (!call_begin(&call, "transpose", INPUTS(tensor)))
        return NULL;
    int order[MAX_RANK];
    frame_wrap_dimension(&call.frame, &first, tensor->view.layout.rank);
    frame_wrap_dimension(&call.frame, &second, tensor->view.layout.rank);
    for (int d = 0; d < MAX_RANK; d++)
        order[d] = d == first ? second : d == second ? first : d;
    return end_permute(&call, &tensor->view, order);
}

static const struct view *slice_gradient(struct frame *frame, const struct node *node, int input,
                                         const struct view *gradient) {
    return op_slice_gradient(frame, gradient, &node->inputs[input].shape, node->slice);
}

static ag_tensor *end_slice(struct call *call, const struct view *input, struct slice slice) {
    const struct view *result = op_slice(&call->frame, input, slice);
    struct node *node = call_record(call, result, slice_gradient);
    if (node)
        node->slice = slice;
    return call_end(call, result);
}

ag_tensor *ag_slice(ag_tensor *tensor, int dimension, int64_t start, int64_t stop, int64_t step) {
    struct call call;
    if (!call_begin(&call, "slice", INPUTS(tensor)))
        return NULL;
    if (step < 1)
        frame_reject(&call.frame, "the step must be positive");
    return end_slice(&call, &tensor->view, (struct slice){dimension, start, stop, step});
}

ag_tensor *ag_select(ag_tensor *tensor, int dimension, int64_t position) {
    struct call call;
    if (!call_begin(&call, "select", INPUTS(tensor)))
        return NULL;
    return end_slice(&call, &tensor->view, (struct slice){dimension, position, 0, 0});
}
