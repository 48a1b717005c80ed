/* Joining, reversing, rolling, padding, and the triangles of matrices. */
#include "autograd/call.h"
#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/indexing/masks.h"

#include <stdlib.h>

static const struct view *part_gradient(struct frame *frame, const struct node *node, int input,
                                        const struct view *gradient) {
    const struct node_input *part = &node->inputs[input];
    return op_narrow(frame, gradient, node->dimension, part->start,
                     part->shape.sizes[node->dimension]);
}

static const struct view *concatenate(struct frame *frame, ag_tensors parts, int dimension,
                                      bool stacks) {
    if (parts.count == 0)
        return frame_reject(frame, "there must be a tensor to join");
    const struct view **views = calloc((size_t)parts.count, sizeof(const struct view *));
    if (!views)
        return frame_check(frame, FAIL_HOST_MEMORY(), NULL);
    ag_dtype dtype = AG_BOOL;
    for (int i = 0; i < parts.count; i++)
        dtype = dtype_promote(dtype, parts.items[i]->view.dtype);
    for (int i = 0; i < parts.count; i++) {
        views[i] = op_cast(frame, &parts.items[i]->view, dtype);
        views[i] = stacks ? op_unsqueeze(frame, views[i], dimension) : views[i];
    }
    const struct view *result = op_concatenate(frame, views, parts.count, dimension);
    free(views);
    return result;
}

ag_tensor *ag_cat(ag_tensors parts, int dimension) {
    struct call call;
    if (!call_begin(&call, "cat", (struct call_inputs){parts.count, parts.items}))
        return NULL;
    const struct view *result = concatenate(&call.frame, parts, dimension, false);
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

static const struct view *stack_gradient(struct frame *frame, const struct node *node, int input,
                                         const struct view *gradient) {
    return op_select(frame, gradient, node->dimension, input);
}

ag_tensor *ag_stack(ag_tensors parts, int dimension) {
    struct call call;
    if (!call_begin(&call, "stack", (struct call_inputs){parts.count, parts.items}))
        return NULL;
    const struct view *result = concatenate(&call.frame, parts, dimension, true);
    struct node *node = call_record_with(&call, result, (struct derivative){stack_gradient});
    if (node)
        node->dimension = dimension;
    return call_end(&call, result);
}

static const struct view *flip_gradient(struct frame *frame, const struct node *node, int input,
                                        const struct view *gradient) {
    (void)input;
    return op_flip(frame, gradient, node->dimensions);
}

ag_tensor *ag_flip(ag_tensor *input, ag_dims dimensions) {
    struct call call;
    if (!call_begin(&call, "flip", INPUTS(input)))
        return NULL;
    dimension_set flipped =
        dimensions.count ? dimensions_from_dims(&call.frame, dimensions, input->view.layout.rank)
                         : 0;
    const struct view *result = op_flip(&call.frame, &input->view, flipped);
    struct node *node = call_record(&call, result, flip_gradient);
    if (node)
        node->dimensions = flipped;
    return call_end(&call, result);
}

static const struct view *roll_gradient(struct frame *frame, const struct node *node, int input,
                                        const struct view *gradient) {
    int64_t size = node->inputs[input].shape.sizes[node->roll.dimension];
    return op_roll(frame, gradient, node->roll.dimension, size ? -(node->roll.shift % size) : 0);
}

ag_tensor *ag_roll(ag_tensor *input, int64_t shift, int dimension) {
    struct call call;
    if (!call_begin(&call, "roll", INPUTS(input)))
        return NULL;
    frame_wrap_dimension(&call.frame, &dimension, input->view.layout.rank);
    const struct view *result =
        call_unshared(&call, op_roll(&call.frame, &input->view, dimension, shift));
    struct node *node = call_record(&call, result, roll_gradient);
    if (node) {
        node->roll.dimension = dimension;
        node->roll.shift = shift;
    }
    return call_end(&call, result);
}

static const struct view *triangle_gradient(struct frame *frame, const struct node *node, int input,
                                            const struct view *gradient) {
    (void)input;
    return op_triangular(frame, gradient, node->triangle.diagonal, node->triangle.upper,
                         BOOLEAN(false));
}

static ag_tensor *triangle(ag_tensor *input, int64_t diagonal, bool upper) {
    struct call call;
    if (!call_begin(&call, upper ? "triu" : "tril", INPUTS(input)))
        return NULL;
    const struct view *result =
        op_triangular(&call.frame, &input->view, diagonal, upper, BOOLEAN(false));
    struct node *node = call_record(&call, result, triangle_gradient);
    if (node) {
        node->triangle.diagonal = diagonal;
        node->triangle.upper = upper;
    }
    return call_end(&call, result);
}

ag_tensor *ag_tril(ag_tensor *input, int64_t diagonal) { return triangle(input, diagonal, false); }
ag_tensor *ag_triu(ag_tensor *input, int64_t diagonal) { return triangle(input, diagonal, true); }

static const struct view *pad_gradient(struct frame *frame, const struct node *node, int input,
                                       const struct view *gradient) {
    return op_pad_gradient(frame, gradient, &node->inputs[input].shape, &node->padding);
}

ag_tensor *ag_pad(ag_tensor *input, ag_dims amounts, ag_padding mode, double value) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "pad", INPUTS(input)))
        return NULL;
    if ((unsigned)mode > AG_PAD_CIRCULAR)
        return call_end(&call, frame_reject(frame, "%d is not a mode of padding", (int)mode));
    int most = (int)smaller(2 * input->view.layout.rank, MAX_RANK);
    if (amounts.count < 0 || amounts.count > most || amounts.count % 2 ||
        (amounts.count && !amounts.values))
        return call_end(
            &call, frame_reject(frame, "the amounts must be pairs, and %d numbers at most, not %d",
                                most, amounts.count));
    struct padding padding = {amounts.count / 2, .mode = mode, .value = value};
    for (int i = 0; i < amounts.count; i++)
        padding.amounts[i] = amounts.values[i];
    const struct view *result = call_unshared(&call, op_pad(frame, &input->view, &padding));
    struct node *node = call_record(&call, result, pad_gradient);
    if (node)
        node->padding = padding;
    return call_end(&call, result);
}
