#include "ops/resampling.h"

#include "base/arithmetic.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/pointwise.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "stream/primitives.h"

static bool check_sizes(struct frame *frame, const struct view *given, const struct layout *shape) {
    const struct layout *own = &given->layout;
    bool fits =
        own->rank > FIRST_RESAMPLED && own->rank <= MAX_RANK / 2 && own->rank == shape->rank;
    for (int d = 0; fits && d < own->rank; d++)
        fits = d < FIRST_RESAMPLED ? own->sizes[d] == shape->sizes[d]
                                   : smaller(own->sizes[d], shape->sizes[d]) > 0 &&
                                         larger(own->sizes[d], shape->sizes[d]) <= INT32_MAX;
    if (!fits)
        frame_reject(frame, "the shape %s cannot be resampled to %s", shape_text(own).text,
                     shape_text(shape).text);
    return check_countable(frame, shape);
}

static const struct view *count_to(struct frame *frame, const struct view *beside, ag_dtype dtype,
                                   int64_t count) {
    return op_arange(frame, view_stream(beside), dtype, &(struct layout){1, 0, {count}, {1}});
}

/* ---- The nearest element */

/* Enlarging by a power of two repeats each element, with no rounding to allow for. */
static bool only_repeats(const struct layout *small, const struct layout *large,
                         const double *factors) {
    for (int d = FIRST_RESAMPLED; d < small->rank; d++) {
        int64_t times = large->sizes[d] / small->sizes[d];
        double factor = factors[d - FIRST_RESAMPLED];
        if (times * small->sizes[d] != large->sizes[d] || (times & (times - 1)) ||
            (times > 2 && factor > 0 && factor != (double)times))
            return false;
    }
    return true;
}

/* Follows each resampled dimension of the large view with one that counts its repeats. */
static const struct view *by_repeats(struct frame *frame, const struct view *large,
                                     const struct layout *small) {
    for (int d = small->rank - 1; d >= FIRST_RESAMPLED && !frame_failed(frame); d--)
        large = op_split_dimension(frame, large, d, large->layout.sizes[d] / small->sizes[d]);
    return large;
}

/* PyTorch's choice, which is rounded as a float32 product is. */
static const struct view *nearest_sources(struct frame *frame, const struct view *beside,
                                          int64_t from, int64_t to, double factor) {
    bool by_sizes = factor <= 0 || to == from || to == 2 * from;
    double step = by_sizes ? (double)from / (double)to : 1 / factor;
    const struct view *sources =
        OP_AS(frame, AG_INT64, mul, count_to(frame, beside, AG_FLOAT32, to), REAL(step));
    return OP(frame, minimum, sources, INTEGER(from - 1));
}

const struct view *op_resize_nearest(struct frame *frame, const struct view *input,
                                     const struct layout *shape, const double *factors) {
    if (!check_sizes(frame, input, shape))
        return &failed_view;
    if (!only_repeats(&input->layout, shape, factors)) {
        for (int d = shape->rank - 1; d >= FIRST_RESAMPLED && !frame_failed(frame); d--)
            input = op_index_select(frame, input, d,
                                    nearest_sources(frame, input, input->layout.sizes[d],
                                                    shape->sizes[d], factors[d - FIRST_RESAMPLED]));
        return input;
    }
    const struct view *result = op_empty(frame, view_stream(input), input->dtype, shape);
    op_copy_into(frame, by_repeats(frame, result, &input->layout),
                 by_repeats(frame, input, &input->layout));
    return result;
}

/* Adds each slice of the gradient to the slice that `sources` names. */
static const struct view *sum_by_source(struct frame *frame, const struct view *gradient,
                                        int dimension, const struct view *sources, int64_t count) {
    const struct view *slices = op_transpose(frame, gradient, 0, dimension);
    struct layout shape = slices->layout;
    shape.sizes[0] = 1;
    const struct view *rows = op_reshape(
        frame, slices, &(struct layout){2, 0, {view_count(sources), layout_count(&shape)}, {0}});
    shape.sizes[0] = count;
    const struct view *sums = op_embedding_gradient(frame, rows, sources, count, -1);
    return op_transpose(frame, op_reshape(frame, sums, &shape), 0, dimension);
}

const struct view *op_resize_nearest_gradient(struct frame *frame, const struct view *gradient,
                                              const struct layout *input, const double *factors) {
    if (!check_sizes(frame, gradient, input))
        return &failed_view;
    if (only_repeats(input, &gradient->layout, factors)) {
        dimension_set repeats = 0;
        for (int d = FIRST_RESAMPLED; d < input->rank; d++)
            repeats |= 2u << (2 * d - FIRST_RESAMPLED);
        return op_drop_dimensions(
            frame, op_reduce(frame, REDUCE_SUM, by_repeats(frame, gradient, input), repeats),
            repeats);
    }
    const struct view *sums = op_widen(frame, gradient);
    for (int d = FIRST_RESAMPLED; d < input->rank && !frame_failed(frame); d++) {
        const struct view *sources = nearest_sources(
            frame, sums, input->sizes[d], sums->layout.sizes[d], factors[d - FIRST_RESAMPLED]);
        sums = sum_by_source(frame, sums, d, sources, input->sizes[d]);
    }
    return op_contiguous(frame, op_cast(frame, sums, gradient->dtype));
}

/* ---- Adaptive averages. Overlapping is mutual, so one sum serves the gradient too. */

/* Of `cells` equal parts of a dimension of `size` elements: the first element that each overlaps,
 * and how many. They are [cells]. */
struct overlaps {
    const struct view *first, *count;
};

static struct overlaps overlaps_of(struct frame *frame, const struct view *beside, int64_t size,
                                   int64_t cells) {
    const struct view *start =
        OP(frame, mul, count_to(frame, beside, AG_INT64, cells), INTEGER(size));
    const struct view *first = OP(frame, unsigned_quotient, start, INTEGER(cells));
    const struct view *end = OP(frame, unsigned_quotient,
                                OP(frame, add, start, INTEGER(size + cells - 1)), INTEGER(cells));
    return (struct overlaps){first, OP(frame, sub, end, first)};
}

/* Along the last dimension. */
static const struct view *sum_overlapped(struct frame *frame, const struct view *input,
                                         int64_t cells) {
    int rank = input->layout.rank;
    int64_t size = input->layout.sizes[rank - 1];
    const struct view *terms;
    if (size % cells == 0) {
        terms = op_split_dimension(frame, input, rank - 1, size / cells);
    } else {
        struct overlaps overlaps = overlaps_of(frame, input, size, cells);
        const struct view *steps = count_to(frame, input, AG_INT64, divide_up(size, cells) + 1);
        const struct view *inside = OP(frame, lt, steps, op_unsqueeze(frame, overlaps.count, 1));
        const struct view *indices[MAX_RANK] = {0};
        indices[rank - 1] =
            OP(frame, add_scaled, op_unsqueeze(frame, overlaps.first, 1), steps, inside);
        terms = OP(frame, where, inside, op_index(frame, input, indices), REAL(0));
    }
    return op_drop_dimensions(frame, op_reduce_wide(frame, REDUCE_SUM, terms, 1u << rank),
                              1u << rank);
}

/* Divides each cell along the last dimension by how many of `size` elements it overlaps. */
static const struct view *shared_out(struct frame *frame, const struct view *values, int64_t size) {
    if (frame_failed(frame))
        return &failed_view;
    int64_t cells = values->layout.sizes[values->layout.rank - 1];
    const struct view *count =
        size % cells ? overlaps_of(frame, values, size, cells).count : INTEGER(size / cells);
    return OP_AS(frame, wide_dtype(values->dtype), div, values, count);
}

static const struct view *adapt(struct frame *frame, const struct view *values,
                                const struct layout *shape, bool backward) {
    ag_dtype dtype = values->dtype;
    frame_require_float(frame, values, "input");
    check_sizes(frame, values, shape);
    for (int d = shape->rank - 1; d >= FIRST_RESAMPLED && !frame_failed(frame); d--) {
        int64_t from = values->layout.sizes[d], to = shape->sizes[d];
        if (from == to)
            continue;
        values = op_transpose(frame, values, d, -1);
        values = backward ? shared_out(frame, values, to) : values;
        values = frame_failed(frame) ? values : sum_overlapped(frame, values, to);
        values = op_transpose(frame, backward ? values : shared_out(frame, values, from), d, -1);
    }
    return op_contiguous(frame, op_cast(frame, values, dtype));
}

const struct view *op_adaptive_average(struct frame *frame, const struct view *input,
                                       const struct layout *shape) {
    return adapt(frame, input, shape, false);
}

const struct view *op_adaptive_average_gradient(struct frame *frame, const struct view *gradient,
                                                const struct layout *input) {
    return adapt(frame, gradient, input, true);
}
