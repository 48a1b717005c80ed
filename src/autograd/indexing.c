/* Reading and writing elements by an index. */
#include "autograd/indexing.h"

#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/math/distributions.h"

static const struct view *embedding_gradient(struct frame *frame, const struct node *node,
                                             int input, const struct view *gradient) {
    return op_embedding_gradient(frame, gradient, &node->saved[SAVED_SECOND],
                                 node->inputs[input].shape.sizes[0], -1);
}

ag_tensor *ag_embedding(ag_tensor *table, ag_tensor *index) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "embedding", INPUTS(table, index)))
        return NULL;
    struct layout shape = index->view.layout;
    if (table->view.layout.rank != 2 || shape.rank == MAX_RANK)
        return call_end(&call, frame_reject(frame, "the table must be [rows, width], not %s",
                                            shape_text(&table->view.layout).text));
    layout_insert_dimension(&shape, shape.rank, table->view.layout.sizes[1], 1);
    const struct view *result = op_view(
        frame, op_index_select(frame, &table->view, 0, op_flatten(frame, &index->view)), &shape);
    struct node *node = call_record(&call, result, embedding_gradient);
    if (node)
        node_save(node, SAVED_SECOND, &index->view);
    return call_end(&call, result);
}

static const struct view *gather_gradient(struct frame *frame, const struct node *node, int input,
                                          const struct view *gradient) {
    const struct view *sums =
        op_zeros(frame, gradient, gradient->dtype, &node->inputs[input].shape);
    const struct view *positions = &node->saved[SAVED_SECOND];
    op_scatter(frame, FUNCTION_add, sums, node->dimension, positions,
               op_reshape(frame, gradient, &positions->layout));
    return sums;
}

void record_gather(struct call *call, const struct view *result, int dimension,
                   const struct view *positions) {
    struct node *node = call_record(call, result, gather_gradient);
    if (node) {
        node->dimension = dimension;
        node_save(node, SAVED_SECOND, positions);
    }
}

static ag_tensor *gather(ag_tensor *input, int dimension, ag_tensor *index, bool whole_slices) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, whole_slices ? "index_select" : "gather", INPUTS(input, index)))
        return NULL;
    const struct layout *shape = &input->view.layout;
    const struct view *positions =
        whole_slices ? op_spread_index(frame, &index->view, shape, dimension) : &index->view;
    if (!frame_wrap_dimension(frame, &dimension, shape->rank) ||
        !op_index_fits(frame, shape, dimension, &positions->layout))
        return call_end(&call, &failed_view);
    const struct view *result = op_gather(frame, &input->view, dimension, positions);
    record_gather(&call, result, dimension, positions);
    return call_end(&call, result);
}

ag_tensor *ag_gather(ag_tensor *input, int dimension, ag_tensor *index) {
    return gather(input, dimension, index, false);
}

ag_tensor *ag_index_select(ag_tensor *input, int dimension, ag_tensor *index) {
    return gather(input, dimension, index, true);
}

enum { SCATTER_INPUT, SCATTER_INDEX, SCATTER_SOURCE };

static const struct view *scatter_gradient(struct frame *frame, const struct node *node, int input,
                                           const struct view *gradient) {
    const struct view *positions = &node->saved[SAVED_SECOND];
    if (input == SCATTER_SOURCE)
        return op_gather(frame, gradient, node->along.dimension, positions);
    if (node->along.function == FUNCTION_add)
        return gradient;
    /* The elements that were overwritten have no say in the result. */
    const struct view *rest = op_clone(frame, gradient, gradient->dtype);
    op_scatter(frame, FUNCTION_copy, rest, node->along.dimension, positions, INTEGER(0));
    return rest;
}

static ag_tensor *scatter(const char *name, enum function combine, bool whole_slices,
                          struct call_inputs inputs, int dimension) {
    struct call call;
    struct frame *frame = &call.frame;
    inputs.numbers_allowed = true;
    if (!call_begin(&call, name, inputs))
        return NULL;
    const struct view *input = &inputs.tensors[SCATTER_INPUT]->view,
                      *positions = &inputs.tensors[SCATTER_INDEX]->view,
                      *source = &inputs.tensors[SCATTER_SOURCE]->view;
    if (input->kind == VIEW_NUMBER || positions->kind == VIEW_NUMBER)
        frame_reject(frame, "only the source may be a number");
    struct stream *stream =
        frame_common_stream(frame, (const struct view *[]){input, positions, source}, 3);
    if (whole_slices)
        positions = op_spread_index(frame, positions, &input->layout, dimension);
    if (source->kind != VIEW_NUMBER && !layout_same_shape(&source->layout, &positions->layout))
        frame_reject(frame, "the source must have the shape %s, not %s",
                     shape_text(&positions->layout).text, shape_text(&source->layout).text);
    if (!frame_wrap_dimension(frame, &dimension, input->layout.rank))
        return call_end(&call, &failed_view);
    source = source->kind == VIEW_NUMBER
                 ? op_full(frame, stream, input->dtype, &(struct layout){0}, source)
                 : op_cast(frame, source, input->dtype);
    const struct view *result = op_clone(frame, input, input->dtype);
    op_scatter(frame, combine, result, dimension, positions, source);
    struct node *node = call_record(&call, result, scatter_gradient);
    if (node) {
        node->along.dimension = dimension;
        node->along.function = combine;
        node_save(node, SAVED_SECOND, positions);
    }
    return call_end(&call, result);
}

ag_tensor *ag_scatter(ag_tensor *input, int dimension, ag_tensor *index, ag_tensor *source) {
    return scatter("scatter", FUNCTION_copy, false, INPUTS(input, index, source), dimension);
}

ag_tensor *ag_scatter_add(ag_tensor *input, int dimension, ag_tensor *index, ag_tensor *source) {
    return scatter("scatter_add", FUNCTION_add, false, INPUTS(input, index, source), dimension);
}

ag_tensor *ag_index_copy(ag_tensor *input, int dimension, ag_tensor *index, ag_tensor *source) {
    return scatter("index_copy", FUNCTION_copy, true, INPUTS(input, index, source), dimension);
}

ag_tensor *ag_index_add(ag_tensor *input, int dimension, ag_tensor *index, ag_tensor *source) {
    return scatter("index_add", FUNCTION_add, true, INPUTS(input, index, source), dimension);
}

ag_status ag_index_copy_(ag_tensor *target, int dimension, ag_tensor *index, ag_tensor *source) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "index_copy_", INPUTS(target, index, source)))
        return frame->status;
    const struct view *to = &target->view, *from = &source->view;
    frame_common_stream(frame, (const struct view *[]){to, &index->view, from}, 3);
    if (call_needs_gradient(&call))
        frame_reject(frame, "it cannot be differentiated; use ag_no_grad");
    const struct view *spread = op_spread_index(frame, &index->view, &to->layout, dimension);
    if (to->layout.rank == 0 || !layout_same_shape(&spread->layout, &from->layout))
        frame_reject(frame,
                     "a source of shape %s does not fit that index into a target of shape %s",
                     shape_text(&from->layout).text, shape_text(&to->layout).text);
    if (frame_wrap_dimension(frame, &dimension, to->layout.rank) &&
        check_writable(frame, to, &(struct layout){0})) {
        const struct view *checked =
            op_checked_index(frame, &index->view, to->layout.sizes[dimension]);
        op_place(frame, to, dimension, op_spread_index(frame, checked, &to->layout, dimension),
                 op_cast(frame, from, to->dtype));
    }
    return call_end_without_result(&call);
}

ag_tensor *ag_multinomial(ag_tensor *weights, int64_t count, bool with_replacement) {
    struct call call;
    if (!call_begin(&call, "multinomial", INPUTS(weights)))
        return NULL;
    struct generator generator = device_generator(view_stream(&weights->view));
    return call_end(
        &call, op_multinomial(&call.frame, &generator, &weights->view, count, with_replacement));
}
