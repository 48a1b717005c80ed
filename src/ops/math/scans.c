#include "ops/math/scans.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/routines.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/reordering.h"
#include "stream/storage.h"

#include <math.h>

/* A team takes a block of one line. Where lines are short, or lie side by side in memory, each
 * thread takes its own. */
static struct routine routine_for_lines(enum function function, const struct view *lines,
                                        ag_dtype dtype) {
    enum { FEW_TERMS = 4, MANY_BYTES = 64, SHORT_LINE = 16, MANY_LINES = 8 };
    const int64_t *sizes = lines->layout.sizes;
    int team = sizes[1] <= SHORT_LINE || sizes[2] >= MANY_LINES ? 1
               : sizes[1] <= (int64_t)SMALL_TEAM * FEW_TERMS    ? SMALL_TEAM
                                                                : LARGE_TEAM;
    int size = functions[function].special             ? FEW_TERMS
               : team == 1                             ? SHORT_LINE
               : sizes[1] <= (int64_t)team * FEW_TERMS ? FEW_TERMS
                                                       : MANY_BYTES / dtypes[dtype].size;
    return (struct routine){PRIMITIVE_SCAN,
                            function,
                            .tasks =
                                sizes[0] * sizes[2] * divide_up(sizes[1], (int64_t)team * size),
                            .rounds = (int64_t)8 * size,
                            .team = team,
                            .size = size,
                            .inputs = {lines}};
}

/* Scans [outer, length, inner]. The blocks' totals are scanned first, so no block waits for
 * another. NOLINTNEXTLINE(misc-no-recursion): each level divides the length */
static const struct view *scanned_lines(struct frame *frame, enum function function,
                                        const struct view *lines, ag_dtype dtype) {
    if (frame_failed(frame))
        return &failed_view;
    const int64_t *sizes = lines->layout.sizes;
    struct routine routine = routine_for_lines(function, lines, dtype);
    int64_t blocks = routine.tasks / (sizes[0] * sizes[2]);
    if (blocks > 1) {
        routine.features = ROUTINE_TOTALS_ONLY;
        routine.outputs[0] =
            op_empty(frame, view_stream(lines), dtype, SIZES(sizes[0], blocks, sizes[2]));
        queue_routine(frame, &routine);
        routine.features = ROUTINE_CARRIES;
        routine.inputs[1] = scanned_lines(frame, function, routine.outputs[0], dtype);
    }
    routine.outputs[0] = op_empty(frame, view_stream(lines), dtype, &lines->layout);
    queue_routine(frame, &routine);
    return routine.outputs[0];
}

static const struct view *scanned_as(struct frame *frame, enum function function,
                                     const struct view *input, int dimension, ag_dtype dtype) {
    if (frame_failed(frame) || view_count(input) <= 1 || input->layout.sizes[dimension] == 1)
        return op_cast(frame, input, dtype);
    int64_t length = input->layout.sizes[dimension];
    int64_t outer = term_count(&input->layout, (1u << dimension) - 1);
    const struct view *lines = op_reshape(frame, as_routines_read(frame, input),
                                          SIZES(outer, length, view_count(input) / outer / length));
    return op_view(frame, scanned_lines(frame, function, lines, dtype), &input->layout);
}

static const struct view *scanned(struct frame *frame, enum function function,
                                  const struct view *input, int dimension) {
    return scanned_as(frame, function, input, dimension, type_dtype(dtypes[input->dtype].type));
}

const struct view *op_running_count(struct frame *frame, const struct view *mask) {
    return scanned_as(frame, FUNCTION_add, mask, 0,
                      view_count(mask) <= INT32_MAX ? AG_INT32 : AG_INT64);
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
