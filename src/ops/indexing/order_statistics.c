#include "ops/indexing/order_statistics.h"

#include "base/arithmetic.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/masks.h"
#include "ops/indexing/reordering.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/segments.h"
#include "ops/indexing/sorting.h"
#include "ops/math/scans.h"
#include "stream/primitives.h"
#include "stream/storage.h"

#include <inttypes.h>
#include <math.h>

/* Wraps the dimension and gives its size, which must not be 0. */
static int64_t length_along(struct frame *frame, const struct view *input, int *dimension) {
    if (!frame_wrap_dimension(frame, dimension, input->layout.rank))
        return 0;
    int64_t length = term_count(&input->layout, 1u << *dimension);
    if (length == 0)
        frame_reject(frame, "dimension %d has no elements", *dimension);
    return length;
}

const struct view *op_topk_positions(struct frame *frame, const struct view *input, int dimension,
                                     int64_t count, bool largest) {
    if (!frame_wrap_dimension(frame, &dimension, input->layout.rank))
        return &failed_view;
    int64_t length = term_count(&input->layout, 1u << dimension);
    if (count < 0 || count > length)
        return frame_reject(frame, "k must be from 0 to %" PRId64 ", not %" PRId64, length, count);
    return count == 1 && largest ? op_reduce(frame, REDUCE_ARGMAX, input, 1u << dimension)
                                 : op_first_in_order(frame, input, dimension, largest, count);
}

const struct view *op_kthvalue_position(struct frame *frame, const struct view *input,
                                        int dimension, int64_t rank) {
    int64_t length = length_along(frame, input, &dimension);
    if (rank < 0 || rank >= length)
        return frame_reject(frame, "there is no rank %" PRId64 " among %" PRId64, rank, length);
    const struct view *order = op_first_in_order(frame, input, dimension, false, rank + 1);
    return length == 1 ? order
                       : op_clone(frame, op_narrow(frame, order, dimension, rank, 1), AG_INT64);
}

const struct view *op_median_position(struct frame *frame, const struct view *input, int dimension,
                                      bool skips_nan) {
    int64_t length = length_along(frame, input, &dimension);
    if (length <= 1 || !dtype_is_float(input->dtype))
        return op_kthvalue_position(frame, input, dimension, (length - 1) / 2);
    const struct view *numbers =
        op_reduce(frame, REDUCE_SUM, OP(frame, eq, input, input), 1u << dimension);
    const struct view *rank = OP(frame, integer_quotient, OP(frame, sub, numbers, INTEGER(1)),
                                 INTEGER(2), INTEGER(false));
    if (!skips_nan)
        rank = OP(frame, where, OP(frame, lt, numbers, INTEGER(length)), numbers, rank);
    return op_gather_unchecked(frame, op_argsort(frame, input, dimension, false), dimension, rank);
}

const struct view *op_median(struct frame *frame, const struct view *input, bool skips_nan) {
    input = op_flatten(frame, input);
    return op_squeeze(
        frame, op_gather(frame, input, 0, op_median_position(frame, input, 0, skips_nan)), 0);
}

/* Whether each element along `dimension` differs from the one before it. */
static const struct view *changes(struct frame *frame, const struct view *input, int dimension,
                                  int64_t length) {
    const struct view *changed =
        op_full(frame, view_stream(input), AG_BOOL, &input->layout, INTEGER(1));
    if (length > 1)
        OP_INTO(frame, op_narrow(frame, changed, dimension, 1, length - 1), ne,
                op_narrow(frame, input, dimension, 1, length - 1),
                op_narrow(frame, input, dimension, 0, length - 1));
    return changed;
}

const struct view *op_mode_position(struct frame *frame, const struct view *input, int dimension) {
    int64_t length = length_along(frame, input, &dimension);
    const struct view *order = op_argsort(frame, input, dimension, false);
    const struct view *starts =
        changes(frame, op_gather_unchecked(frame, input, dimension, order), dimension, length);
    if (frame_failed(frame))
        return &failed_view;
    const struct view *places = op_ramp(frame, &input->layout, 1u << dimension);
    const struct view *repeats =
        OP(frame, sub, places,
           op_scan(frame, FUNCTION_maximum, OP(frame, mul, starts, places), dimension));
    return op_gather_unchecked(frame, order, dimension,
                               op_reduce(frame, REDUCE_ARGMAX, repeats, 1u << dimension));
}

/* A stable sort for each column, from the last to the first. */
static const struct view *lexical_order(struct frame *frame, const struct view *rows,
                                        int64_t columns) {
    struct frame_mark start = frame_mark(frame);
    const struct view *order = op_argsort(frame, op_select(frame, rows, 1, columns - 1), 0, false);
    for (int64_t column = columns - 2; column >= 0 && !frame_failed(frame); column--) {
        const struct view *keys =
            op_gather_unchecked(frame, op_select(frame, rows, 1, column), 0, order);
        order = op_gather_unchecked(frame, order, 0, op_argsort(frame, keys, 0, false));
        order = frame_keep_only(frame, start, order);
    }
    return order;
}

struct unique op_unique(struct frame *frame, const struct view *input, int dimension, bool sorted,
                        const bool wanted[2]) {
    struct unique distinct = {&failed_view, &failed_view, &failed_view};
    int rank = input->layout.rank;
    if (!frame_wrap_dimension(frame, &dimension, rank) || rank == 0 ||
        term_count(&input->layout, ~(1u << dimension)) == 0) {
        frame_reject(frame, "a tensor of shape %s has no slices to compare",
                     shape_text(&input->layout).text);
        return distinct;
    }
    int64_t length = input->layout.sizes[dimension];
    const struct view *rows =
        op_merge_dimensions(frame, op_move_dimension(frame, input, dimension, 0), 1, rank - 1);
    const struct view *order =
        sorted ? lexical_order(frame, rows, term_count(&input->layout, ~(1u << dimension)))
               : op_count_to(frame, input, AG_INT64, length);
    const struct view *starts = op_flatten(
        frame,
        op_reduce(frame, REDUCE_ANY,
                  changes(frame, op_rows_unchecked(frame, rows, order), 0, length), 1u << 1));
    const struct view *firsts = op_true_positions(frame, starts, ALL_THAT_ARE_TRUE, 0);
    distinct.values =
        op_index_select(frame, input, dimension, op_gather_unchecked(frame, order, 0, firsts));

    distinct.inverse = op_empty(frame, view_stream(input), AG_INT64, SIZES(wanted[0] ? length : 0));
    if (wanted[0]) {
        const struct view *started =
            op_scan(frame, FUNCTION_add, op_cast(frame, starts, AG_INT64), 0);
        op_place(frame, distinct.inverse, 0, order, OP(frame, sub, started, INTEGER(1)));
    }
    int64_t count = wanted[1] ? view_count(firsts) : 0;
    distinct.counts = OP(frame, sub, INTEGER(length), op_narrow(frame, firsts, 0, 0, count));
    if (count > 1)
        OP_INTO(frame, op_narrow(frame, distinct.counts, 0, 0, count - 1), sub,
                op_narrow(frame, firsts, 0, 1, count - 1),
                op_narrow(frame, firsts, 0, 0, count - 1));
    return distinct;
}

const struct view *op_isin(struct frame *frame, const struct view *elements,
                           const struct view *candidates) {
    int64_t count = view_count(candidates);
    if (candidates->layout.rank == 0)
        return OP(frame, eq, elements, candidates);
    int rank = elements->layout.rank;
    candidates = op_flatten(frame, candidates);
    if (rank == 0 ||
        count <= view_profile(candidates)->isin_pairs / larger(view_count(elements), 1)) {
        const struct view *matches =
            OP(frame, eq, rank ? op_unsqueeze(frame, elements, rank) : elements, candidates);
        return op_reduce_away(frame, REDUCE_ANY, matches, 1u << rank);
    }
    ag_dtype dtype = dtype_promote(elements->dtype, candidates->dtype);
    const struct view *sought = op_cast(frame, op_flatten(frame, elements), dtype);
    candidates = op_cast(frame, candidates, dtype);
    const struct view *sorted =
        op_gather_unchecked(frame, candidates, 0, op_argsort(frame, candidates, 0, false));
    sorted = op_scan(frame, FUNCTION_fmax, sorted, 0); /* so that no NaN misleads the search */
    const struct view *places =
        OP(frame, minimum, op_search_sorted(frame, sorted, sought, false), INTEGER(count - 1));
    return op_view(frame, OP(frame, eq, op_gather_unchecked(frame, sorted, 0, places), sought),
                   &elements->layout);
}

/* `places` is an int64 vector. Those outside the bins do not count. */
static const struct view *counts_in(struct frame *frame, const struct view *places, int64_t bins) {
    if (view_count(places) <= view_profile(places)->histogram_pairs / larger(bins, 1)) {
        const struct view *each =
            op_unsqueeze(frame, op_count_to(frame, places, AG_INT64, bins), 1);
        return op_reduce_away(frame, REDUCE_SUM, OP(frame, eq, each, places), 1u << 1);
    }
    const struct view *before =
        op_segments_by_row(frame, OP(frame, index_within, places, INTEGER(bins)), bins).bounds;
    return OP(frame, sub, op_narrow(frame, before, 0, 1, bins),
              op_narrow(frame, before, 0, 0, bins));
}

const struct view *op_bincount(struct frame *frame, const struct view *values,
                               const struct view *weights, int64_t fewest) {
    if (values->layout.rank != 1 || dtypes[values->dtype].category != CATEGORY_INTEGER ||
        fewest < 0 || (weights && !layout_same_shape(&values->layout, &weights->layout)))
        return frame_reject(frame, "it takes a vector of integers, and as many weights");
    int64_t range[2] = {0, -1};
    values = op_cast(frame, values, AG_INT64);
    if (view_count(values) > 0) {
        const struct view *ends[] = {op_reduce(frame, REDUCE_MINIMUM, values, 1),
                                     op_reduce(frame, REDUCE_MAXIMUM, values, 1)};
        op_to_host(frame, range, op_concatenate(frame, ends, 2, 0));
    }
    if (frame_failed(frame) || range[0] < 0 || larger(range[1], fewest) >= INT32_MAX)
        return frame_reject(frame, "the values must be from 0 to 2^31 - 2");
    int64_t bins = larger(range[1] + 1, fewest);
    if (!weights)
        return counts_in(frame, values, bins);
    const struct view *sums = op_zeros(frame, values, weights->dtype, SIZES(bins));
    op_scatter_checked(frame, FUNCTION_add, sums, 0, values, weights);
    return sums;
}

const struct view *op_histogram(struct frame *frame, const struct view *values, int64_t bins,
                                double low, double high) {
    if (!frame_require_float(frame, values, "input") || bins < 1 || bins >= INT32_MAX ||
        !(low <= high) || !isfinite(high - low))
        return frame_reject(frame, "there must be a bin, and a finite range");
    ag_dtype dtype = values->dtype;
    values = op_widen(frame, op_flatten(frame, values));
    const struct view *first =
                          op_full(frame, view_stream(values), values->dtype, SIZES(1), REAL(low)),
                      *last = REAL(high);
    if (low == high && view_count(values) > 0) {
        first = op_reduce(frame, REDUCE_MINIMUM, values, 1);
        last = op_reduce(frame, REDUCE_MAXIMUM, values, 1);
        const struct view *is_point = OP(frame, eq, first, last);
        first = OP(frame, sub_scaled, first, is_point, REAL(1));
        last = OP(frame, add, last, is_point);
        op_require(frame, last, OP(frame, lt, OP(frame, sub, last, first), REAL(INFINITY)),
                   "the range of the values is not finite");
    }
    const struct view *place =
        OP(frame, div, OP(frame, mul, OP(frame, sub, values, first), INTEGER(bins)),
           OP(frame, sub, last, first));
    const struct view *inside =
        OP(frame, logical_and, OP(frame, ge, values, first), OP(frame, le, values, last));
    /* Where 1 is too small to widen a range of one point, that point is in the middle. */
    place = OP(frame, where, OP(frame, eq, first, last), INTEGER(bins / 2), place);
    place = op_cast(frame, OP(frame, where, inside, place, REAL(-1)), AG_INT64);
    return op_cast(frame, counts_in(frame, OP(frame, minimum, place, INTEGER(bins - 1)), bins),
                   dtype);
}

/* The lowest integer of each bin. The range is unsigned, and no product here overflows. */
static const struct view *integer_edges(struct frame *frame, const struct view *first,
                                        const struct view *last, int64_t bins) {
    const struct view *range = OP(frame, sub, last, first), *count = INTEGER(bins);
    const struct view *numbers = op_count_to(frame, first, AG_INT64, bins);
    const struct view *rest = OP(frame, add_scaled, INTEGER(bins - 1), numbers,
                                 OP(frame, unsigned_remainder, range, count));
    return OP(frame, add,
              OP(frame, add_scaled, first, numbers, OP(frame, unsigned_quotient, range, count)),
              OP(frame, unsigned_quotient, rest, count));
}

const struct view *op_integer_histogram(struct frame *frame, const struct view *values,
                                        int64_t bins, int64_t low, int64_t high) {
    if (dtypes[values->dtype].category != CATEGORY_INTEGER || bins < 1 || bins >= INT32_MAX ||
        low > high)
        return frame_reject(frame, "it takes integers, a bin or more, and a range that ascends");
    ag_dtype dtype = values->dtype;
    values = op_cast(frame, op_flatten(frame, values), AG_INT64);
    bool finds_range = low == high && view_count(values) > 0;
    const struct view *first =
        finds_range ? op_reduce(frame, REDUCE_MINIMUM, values, 1)
                    : op_full(frame, view_stream(values), AG_INT64, SIZES(1), INTEGER(low));
    const struct view *last =
        finds_range ? op_reduce(frame, REDUCE_MAXIMUM, values, 1) : INTEGER(high);
    const struct view *place = OP(
        frame, sub, op_search_sorted(frame, integer_edges(frame, first, last, bins), values, true),
        INTEGER(1));
    place = OP(frame, where, OP(frame, eq, first, last), INTEGER(bins / 2), place);
    place = OP(frame, where, OP(frame, le, values, last), place, INTEGER(-1));
    return op_cast(frame, counts_in(frame, place, bins), dtype);
}
