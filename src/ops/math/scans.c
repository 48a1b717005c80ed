#include "ops/math/scans.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/masks.h"
#include "ops/indexing/reordering.h"
#include "stream/primitives.h"
#include "stream/storage.h"

#include <math.h>

static bool is_reducible(enum function function) {
    return function == FUNCTION_add || function == FUNCTION_mul || function == FUNCTION_maximum ||
           function == FUNCTION_minimum;
}

static const struct view *by_triangle(struct frame *frame, enum function function,
                                      const struct view *input, int dimension) {
    int rank = input->layout.rank;
    struct view *square = frame_alias(frame, op_transpose(frame, input, dimension, -1));
    layout_insert_dimension(&square->layout, rank - 1, input->layout.sizes[dimension], 0);
    enum reducer reducer = function == FUNCTION_add       ? REDUCE_SUM
                           : function == FUNCTION_mul     ? REDUCE_PRODUCT
                           : function == FUNCTION_maximum ? REDUCE_MAXIMUM
                                                          : REDUCE_MINIMUM;
    const struct view *neutral = reducer <= REDUCE_PRODUCT ? INTEGER(reducer == REDUCE_PRODUCT)
                                                           : op_narrow(frame, square, rank, 0, 1);
    const struct view *totals =
        op_reduce_wide(frame, reducer, op_triangular(frame, square, 0, false, neutral), 1u << rank);
    return op_transpose(frame, op_drop_dimensions(frame, totals, 1u << rank), dimension, -1);
}

static const struct view *alternate(struct frame *frame, const struct view *input, int dimension,
                                    int64_t start, int64_t count) {
    return op_slice(frame, input, (struct slice){dimension, start, start + 2 * count, 2});
}

/* Brent and Kung's scan. The work is linear, and each total is a shallow tree, so it is accurate.
 * NOLINTNEXTLINE(misc-no-recursion): each level halves the length */
static const struct view *scanned(struct frame *frame, enum function function,
                                  const struct view *input, int dimension) {
    if (frame_failed(frame) || input->layout.sizes[dimension] == 1)
        return input;
    int64_t length = input->layout.sizes[dimension], pairs = length / 2, rest = (length - 1) / 2;
    if (is_reducible(function) && input->layout.rank < MAX_RANK &&
        view_count(input) <= view_profile(input)->scan_pairs / length)
        return by_triangle(frame, function, input, dimension);

    struct frame_mark start = frame_mark(frame);
    ag_dtype wide = wide_dtype(input->dtype);
    const struct view *halves[] = {alternate(frame, input, dimension, 0, pairs),
                                   alternate(frame, input, dimension, 1, pairs)};
    const struct view *odd =
        scanned(frame, function, op_pointwise_as(frame, wide, function, halves), dimension);
    const struct view *even[] = {op_narrow(frame, odd, dimension, 0, rest),
                                 alternate(frame, input, dimension, 2, rest)};
    const struct view *totals = op_empty(frame, view_stream(input), wide, &input->layout);
    op_copy_into(frame, op_narrow(frame, totals, dimension, 0, 1),
                 op_narrow(frame, input, dimension, 0, 1));
    op_copy_into(frame, alternate(frame, totals, dimension, 1, pairs), odd);
    op_pointwise_into(frame, alternate(frame, totals, dimension, 2, rest), function, even);
    return frame_keep_only(frame, start, totals);
}

const struct view *op_scan(struct frame *frame, enum function function, const struct view *input,
                           int dimension) {
    if (!frame_wrap_dimension(frame, &dimension, input->layout.rank))
        return &failed_view;
    /* Partial products overflow where running ones need not, and a large logarithm would lose the
     * digits of its small terms at every level. */
    bool multiplies = function == FUNCTION_mul && dtype_is_float(input->dtype);
    bool widens = (multiplies || function == FUNCTION_logaddexp) && input->dtype == AG_FLOAT32;
    const struct view *totals =
        widens ? op_cast(frame, input, widest_float(view_stream(input))) : input;
    totals = view_count(input) > 1 ? scanned(frame, function, totals, dimension) : totals;
    if (multiplies && view_count(input) > 1) { /* even then, nothing finite undoes a zero */
        const struct view *states = OP(frame, where, OP(frame, not_finite, input), INTEGER(2),
                                       OP(frame, logical_not, input));
        const struct view *is_zero =
            OP(frame, eq,
               scanned(frame, FUNCTION_maximum, op_cast(frame, states, AG_INT32), dimension),
               INTEGER(1));
        totals = OP(frame, where, OP(frame, logical_and, is_zero, OP(frame, isnan, totals)),
                    REAL(0), totals);
    }
    return op_contiguous(frame, op_cast(frame, totals, input->dtype));
}

static const struct view *reverse_scan(struct frame *frame, enum function function,
                                       const struct view *input, int dimension) {
    dimension_set along = 1u << dimension;
    return op_flip(frame, op_scan(frame, function, op_flip(frame, input, along), dimension), along);
}

/* Before a line's first zero, the product of the other factors is found by dividing. At that zero
 * it is the running product with a 1 in the zero's place, and after it the gradient is 0. */
static const struct view *cumprod_gradient(struct frame *frame, const struct view *gradient,
                                           const struct view *input, const struct view *result,
                                           int dimension) {
    const struct view *is_zero = OP(frame, eq, input, REAL(0));
    const struct view *zeros =
        op_scan(frame, FUNCTION_add, op_cast(frame, is_zero, AG_INT64), dimension);
    const struct view *is_first_zero =
        OP(frame, logical_and, is_zero, OP(frame, eq, zeros, INTEGER(1)));
    const struct view *patched =
        op_scan(frame, FUNCTION_mul, OP(frame, where, is_first_zero, REAL(1), input), dimension);
    const struct view *at_zero =
        reverse_scan(frame, FUNCTION_add, OP(frame, mul, gradient, patched), dimension);
    const struct view *before_zero =
        OP(frame, div,
           reverse_scan(frame, FUNCTION_add, OP(frame, mul, gradient, result), dimension), input);
    return OP(frame, where, OP(frame, eq, zeros, INTEGER(0)), before_zero,
              OP(frame, where, is_first_zero, at_zero, REAL(0)));
}

/* Element i gets the sum over k >= i of gradient[k] * exp(input[i] - result[k]). The sum is taken
 * in logarithms, so this function takes only the positive part of `gradient`. */
static const struct view *logcumsumexp_gradient(struct frame *frame, const struct view *gradient,
                                                const struct view *input, const struct view *result,
                                                int dimension) {
    const struct view *terms = OP(frame, sub, OP(frame, log, OP(frame, relu, gradient)), result);
    return OP(frame, exp,
              OP(frame, add, input, reverse_scan(frame, FUNCTION_logaddexp, terms, dimension)));
}

const struct view *op_scan_gradient(struct frame *frame, enum function function,
                                    const struct view *gradient, const struct view *input,
                                    const struct view *result, int dimension) {
    if (function == FUNCTION_add)
        return reverse_scan(frame, FUNCTION_add, gradient, dimension);
    gradient = op_widen(frame, gradient);
    input = op_widen(frame, input);
    if (function == FUNCTION_mul)
        return cumprod_gradient(frame, gradient, input, result, dimension);
    const struct view *positive = logcumsumexp_gradient(frame, gradient, input, result, dimension);
    return OP(frame, sub, positive,
              logcumsumexp_gradient(frame, OP(frame, neg, gradient), input, result, dimension));
}

const struct view *op_scan_positions(struct frame *frame, const struct view *input,
                                     const struct view *extremes, int dimension) {
    if (!frame_wrap_dimension(frame, &dimension, input->layout.rank))
        return &failed_view;
    const struct view *met = OP(frame, mul, OP(frame, same, input, extremes),
                                op_ramp(frame, &input->layout, 1u << dimension));
    return op_scan(frame, FUNCTION_maximum, met, dimension);
}

/* Hillis and Steele's scan: each round doubles how far back a total reaches. */
const struct view *op_segmented_scan(struct frame *frame, enum function function,
                                     const struct view *input, const struct view *segments) {
    int64_t count = view_count(segments);
    int trailing = input->layout.rank - 1;
    struct frame_mark start = frame_mark(frame);
    for (int64_t reach = 1; reach < count && !frame_failed(frame); reach *= 2) {
        const struct view *back =
            op_sequence(frame, view_stream(input), AG_INT64, count, INTEGER(-reach), INTEGER(1));
        const struct view *earlier = OP(frame, maximum, back, INTEGER(0));
        const struct view *joins =
            OP(frame, logical_and, OP(frame, eq, back, earlier),
               OP(frame, eq, op_gather_unchecked(frame, segments, 0, earlier), segments));
        const struct view *pair[] = {op_rows_unchecked(frame, input, earlier), input};
        input = OP(frame, where, op_with_trailing(frame, joins, trailing),
                   op_pointwise(frame, function, pair), input);
        input = frame_keep_only(frame, start, input);
    }
    return input;
}
