#include "ops/indexing/scatter.h"

#include "base/arithmetic.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/segments.h"
#include "ops/indexing/sorting.h"
#include "ops/math/scans.h"
#include "stream/primitives.h"

void op_place(struct frame *frame, const struct view *target, int dimension,
              const struct view *index, const struct view *values) {
    if (values->storage == target->storage && !frame_failed(frame))
        values = op_clone(frame, values, values->dtype);
    if (!frame_failed(frame))
        frame_check(frame, primitive_scatter(frame->name, target, dimension, index, values), NULL);
}

/* A scatter as whole slices that go to rows, so that only one index for each slice is sorted. The
 * columns are the dimensions along which the index repeats. */
struct slices {
    const struct view *target, *index; /* with the indexed dimension first, and the columns last */
    int leading;                       /* dimensions before the columns */
    const struct view *terms;          /* [slices, columns...] */
};

static struct slices slices_of(struct frame *frame, const struct view *target, int dimension,
                               const struct view *index, const struct view *values) {
    int order[MAX_RANK] = {dimension}, placed = 1, leading = 1;
    struct view *reached = frame_alias(frame, target);
    for (int repeating = 0; repeating < 2; repeating++) {
        leading = placed;
        for (int d = 0; d < index->layout.rank; d++) {
            if (d != dimension && (index->layout.strides[d] == 0) == repeating) {
                order[placed++] = d;
                reached->layout.sizes[d] = index->layout.sizes[d];
            }
        }
    }
    struct view *firsts = frame_alias(frame, op_permute(frame, index, order));
    firsts->layout.rank = leading;
    if (values->kind == VIEW_NUMBER)
        values = op_full(frame, view_stream(target), target->dtype, &(struct layout){0}, values);
    values = op_permute(frame, op_expand(frame, values, &index->layout), order);
    return (struct slices){op_permute(frame, reached, order), firsts, leading,
                           op_merge_dimensions(frame, values, 0, leading)};
}

/* For each slice: where it would start if the target had these strides, or -1. */
static const struct view *rows_of(struct frame *frame, const struct slices *slices,
                                  const int64_t *strides) {
    if (slices->leading == 1 && strides[0] == 1)
        return slices->index;
    struct view *rest = frame_alias(frame, op_ramp(frame, &slices->index->layout, 0));
    for (int d = 1; d < slices->leading; d++)
        rest->layout.strides[d] = strides[d];
    const struct view *rows = OP(frame, add_scaled, rest, slices->index, INTEGER(strides[0]));
    return op_flatten(
        frame, OP(frame, where, OP(frame, lt, slices->index, INTEGER(0)), INTEGER(-1), rows));
}

/* Combines the terms by the row that each goes to, into [count, columns] of their wide_dtype. */
static const struct view *totals_by_row(struct frame *frame, enum function combine,
                                        const struct view *terms, const struct view *rows,
                                        int64_t count, int64_t columns) {
    return op_combine_by_row(
        frame, combine, op_reshape(frame, terms, SIZES(view_count(rows), columns)), rows, count);
}

/* totals_by_row visits all of the target, which is slow if that is much larger than the terms. */
static bool suits_totals_by_row(enum function combine, const struct view *terms, int64_t slices,
                                int64_t count) {
    enum { FEW_SLICES = 256 };
    return combine != FUNCTION_copy && dtype_is_float(terms->dtype) && count < INT32_MAX &&
           count <= view_profile(terms)->scatter_rows_per_slice * larger(slices, FEW_SLICES);
}

static bool try_totals_by_row(struct frame *frame, enum function combine,
                              const struct slices *slices) {
    struct view *target = frame_alias(frame, slices->target);
    for (int d = 1; d < slices->leading; d++) /* indexing by arrays leaves such dimensions */
        if (target->layout.strides[d] == 0)
            target->layout.sizes[d] = 1;
    struct layout dense = target->layout;
    dense.rank = slices->leading;
    layout_make_contiguous(&dense);
    for (int d = 1; d < slices->leading; d++)
        dense.strides[d] *= dense.sizes[d] > 1;
    int64_t count = layout_count(&dense);
    if (!suits_totals_by_row(combine, slices->terms, view_count(slices->index), count) ||
        layout_may_overlap_itself(&target->layout))
        return false;
    const struct view *totals =
        totals_by_row(frame, combine, slices->terms, rows_of(frame, slices, dense.strides), count,
                      view_count(target) / count);
    totals = op_view(frame, totals, &target->layout);
    if (combine == FUNCTION_add) /* subtracting 0, unlike adding it, leaves -0 as it is */
        OP_INTO(frame, target, sub, target, OP(frame, sub, REAL(0), totals));
    else
        op_pointwise_into(frame, target, combine, (const struct view *[]){target, totals});
    return true;
}

/* Takes the terms in `order`. The last of each run of equal `rows` gets the run's total. Integers
 * add exactly, so theirs are differences of one running sum. */
static const struct view *totals_of_runs(struct frame *frame, enum function combine,
                                         const struct view *terms, const struct view *order,
                                         const struct view *rows) {
    bool is_float = dtype_is_float(terms->dtype);
    if (!is_float && (combine != FUNCTION_add || terms->dtype == AG_BOOL))
        return op_segmented_scan(frame, combine, op_rows_unchecked(frame, terms, order), rows);
    const struct view *starts = op_search_sorted(frame, rows, rows, false);
    if (!is_float) {
        const struct view *sums =
            op_scan(frame, FUNCTION_add, op_rows_unchecked(frame, terms, order), 0);
        return OP(frame, sub, sums,
                  op_rows_unchecked(frame, sums, OP(frame, sub, starts, INTEGER(1))));
    }
    int64_t count = view_count(rows);
    const struct view *bounds =
        op_full(frame, view_stream(rows), AG_INT64, SIZES(count + 1), INTEGER(count));
    op_copy_into(frame, op_narrow(frame, bounds, 0, 0, count), starts);
    const struct view *matrix =
        op_reshape(frame, terms, SIZES(count, view_count(terms) / larger(count, 1)));
    return op_view(
        frame, op_combine_segments(frame, combine, matrix, (struct segments){order, bounds, NULL}),
        &terms->layout);
}

/* Sorts the slices by row, and stores the total of each row's run of them. */
static void combine_runs(struct frame *frame, enum function combine, const struct slices *slices) {
    struct view *table = frame_alias(frame, slices->target);
    const struct view *rows = rows_of(frame, slices, table->layout.strides);
    table->layout.rank = slices->leading;
    int64_t extent = layout_span(&table->layout), count = view_count(rows);
    table->layout.rank = slices->target->layout.rank;
    for (int d = 0; d < slices->leading; d++)
        layout_remove_dimension(&table->layout, 0);
    layout_insert_dimension(&table->layout, 0, extent, 1);

    const struct view *order =
        op_argsort(frame, extent < INT32_MAX ? op_cast(frame, rows, AG_INT32) : rows, 0, false);
    rows = op_gather_unchecked(frame, rows, 0, order);
    const struct view *totals =
        combine == FUNCTION_copy
            ? op_rows_unchecked(frame, slices->terms, order)
            : op_pointwise(frame, combine,
                           (const struct view *[]){
                               op_rows_unchecked(frame, table, rows),
                               totals_of_runs(frame, combine, slices->terms, order, rows)});
    const struct view *lasts = op_clone(frame, rows, AG_INT64),
                      *earlier = op_narrow(frame, rows, 0, 0, count - 1);
    OP_INTO(frame, op_narrow(frame, lasts, 0, 0, count - 1), where,
            OP(frame, eq, earlier, op_narrow(frame, rows, 0, 1, count - 1)), INTEGER(-1), earlier);
    op_place(frame, table, 0, op_spread_index(frame, lasts, &totals->layout, 0), totals);
}

/* Values meet only along the indexed dimension, unless the target overlaps itself. */
static bool may_differ_where_they_meet(const struct view *target, int dimension,
                                       const struct view *index, const struct view *values) {
    return view_count(values) > 1 &&
           (index->layout.sizes[dimension] > 1 || layout_may_overlap_itself(&target->layout));
}

void op_scatter_checked(struct frame *frame, enum function combine, const struct view *target,
                        int dimension, const struct view *index, const struct view *values) {
    if (frame_failed(frame) || view_count(index) == 0 || view_count(target) == 0)
        return;
    if (combine == FUNCTION_copy && !may_differ_where_they_meet(target, dimension, index, values)) {
        op_place(frame, target, dimension, index, values);
        return;
    }
    struct slices slices = slices_of(frame, target, dimension, index, values);
    if (!frame_failed(frame) && !try_totals_by_row(frame, combine, &slices))
        combine_runs(frame, combine, &slices);
}

/* Checks each distinct index once, and keeps the repeats that make columns. */
static const struct view *checked_for(struct frame *frame, const struct view *target, int dimension,
                                      const struct view *index) {
    if (!op_index_fits(frame, &target->layout, dimension, &index->layout) ||
        !check_writable(frame, target, &(struct layout){0}))
        return &failed_view;
    struct view *distinct = frame_alias(frame, index);
    for (int d = 0; d < index->layout.rank; d++)
        if (index->layout.strides[d] == 0)
            distinct->layout.sizes[d] = smaller(index->layout.sizes[d], 1);
    return op_expand(frame, op_checked_index(frame, distinct, target->layout.sizes[dimension]),
                     &index->layout);
}

void op_scatter(struct frame *frame, enum function combine, const struct view *target,
                int dimension, const struct view *index, const struct view *values) {
    if (frame_wrap_dimension(frame, &dimension, target->layout.rank))
        op_scatter_checked(frame, combine, target, dimension,
                           checked_for(frame, target, dimension, index), values);
}

void op_scatter_reduce(struct frame *frame, enum reducer reducer, bool counts_own,
                       const struct view *target, int dimension, const struct view *index,
                       const struct view *values) {
    if (!frame_wrap_dimension(frame, &dimension, target->layout.rank))
        return;
    index = checked_for(frame, target, dimension, index);
    bool is_extreme = reducer == REDUCE_MAXIMUM || reducer == REDUCE_MINIMUM;
    enum function combine = reducer == REDUCE_MAXIMUM   ? FUNCTION_maximum
                            : reducer == REDUCE_MINIMUM ? FUNCTION_minimum
                            : reducer == REDUCE_PRODUCT ? FUNCTION_mul
                                                        : FUNCTION_add;
    if (!counts_own) /* one of its own values changes no extreme */
        op_scatter_checked(frame, FUNCTION_copy, target, dimension, index,
                           is_extreme ? values : INTEGER(reducer == REDUCE_PRODUCT));
    op_scatter_checked(frame, combine, target, dimension, index, values);
    if (reducer != REDUCE_MEAN)
        return;
    const struct view *counts =
        op_full(frame, view_stream(target), AG_INT64, &target->layout, INTEGER(counts_own));
    op_scatter_checked(frame, FUNCTION_add, counts, dimension, index, INTEGER(1));
    counts = OP(frame, maximum, counts, INTEGER(1));
    op_copy_into(frame, target,
                 dtype_is_float(target->dtype)
                     ? OP_AS(frame, target->dtype, div, target, counts)
                     : OP(frame, integer_quotient, target, counts, INTEGER(true)));
}

const struct view *op_embedding_gradient(struct frame *frame, const struct view *gradient,
                                         const struct view *index, int64_t rows, int64_t skipped) {
    frame_common_stream(frame, (const struct view *[]){gradient, index}, 2);
    if (!frame_require_float(frame, gradient, "gradient") || gradient->layout.rank == 0 ||
        rows < 0 || rows > INT32_MAX)
        return frame_reject(frame, "the table must have columns, and fewer than 2^31 rows");
    int64_t width = gradient->layout.sizes[gradient->layout.rank - 1];
    index = op_checked_index(frame, op_flatten(frame, index), rows);
    index = OP(frame, where, OP(frame, eq, index, INTEGER(skipped)), INTEGER(-1), index);
    return op_cast(frame, totals_by_row(frame, FUNCTION_add, gradient, index, rows, width),
                   gradient->dtype);
}

const struct view *op_sum_by_source(struct frame *frame, const struct view *gradient, int dimension,
                                    const struct view *sources, int64_t count) {
    if (frame_failed(frame))
        return &failed_view;
    struct layout shape = gradient->layout;
    sources =
        op_expand(frame, op_with_trailing(frame, sources, shape.rank - 1 - dimension), &shape);
    shape.sizes[dimension] = count;
    const struct view *sums = op_zeros(frame, gradient, gradient->dtype, &shape);
    op_scatter_checked(frame, FUNCTION_add, sums, dimension, sources, gradient);
    return sums;
}
