/* Picking, joining and ordering elements. */
#include "autograd/call.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/reordering.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/sorting.h"
#include "ops/math/distributions.h"

#include <stdlib.h>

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
    op_scatter(frame, FUNCTION_add, sums, node->dimension, &node->saved[SAVED_SECOND], gradient);
    return sums;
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
    struct node *node = call_record(&call, result, gather_gradient);
    if (node) {
        node->dimension = dimension;
        node_save(node, SAVED_SECOND, positions);
    }
    return call_end(&call, result);
}

ag_tensor *ag_gather(ag_tensor *input, int dimension, ag_tensor *index) {
    return gather(input, dimension, index, false);
}

ag_tensor *ag_index_select(ag_tensor *input, int dimension, ag_tensor *index) {
    return gather(input, dimension, index, true);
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

static const struct view *part_gradient(struct frame *frame, const struct node *node, int input,
                                        const struct view *gradient) {
    const struct node_input *part = &node->inputs[input];
    return op_narrow(frame, gradient, node->dimension, part->start,
                     part->shape.sizes[node->dimension]);
}

static const struct view *concatenate(struct frame *frame, ag_tensors parts, int dimension) {
    if (parts.count == 0)
        return frame_reject(frame, "there must be a tensor to join");
    const struct view **views = calloc((size_t)parts.count, sizeof(const struct view *));
    if (!views)
        return frame_check(frame, FAIL_HOST_MEMORY(), NULL);
    ag_dtype dtype = AG_BOOL;
    for (int i = 0; i < parts.count; i++)
        dtype = dtype_promote(dtype, parts.items[i]->view.dtype);
    for (int i = 0; i < parts.count; i++)
        views[i] = op_cast(frame, &parts.items[i]->view, dtype);
    const struct view *result = op_concatenate(frame, views, parts.count, dimension);
    free(views);
    return result;
}

ag_tensor *ag_cat(ag_tensors parts, int dimension) {
    struct call call;
    if (!call_begin(&call, "cat", (struct call_inputs){parts.count, parts.items}))
        return NULL;
    const struct view *result = concatenate(&call.frame, parts, dimension);
    struct node *node = call_record_with(&call, result, (struct derivative){part_gradient});
    if (node) {
        node->dimension = dimension + (dimension < 0 ? result->layout.rank : 0);
        for (int64_t i = 0, start = 0; i < parts.count; i++) {
            node->inputs[i].start = start;
            start += parts.items[i]->view.layout.sizes[node->dimension];
        }
    }
    return call_end(&call, result);
}

ag_tensor *ag_argsort(ag_tensor *input, int dimension, bool descending) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "argsort", INPUTS(input)))
        return NULL;
    return call_end(
        &call, op_cast(frame, op_argsort(frame, &input->view, dimension, descending), AG_INT64));
}

ag_tensor *ag_multinomial(ag_tensor *weights, int64_t count, bool with_replacement) {
    struct call call;
    if (!call_begin(&call, "multinomial", INPUTS(weights)))
        return NULL;
    struct generator generator = device_generator(view_stream(&weights->view));
    return call_end(
        &call, op_multinomial(&call.frame, &generator, &weights->view, count, with_replacement));
}
