#include "ops/vision/taps.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"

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

const struct view *op_filter(struct frame *frame, const struct view *input, int dimension,
                             const struct taps *taps) {
    if (frame_failed(frame))
        return &failed_view;
    const struct layout *sources = &taps->sources->layout;
    frame_expect_terms(
        frame, term_count(&input->layout, ~(1u << dimension)) * sources->sizes[sources->rank - 2],
        sources->sizes[sources->rank - 1]);
    const struct view *terms =
        weighted(frame, op_tapped(frame, input, dimension, taps), dimension, taps);
    return op_drop_dimensions(frame, op_reduce_wide(frame, REDUCE_SUM, terms, 2u << dimension),
                              2u << dimension);
}

const struct view *op_filter_gradient(struct frame *frame, const struct view *gradient,
                                      int dimension, const struct taps *taps, int64_t count) {
    const struct view *terms =
        weighted(frame, repeated_for(frame, gradient, dimension, taps), dimension, taps);
    return op_tapped_gradient(frame, terms, dimension, taps, count);
}

const struct view *op_window_positions(struct frame *frame, const struct view *first, int64_t taps,
                                       int64_t dilation) {
    return OP(frame, add_scaled, op_unsqueeze(frame, first, -1), op_ramp(frame, SIZES(taps), 1),
              INTEGER(dilation));
}

struct taps op_taps_within(struct frame *frame, const struct view *positions, int64_t count) {
    return (struct taps){OP(frame, index_within, positions, INTEGER(count))};
}
