#include "ops/nn/embedding_bag.h"

#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/sorting.h"
#include "ops/math/scans.h"
#include "ops/vision/taps.h"
#include "stream/storage.h"

/* Each index's bag, or -1 if it does not count. */
static const struct view *counted_owners(struct frame *frame, const struct embedding_bag *bags,
                                         int64_t count) {
    const struct view *owners = OP_AS(frame, AG_INT64, index_within, bags->owners, INTEGER(count));
    return OP(frame, where, OP(frame, eq, bags->indices, INTEGER(bags->skipped)), INTEGER(-1),
              owners);
}

static const struct view *maxima_of(struct frame *frame, const struct view *rows,
                                    const struct view *owners, int64_t count,
                                    struct embedding_bag *bags) {
    struct layout shape = *SIZES(count, rows->layout.sizes[1]);
    int64_t total = view_count(owners);
    const struct view *maxima = op_zeros(frame, rows, rows->dtype, &shape),
                      *spread = op_spread_index(frame, owners, &rows->layout, 0);
    op_scatter_checked(frame, FUNCTION_copy, maxima, 0, spread, rows);
    op_scatter_checked(frame, FUNCTION_maximum, maxima, 0, spread, rows);

    bags->winners = op_zeros(frame, rows, bags->indices->dtype, &shape);
    if (total == 0 || count == 0)
        return maxima;
    const struct view *wins =
        OP(frame, same, rows, op_index_select(frame, maxima, 0, OP(frame, relu, owners)));
    const struct view *firsts =
        op_full(frame, view_stream(rows), AG_INT64, &shape, INTEGER(total - 1));
    op_scatter_checked(frame, FUNCTION_minimum, firsts, 0, spread,
                       OP(frame, where, wins, op_ramp(frame, &rows->layout, 1), INTEGER(total)));
    bags->winners = OP(frame, mul, op_index(frame, bags->indices, &firsts),
                       op_unsqueeze(frame, OP(frame, nonzero, bags->sizes), 1));
    return maxima;
}

const struct view *op_embedding_bag(struct frame *frame, const struct view *table,
                                    const struct view *offsets, int64_t count,
                                    struct embedding_bag *bags) {
    const struct view *indices = bags->indices;
    bags->owners = bags->sizes = bags->winners = &failed_view;
    if (!frame_require_float(frame, table, "table") || table->layout.rank != 2 ||
        indices->layout.rank != 1 || offsets->layout.rank != 1 || count < 0 ||
        (bags->weights && !layout_same_shape(&bags->weights->layout, &indices->layout)))
        return frame_reject(frame,
                            "it takes a matrix, and vectors of indices, offsets and weights");
    int64_t total = view_count(indices);
    offsets = op_cast(frame, offsets, AG_INT64);
    const struct view *in_order =
        OP(frame, eq, offsets, op_scan(frame, FUNCTION_maximum, offsets, 0));
    const struct view *highest =
        OP(frame, mul, OP(frame, sign, op_count_to(frame, table, AG_INT64, view_count(offsets))),
           INTEGER(total));
    const struct view *places =
        op_search_sorted(frame, offsets, op_count_to(frame, table, AG_INT64, total), true);
    bags->owners = OP_AS(frame, indices->dtype, sub, places, INTEGER(1));
    op_require(frame, bags->owners,
               OP(frame, logical_and, in_order,
                  OP(frame, eq, offsets, OP(frame, clamp, offsets, INTEGER(0), highest))),
               "the offsets must start at 0, and rise to the count of indices at most");

    const struct view *owners = counted_owners(frame, bags, count),
                      *rows = op_widen(frame, op_index_select(frame, table, 0, indices));
    const struct view *sizes = op_sum_by_source(
        frame, op_full(frame, view_stream(table), indices->dtype, SIZES(total), INTEGER(1)), 0,
        owners, count);
    bags->sizes = bags->winners = sizes;
    if (frame_failed(frame))
        return &failed_view;
    if (bags->reducer == REDUCE_MAXIMUM)
        return op_cast(frame, maxima_of(frame, rows, owners, count, bags), table->dtype);
    const struct view *sums = op_sum_by_source(
        frame, bags->weights ? OP(frame, mul, rows, op_unsqueeze(frame, bags->weights, 1)) : rows,
        0, owners, count);
    if (bags->reducer == REDUCE_MEAN)
        sums = OP(frame, div, sums, op_unsqueeze(frame, OP(frame, maximum, sizes, INTEGER(1)), 1));
    return op_cast(frame, sums, table->dtype);
}

/* For each index, its bag's row, or zeros. */
static const struct view *rows_of_owners(struct frame *frame, const struct view *gradient,
                                         const struct embedding_bag *bags) {
    if (gradient->layout.rank != 2 || view_count(gradient) == 0)
        return frame_reject(frame, "the gradient must be a matrix with elements");
    struct taps taps = {
        op_unsqueeze(frame, counted_owners(frame, bags, gradient->layout.sizes[0]), 1)};
    return op_filter(frame, gradient, 0, &taps);
}

const struct view *op_embedding_bag_gradient(struct frame *frame, const struct view *gradient,
                                             int64_t rows, const struct embedding_bag *bags) {
    const struct view *sizes = op_unsqueeze(frame, bags->sizes, 1),
                      *terms = op_widen(frame, gradient);
    if (bags->reducer == REDUCE_MAXIMUM && gradient->layout.rank == 2) {
        const struct view *sums =
            op_zeros(frame, gradient, gradient->dtype, SIZES(rows, gradient->layout.sizes[1]));
        const struct view *winners = op_expand(frame, bags->winners, &gradient->layout);
        op_scatter(frame, FUNCTION_add, sums, 0, winners,
                   OP(frame, slope_gradient, terms, OP(frame, nonzero, sizes)));
        return sums;
    }
    terms = rows_of_owners(
        frame, bags->reducer == REDUCE_MEAN ? OP(frame, div, terms, sizes) : terms, bags);
    terms = bags->weights ? OP(frame, mul, terms, op_unsqueeze(frame, bags->weights, 1)) : terms;
    return op_cast(frame, op_embedding_gradient(frame, terms, bags->indices, rows, bags->skipped),
                   gradient->dtype);
}

const struct view *op_embedding_bag_weight_gradient(struct frame *frame,
                                                    const struct view *gradient,
                                                    const struct view *table,
                                                    const struct embedding_bag *bags) {
    const struct view *terms = OP(frame, mul, rows_of_owners(frame, gradient, bags),
                                  op_index_select(frame, table, 0, bags->indices));
    return op_cast(frame, op_squeeze(frame, op_reduce(frame, REDUCE_SUM, terms, 1u << 1), 1),
                   gradient->dtype);
}
