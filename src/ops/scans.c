#include "ops/scans.h"

#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/pointwise.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "stream/primitives.h"

/* Up to here, quadratic work in one kernel costs less than a logarithmic number of kernels. */
enum { MOST_PAIRS = 1 << 18 };

/* Both of these run along the last dimension. */

static const struct view *by_triangle(struct frame *frame, const struct view *input) {
    int rank = input->layout.rank;
    struct view *square = frame_alias(frame, input);
    layout_insert_dimension(&square->layout, rank - 1, input->layout.sizes[rank - 1], 0);
    const struct view *terms = op_triangle(frame, square, 0, false, INTEGER(0));
    return op_drop_dimensions(frame, op_reduce_wide(frame, REDUCE_SUM, terms, 1u << rank),
                              1u << rank);
}

/* Hillis and Steele's scan. Each total is a balanced tree of sums, so it is accurate. */
static const struct view *by_doubling(struct frame *frame, const struct view *totals) {
    int last = totals->layout.rank - 1;
    int64_t length = totals->layout.sizes[last];
    totals = op_widen(frame, totals);
    for (int64_t reach = 1; reach < length && !frame_failed(frame); reach *= 2) {
        struct slice done = {last, 0, reach, 1}, rest = {last, reach, length, 1};
        const struct view *next =
            op_empty(frame, view_stream(totals), totals->dtype, &totals->layout);
        op_copy_into(frame, op_slice(frame, next, done), op_slice(frame, totals, done));
        OP_INTO(frame, op_slice(frame, next, rest), add,
                op_slice(frame, totals, (struct slice){last, 0, length - reach, 1}),
                op_slice(frame, totals, rest));
        totals = next;
    }
    return totals;
}

const struct view *op_cumulative_sum(struct frame *frame, const struct view *input, int dimension) {
    int rank = input->layout.rank;
    if (!frame_wrap_dimension(frame, &dimension, rank))
        return &failed_view;
    if (rank == 0 || view_count(input) == 0 || input->layout.sizes[dimension] == 1)
        return op_contiguous(frame, input);
    bool small =
        rank < MAX_RANK && view_count(input) <= MOST_PAIRS / input->layout.sizes[dimension];
    const struct view *rows = op_transpose(frame, input, dimension, -1);
    const struct view *totals = small ? by_triangle(frame, rows) : by_doubling(frame, rows);
    return op_contiguous(frame,
                         op_cast(frame, op_transpose(frame, totals, dimension, -1), input->dtype));
}
