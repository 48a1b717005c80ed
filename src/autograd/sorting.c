/* Sorting, order statistics and running extremes: operators that give values with their positions.
 */
#include "ops/indexing/sorting.h"
#include "autograd/indexing.h"
#include "ops/core/creation.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/order_statistics.h"
#include "ops/math/scans.h"

#include <inttypes.h>

static const ag_values_and_indices nothing = {NULL, NULL};

/* Begins a call, and wraps `dimension`. If this is false the call is over. */
static bool begin_along(struct call *call, const char *name, ag_tensor *input, int *dimension) {
    if (!call_begin(call, name, INPUTS(input)))
        return false;
    if (input->view.layout.rank == 0)
        frame_reject(&call->frame, "the input must have a dimension");
    if (frame_wrap_dimension(&call->frame, dimension, input->view.layout.rank))
        return true;
    call_end_without_result(call);
    return false;
}

/* Ends a call with the input's elements at `positions`, and with those positions. */
static ag_values_and_indices end_at(struct call *call, int dimension, const struct view *positions,
                                    bool keep) {
    struct frame *frame = &call->frame;
    positions = op_contiguous(frame, op_cast(frame, positions, AG_INT64));
    const struct view *values =
        op_gather_unchecked(frame, &call->inputs.tensors[0]->view, dimension, positions);
    values = keep ? values : op_squeeze(frame, values, dimension);
    record_gather(call, values, dimension, positions);
    positions = keep ? positions : op_squeeze(frame, positions, dimension);

    ag_tensor *indices = frame_failed(frame) ? NULL : tensor_create(positions);
    if (!indices && !frame_failed(frame))
        frame_check(frame, FAIL_HOST_MEMORY(), NULL);
    ag_values_and_indices result = {call_end(call, values), indices};
    if (!result.values) {
        ag_release(indices);
        return nothing;
    }
    scope_adopt(indices);
    return result;
}

ag_tensor *ag_argsort(ag_tensor *input, int dimension, bool descending) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "argsort", INPUTS(input)))
        return NULL;
    return call_end(
        &call, op_cast(frame, op_argsort(frame, &input->view, dimension, descending), AG_INT64));
}

ag_values_and_indices ag_sort(ag_tensor *input, int dimension, bool descending) {
    struct call call;
    if (!begin_along(&call, "sort", input, &dimension))
        return nothing;
    return end_at(&call, dimension, op_argsort(&call.frame, &input->view, dimension, descending),
                  true);
}

ag_values_and_indices ag_topk(ag_tensor *input, int64_t k, int dimension, bool largest) {
    struct call call;
    if (!begin_along(&call, "topk", input, &dimension))
        return nothing;
    return end_at(&call, dimension,
                  op_topk_positions(&call.frame, &input->view, dimension, k, largest), true);
}

ag_values_and_indices ag_kthvalue(ag_tensor *input, int64_t k, int dimension, bool keep) {
    struct call call;
    if (!begin_along(&call, "kthvalue", input, &dimension))
        return nothing;
    int64_t length = input->view.layout.sizes[dimension];
    const struct view *position =
        k < 1 || k > length
            ? frame_reject(&call.frame, "k must be from 1 to %" PRId64 ", not %" PRId64, length, k)
            : op_kthvalue_position(&call.frame, &input->view, dimension, k - 1);
    return end_at(&call, dimension, position, keep);
}

ag_values_and_indices ag_median(ag_tensor *input, int dimension, bool keep) {
    struct call call;
    if (!begin_along(&call, "median", input, &dimension))
        return nothing;
    return end_at(&call, dimension, op_median_position(&call.frame, &input->view, dimension, false),
                  keep);
}

static ag_values_and_indices running_extreme(const char *name, enum function function,
                                             ag_tensor *input, int dimension) {
    struct call call;
    if (!begin_along(&call, name, input, &dimension))
        return nothing;
    const struct view *extremes = op_scan(&call.frame, function, &input->view, dimension);
    return end_at(&call, dimension,
                  op_scan_positions(&call.frame, &input->view, extremes, dimension), true);
}

ag_values_and_indices ag_cummax(ag_tensor *input, int dimension) {
    return running_extreme("cummax", FUNCTION_maximum, input, dimension);
}

ag_values_and_indices ag_cummin(ag_tensor *input, int dimension) {
    return running_extreme("cummin", FUNCTION_minimum, input, dimension);
}
