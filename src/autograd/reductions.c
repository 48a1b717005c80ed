/* Reductions and scans. */
#include "autograd/call.h"
#include "ops/core/creation.h"
#include "ops/math/scans.h"

static const struct view *reduce_gradient(struct frame *frame, const struct node *node, int input,
                                          const struct view *gradient) {
    return op_reduce_gradient(frame, node->reduction.reducer, gradient, &node->saved[SAVED_FIRST],
                              &node->inputs[input].shape, node->reduction.dimensions);
}

static ag_tensor *reduce(const char *name, enum reducer reducer, ag_tensor *input, ag_dims dims,
                         bool keep) {
    struct call call;
    if (!call_begin(&call, name, INPUTS(input)))
        return NULL;
    dimension_set dimensions = dimensions_from_dims(&call.frame, dims, input->view.layout.rank);
    const struct view *terms =
        reducer == REDUCE_SUM || reducer == REDUCE_PRODUCT ? call_wide(&call, input) : &input->view;
    const struct view *result = op_reduce(&call.frame, reducer, terms, dimensions);
    if (!keep)
        result = op_drop_dimensions(&call.frame, result, dimensions);
    struct node *node = call_record(&call, result, reduce_gradient);
    if (node) {
        node->reduction.reducer = reducer;
        node->reduction.dimensions = dimensions;
        if (reduce_gradient_needs_input(reducer))
            node_save(node, SAVED_FIRST, terms);
    }
    return call_end(&call, result);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these define functions */
#define REDUCTION(name, reducer)                                                                   \
    ag_tensor *ag_##name(ag_tensor *input, ag_dims dimensions, bool keep) {                        \
        return reduce(#name, reducer, input, dimensions, keep);                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

REDUCTION(sum, REDUCE_SUM)
REDUCTION(prod, REDUCE_PRODUCT)
REDUCTION(mean, REDUCE_MEAN)
REDUCTION(var, REDUCE_VARIANCE)
REDUCTION(amax, REDUCE_MAXIMUM)
REDUCTION(amin, REDUCE_MINIMUM)
REDUCTION(any, REDUCE_ANY)
REDUCTION(all, REDUCE_ALL)
REDUCTION(argmax, REDUCE_ARGMAX)
REDUCTION(argmin, REDUCE_ARGMIN)

static const struct view *scan_gradient(struct frame *frame, const struct node *node, int input,
                                        const struct view *gradient) {
    (void)input;
    return op_scan_gradient(frame, node->along.function, gradient, node_saved(node, SAVED_FIRST),
                            node_saved(node, SAVED_RESULT), node->along.dimension);
}

static ag_tensor *scan(const char *name, enum function function, ag_tensor *input, int dimension) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, name, INPUTS(input)))
        return NULL;
    if (function == FUNCTION_logaddexp)
        frame_require_float(frame, &input->view, "input");
    const struct view *terms = dtype_is_float(input->view.dtype)
                                   ? call_wide(&call, input)
                                   : op_cast(frame, &input->view, AG_INT64);
    if (!frame_wrap_dimension(frame, &dimension, terms->layout.rank))
        return call_end(&call, &failed_view);
    const struct view *result = call_unshared(&call, op_scan(frame, function, terms, dimension));
    struct node *node = call_record(&call, result, scan_gradient);
    if (node) {
        node->along.dimension = dimension;
        node->along.function = function;
        if (function != FUNCTION_add) {
            node_save(node, SAVED_FIRST, terms);
            node_save(node, SAVED_RESULT, result);
        }
    }
    return call_end(&call, result);
}

ag_tensor *ag_cumsum(ag_tensor *input, int dimension) {
    return scan("cumsum", FUNCTION_add, input, dimension);
}

ag_tensor *ag_cumprod(ag_tensor *input, int dimension) {
    return scan("cumprod", FUNCTION_mul, input, dimension);
}

ag_tensor *ag_logcumsumexp(ag_tensor *input, int dimension) {
    return scan("logcumsumexp", FUNCTION_logaddexp, input, dimension);
}
