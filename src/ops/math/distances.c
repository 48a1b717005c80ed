#include "ops/math/distances.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/masks.h"
#include "stream/storage.h"

#include <math.h>

/* The differences between all pairs of rows. Fusion gives them no memory, as long as nothing in the
 * kernel is transposed. */
static const struct view *differences(struct frame *frame, const struct view *first,
                                      const struct view *second) {
    if (!frame_require_float(frame, first, "input") || first->dtype != second->dtype ||
        smaller(first->layout.rank, second->layout.rank) < 2 ||
        first->layout.sizes[first->layout.rank - 1] !=
            second->layout.sizes[second->layout.rank - 1])
        return frame_reject(frame, "the rows must be of one width and dtype");
    first = op_unsqueeze(frame, op_contiguous(frame, first), -2);
    second = op_unsqueeze(frame, op_contiguous(frame, second), -3);
    struct layout pairs = first->layout;
    if (!broadcast_shape(frame, &pairs, &second->layout))
        return &failed_view;
    int64_t width = pairs.sizes[--pairs.rank];
    frame_expect_terms(frame, layout_count(&pairs), width);
    return OP_AS(frame, wide_dtype(first->dtype), sub, first, second);
}

const struct view *op_cdist(struct frame *frame, const struct view *first,
                            const struct view *second, double order) {
    struct frame_mark start = frame_mark(frame);
    const struct view *gaps = differences(frame, first, second);
    if (frame_failed(frame) || !(order >= 0))
        return frame_reject(frame, "the order must not be negative");
    const struct view *norms =
        op_norm(frame, gaps, view_count(gaps) ? order : 1, 1u << (gaps->layout.rank - 1));
    return frame_keep_only(frame, start,
                           op_cast(frame, op_squeeze(frame, norms, -1), first->dtype));
}

const struct view *op_cdist_gradient(struct frame *frame, const struct view *gradient,
                                     const struct view *first, const struct view *second,
                                     double order, const struct view *distances) {
    const struct view *gaps = differences(frame, first, second);
    if (frame_failed(frame))
        return &failed_view;
    gradient = op_contiguous(frame, gradient);
    distances = op_contiguous(frame, distances);
    const struct view *shares =
        OP(frame, div, OP(frame, abs, gaps), op_unsqueeze(frame, distances, -1));
    const struct view *derivatives = order == 0     ? REAL(0)
                                     : isinf(order) ? OP(frame, eq, shares, REAL(1))
                                                    : OP(frame, pow, shares, REAL(order - 1));
    const struct view *terms = OP(frame, slope_gradient, derivatives, OP(frame, sign, gaps));
    dimension_set others = 1u << (gaps->layout.rank - 2);
    const struct view *sums = op_reduce(
        frame, REDUCE_SUM, OP(frame, mul, terms, op_unsqueeze(frame, gradient, -1)), others);
    return op_cast(frame, op_squeeze(frame, sums, -2), first->dtype);
}

static const struct view *later_pairs(struct frame *frame, const struct view *rows) {
    if (rows->layout.rank != 2)
        return frame_reject(frame, "the input must be a matrix");
    int64_t count = rows->layout.sizes[0];
    return OP(frame, lt, op_arange(frame, view_stream(rows), AG_INT64, SIZES(count, 1)),
              op_ramp(frame, SIZES(count), 1));
}

const struct view *op_pdist(struct frame *frame, const struct view *rows, double order) {
    return op_masked_select(frame, op_cdist(frame, rows, rows, order), later_pairs(frame, rows));
}

const struct view *op_pdist_gradient(struct frame *frame, const struct view *gradient,
                                     const struct view *rows, double order) {
    const struct view *mask = later_pairs(frame, rows);
    const struct view *upper =
        op_masked_scatter(frame, op_zeros(frame, rows, rows->dtype, &mask->layout), mask, gradient);
    return op_cdist_gradient(frame, OP(frame, add, upper, op_transpose(frame, upper, 0, 1)), rows,
                             rows, order, op_cdist(frame, rows, rows, order));
}

const struct view *op_renorm(struct frame *frame, const struct view *input, int dimension,
                             double order, double limit) {
    if (!frame_wrap_dimension(frame, &dimension, input->layout.rank) || input->layout.rank < 2 ||
        !(order > 0 && limit >= 0))
        return frame_reject(
            frame, "it takes a matrix or more, a positive order and a limit that is not negative");
    const struct view *norms = op_norm(frame, op_widen(frame, input), order, ~(1u << dimension));
    const struct view *shrunk = OP(frame, div, REAL(limit), OP(frame, add, norms, REAL(1e-7)));
    return OP_AS(frame, input->dtype, mul, input,
                 OP(frame, where, OP(frame, gt, norms, REAL(limit)), shrunk, REAL(1)));
}

void op_embedding_renorm(struct frame *frame, const struct view *table, const struct view *index,
                         double order, double limit) {
    const struct view *indices[MAX_RANK] = {op_flatten(frame, index)};
    const struct view *rows = op_renorm(frame, op_index(frame, table, indices), 0, order, limit);
    op_index_put(frame, FUNCTION_copy, table, indices, rows);
}

const struct view *op_weight_norm(struct frame *frame, const struct view *directions,
                                  const struct view *lengths, int dimension,
                                  const struct view **norms) {
    frame_wrap_dimension(frame, &dimension, directions->layout.rank);
    *norms = frame_failed(frame)
                 ? &failed_view
                 : op_norm(frame, op_widen(frame, directions), 2, ~(1u << dimension));
    return OP_AS(frame, directions->dtype, mul, directions,
                 OP(frame, div, op_reshape(frame, lengths, &(*norms)->layout), *norms));
}

void op_weight_norm_gradients(struct frame *frame, const struct view *gradient,
                              const struct view *directions, const struct view *lengths,
                              const struct view *norms, const struct view *results[2]) {
    const struct view *units = OP(frame, div, directions, norms);
    const struct view *along =
        op_sum_to_shape(frame, OP(frame, mul, gradient, units), &norms->layout);
    const struct view *scales = OP(frame, div, op_reshape(frame, lengths, &norms->layout), norms);
    results[0] =
        OP_AS(frame, directions->dtype, mul, OP(frame, sub_scaled, gradient, units, along), scales);
    results[1] = op_cast(frame, op_reshape(frame, along, &lengths->layout), lengths->dtype);
}
