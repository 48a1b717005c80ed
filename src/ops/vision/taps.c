#include "ops/vision/taps.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/segments.h"
#include "ops/indexing/sorting.h"
#include "ops/math/scans.h"
#include "stream/primitives.h"

/* Follows `dimension` with one for the taps, along which the elements repeat. */
static const struct view *repeated_for(struct frame *frame, const struct view *values,
                                       int dimension, const struct taps *taps) {
    struct view *repeated = frame_alias(frame, op_unsqueeze(frame, values, dimension + 1));
    if (frame_failed(frame))
        return &failed_view;
    repeated->layout.sizes[dimension + 1] =
        taps->sources->layout.sizes[taps->sources->layout.rank - 1];
    repeated->layout.strides[dimension + 1] = 0;
    return repeated;
}

static const struct view *beside_terms(struct frame *frame, const struct view *per_tap,
                                       const struct view *terms, int dimension) {
    return op_with_trailing(frame, per_tap, terms->layout.rank - 2 - dimension);
}

const struct view *op_tapped(struct frame *frame, const struct view *input, int dimension,
                             const struct taps *taps) {
    const struct view *table = repeated_for(frame, input, dimension, taps);
    if (frame_failed(frame))
        return &failed_view;
    struct layout shape = table->layout;
    shape.sizes[dimension] = taps->sources->layout.sizes[taps->sources->layout.rank - 2];
    const struct view *sources =
        op_expand(frame, beside_terms(frame, taps->sources, table, dimension), &shape);
    return op_gather_unchecked(frame, table, dimension, sources);
}

const struct view *op_tapped_gradient(struct frame *frame, const struct view *gradient,
                                      int dimension, const struct taps *taps, int64_t count) {
    return op_sum_by_source(
        frame, op_merge_dimensions(frame, gradient, dimension, 2), dimension,
        op_merge_dimensions(frame, taps->sources, taps->sources->layout.rank - 2, 2), count);
}

static const struct view *weighted(struct frame *frame, const struct view *terms, int dimension,
                                   const struct taps *taps) {
    if (!taps->weights)
        return op_widen(frame, terms);
    return OP_AS(frame, wide_dtype(terms->dtype), mul, terms,
                 beside_terms(frame, taps->weights, terms, dimension));
}

static const struct view *weights_of(struct frame *frame, const struct taps *taps) {
    return taps->weights ? op_expand(frame, taps->weights, &taps->sources->layout) : NULL;
}

/* With a gather for each tap, the whole filter is one map. A reduction would share each short sum
 * among threads. Each tap's sources and weights are first put together, for wide loads. */
static const struct view *unrolled_sum(struct frame *frame, const struct view *input, int dimension,
                                       const struct taps *taps) {
    ag_dtype narrowest = input->layout.sizes[dimension] <= INT32_MAX ? AG_INT32 : AG_INT64;
    const struct view *sources = op_contiguous(
                          frame,
                          op_cast(frame, op_transpose(frame, taps->sources, 0, 1), narrowest)),
                      *sums = NULL;
    const struct view *weights =
        taps->weights ? op_contiguous(frame, op_transpose(frame, weights_of(frame, taps), 0, 1))
                      : NULL;
    for (int64_t tap = 0; tap < taps->sources->layout.sizes[1]; tap++) {
        struct taps one = {op_unsqueeze(frame, op_select(frame, sources, 0, tap), 1),
                           weights ? op_unsqueeze(frame, op_select(frame, weights, 0, tap), 1)
                                   : NULL};
        const struct view *terms =
            weighted(frame, op_tapped(frame, input, dimension, &one), dimension, &one);
        sums = sums ? OP(frame, add, sums, terms) : terms;
    }
    return op_squeeze(frame, sums, dimension + 1);
}

/* Down the rows of a matrix, a filter is a sparse product. */
static const struct view *sum_of_rows(struct frame *frame, const struct view *rows,
                                      const struct taps *taps) {
    const int64_t *sizes = taps->sources->layout.sizes;
    const struct view *bounds = op_sequence(frame, view_stream(rows), AG_INT64, sizes[0] + 1,
                                            INTEGER(0), INTEGER(sizes[1]));
    return op_combine_segments(frame, FUNCTION_add, rows,
                               (struct segments){taps->sources, bounds, weights_of(frame, taps)});
}

const struct view *op_filter(struct frame *frame, const struct view *input, int dimension,
                             const struct taps *taps) {
    if (frame_failed(frame))
        return &failed_view;
    const int64_t *sizes = taps->sources->layout.sizes;
    if (dimension == 0 && input->layout.rank == 2 && dtype_is_float(input->dtype))
        return sum_of_rows(frame, input, taps);
    if (sizes[1] > 0 && sizes[1] <= view_profile(input)->unrolled_taps)
        return unrolled_sum(frame, input, dimension, taps);
    frame_expect_terms(frame, term_count(&input->layout, ~(1u << dimension)) * sizes[0], sizes[1]);
    const struct view *terms =
        weighted(frame, op_tapped(frame, input, dimension, taps), dimension, taps);
    return op_drop_dimensions(frame, op_reduce_wide(frame, REDUCE_SUM, terms, 2u << dimension),
                              2u << dimension);
}

const struct view *op_filter_gradient(struct frame *frame, const struct view *gradient,
                                      int dimension, const struct taps *taps, int64_t count) {
    gradient = op_move_dimension(frame, gradient, dimension, 0);
    if (frame_failed(frame))
        return &failed_view;
    struct layout shape = gradient->layout;
    if (shape.sizes[0] != taps->sources->layout.sizes[0])
        return frame_reject(frame, "the gradient does not fit the input");
    struct segments readers = op_segments_by_row(frame, op_flatten(frame, taps->sources), count);
    const struct view *places = OP(frame, bitwise_and, readers.sources, INTEGER(UINT32_MAX));
    readers.sources = OP(frame, unsigned_quotient, places, INTEGER(taps->sources->layout.sizes[1]));
    if (taps->weights)
        readers.weights =
            op_gather_unchecked(frame, op_flatten(frame, weights_of(frame, taps)), 0, places);
    const struct view *rows =
        op_contiguous(frame, op_reshape(frame, op_widen(frame, gradient),
                                        SIZES(shape.sizes[0], term_count(&shape, ~1u))));
    shape.sizes[0] = count;
    return op_move_dimension(
        frame, op_reshape(frame, op_combine_segments(frame, FUNCTION_add, rows, readers), &shape),
        0, dimension);
}

struct taps op_transposed_taps(struct frame *frame, const struct taps *taps, int64_t count,
                               int64_t most) {
    const struct view *counted = taps->weights ? OP(frame, where, OP(frame, nonzero, taps->weights),
                                                    taps->sources, INTEGER(-1))
                                               : taps->sources;
    const struct view *reach = op_scan(frame, FUNCTION_maximum,
                                       op_reduce_away(frame, REDUCE_MAXIMUM, counted, 1u << 1), 0);
    const struct view *own = op_count_to(frame, taps->sources, AG_INT64, count);
    const struct view *readers =
        op_window_positions(frame, op_search_sorted(frame, reach, own, false), most, 1);
    const struct view *listed = op_flatten(frame, readers);
    const struct view *meets =
        OP(frame, eq,
           op_split_dimension(frame, op_rows_unchecked(frame, taps->sources, listed), 0, most),
           op_with_trailing(frame, own, 2));
    struct taps transposed = {
        OP(frame, where, op_reduce_away(frame, REDUCE_ANY, meets, 1u << 2), readers, INTEGER(-1))};
    if (taps->weights) {
        const struct view *weights = op_split_dimension(
            frame, op_rows_unchecked(frame, weights_of(frame, taps), listed), 0, most);
        transposed.weights =
            op_reduce_away(frame, REDUCE_SUM, OP(frame, where, meets, weights, REAL(0)), 1u << 2);
    }
    return transposed;
}

const struct view *op_window_positions(struct frame *frame, const struct view *first, int64_t taps,
                                       int64_t dilation) {
    return OP(frame, add_scaled, op_unsqueeze(frame, first, -1), op_ramp(frame, SIZES(taps), 1),
              INTEGER(dilation));
}

struct taps op_taps_within(struct frame *frame, const struct view *positions, int64_t count) {
    return (struct taps){OP(frame, index_within, positions, INTEGER(count))};
}

const struct view *op_as_pixels(struct frame *frame, const struct view *images) {
    int last = images->layout.rank - 1;
    return op_contiguous(
        frame, op_merge_dimensions(frame, op_move_dimension(frame, images, 1, last), 0, last));
}

const struct view *op_as_images(struct frame *frame, const struct view *pixels,
                                const struct layout *images) {
    struct layout shape = *images;
    layout_remove_dimension(&shape, 1);
    layout_insert_dimension(&shape, shape.rank, images->sizes[1], 1);
    return op_move_dimension(frame, op_reshape(frame, pixels, &shape), shape.rank - 1, 1);
}
