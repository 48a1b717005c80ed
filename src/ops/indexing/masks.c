#include "ops/indexing/masks.h"

#include "base/arithmetic.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/math/scans.h"
#include "stream/primitives.h"

/* For each true element of the mask, the number of true elements before it. A false element gets
 * -1. */
static const struct view *ranks_of(struct frame *frame, const struct view *mask) {
    if (mask->dtype != AG_BOOL)
        return frame_reject(frame, "the mask must be bool, not %s", dtypes[mask->dtype].name);
    mask = op_flatten(frame, mask);
    return OP(frame, add_scaled, INTEGER(-1), op_running_count(frame, mask), mask);
}

/* The true elements are counted first. Otherwise the wait would store their ranks. */
static const struct view *compacted(struct frame *frame, const struct view *values,
                                    const struct view *mask) {
    int64_t count = 0;
    op_to_host(frame, &count,
               op_reduce(frame, REDUCE_SUM, op_cast(frame, mask, AG_BOOL), EVERY_DIMENSION));
    const struct view *picked = op_empty(frame, view_stream(mask), values->dtype, SIZES(count));
    op_place(frame, picked, 0, ranks_of(frame, mask), op_flatten(frame, values));
    return picked;
}

const struct view *op_true_positions(struct frame *frame, const struct view *mask, int64_t count,
                                     int64_t filler) {
    const struct view *all = op_ramp(frame, SIZES(view_count(mask)), 1);
    if (count == ALL_THAT_ARE_TRUE)
        return compacted(frame, all, mask);
    const struct view *positions =
        op_full(frame, view_stream(mask), AG_INT64, SIZES(count), INTEGER(filler));
    op_place(frame, positions, 0, ranks_of(frame, mask), all);
    return positions;
}

static void unravel(struct frame *frame, const struct view *positions, const struct layout *shape,
                    const struct view **indices) {
    for (int d = shape->rank - 1; d >= 0; d--) {
        const struct view *size = INTEGER(larger(shape->sizes[d], 1));
        indices[d] = d > 0 ? OP(frame, unsigned_remainder, positions, size) : positions;
        positions = d > 0 ? OP(frame, unsigned_quotient, positions, size) : NULL;
    }
}

void op_mask_indices(struct frame *frame, const struct view *mask, const struct view **indices) {
    unravel(frame, op_true_positions(frame, mask, ALL_THAT_ARE_TRUE, 0), &mask->layout, indices);
}

const struct view *op_masked_select(struct frame *frame, const struct view *input,
                                    const struct view *mask) {
    struct layout shape = input->layout;
    if (!frame_common_stream(frame, (const struct view *[]){input, mask}, 2) ||
        !broadcast_shape(frame, &shape, &mask->layout))
        return &failed_view;
    return compacted(frame, op_expand(frame, input, &shape), op_expand(frame, mask, &shape));
}

const struct view *op_nonzero(struct frame *frame, const struct view *input, int64_t count,
                              int64_t filler) {
    const struct view *positions =
                          op_true_positions(frame, op_cast(frame, input, AG_BOOL), count, -1),
                      *indices[MAX_RANK];
    unravel(frame, positions, &input->layout, indices);
    const struct view *result = op_empty(frame, view_stream(input), AG_INT64,
                                         SIZES(view_count(positions), input->layout.rank));
    for (int d = 0; d < input->layout.rank; d++)
        OP_INTO(frame, op_select(frame, result, 1, d), where, OP(frame, lt, positions, INTEGER(0)),
                INTEGER(filler), indices[d]);
    return result;
}

const struct view *op_masked_scatter(struct frame *frame, const struct view *input,
                                     const struct view *mask, const struct view *source) {
    mask = op_expand(frame, mask, &input->layout);
    const struct view *ranks = ranks_of(frame, mask);
    int64_t available = view_count(source);
    const struct view *taken =
        available ? op_view(frame, op_gather_unchecked(frame, op_flatten(frame, source), 0, ranks),
                            &input->layout)
                  : input;
    return op_require(frame, OP(frame, where, mask, taken, input),
                      OP(frame, lt, ranks, INTEGER(available)),
                      "the source has fewer elements than the mask selects");
}

const struct view *op_triangular(struct frame *frame, const struct view *input, int64_t diagonal,
                                 bool upper, const struct view *filler) {
    int rank = input->layout.rank;
    if (rank < 2)
        return frame_reject(frame, "the input must have two dimensions or more");
    const struct view *rows = op_ramp(frame, &input->layout, 1u << (rank - 2));
    const struct view *columns = op_ramp(frame, &input->layout, 1u << (rank - 1));
    const struct view *kept = op_empty(frame, view_stream(input), AG_INT64, &input->layout);
    if (frame_failed(frame))
        return &failed_view;
    frame_check(frame,
                primitive_map(frame->name, FUNCTION_sub, AG_INT64, kept,
                              (const struct view *[]){columns, rows}),
                NULL);
    kept = upper ? OP(frame, ge, kept, INTEGER(diagonal)) : OP(frame, le, kept, INTEGER(diagonal));
    return OP(frame, where, kept, input, filler);
}

const struct view *op_triangular_indices(struct frame *frame, struct stream *stream, ag_dtype dtype,
                                         const struct layout *shape, int64_t diagonal, bool upper) {
    const struct view *all = op_full(frame, stream, AG_BOOL, shape, BOOLEAN(true));
    const struct view *pairs = op_nonzero(
        frame, op_triangular(frame, all, diagonal, upper, BOOLEAN(false)), ALL_THAT_ARE_TRUE, 0);
    return op_contiguous(frame, op_cast(frame, op_transpose(frame, pairs, 0, 1), dtype));
}
