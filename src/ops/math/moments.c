/* A row takes two passes, since a mean of squares loses a small variance on top of a large mean.
 * They are one kernel, whose second pass finds the row in the cache. Where the rows are few and
 * long that fails, so they are cut into pieces, and a small second kernel merges the pieces'
 * moments by the formula of Chan, Golub and LeVeque. */
#include "ops/math/moments.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "stream/primitives.h"

#include <math.h>

/* A piece spans the dimensions in `whole`, and `part` positions of the dimension `cut`. */
struct piece {
    dimension_set whole;
    int cut;
    int64_t part, terms;
};

static int innermost_of(const struct layout *layout, dimension_set dimensions) {
    int innermost = 0;
    while (!has_dimension(dimensions, innermost))
        innermost++;
    for (int d = innermost; d < layout->rank; d++)
        if (has_dimension(dimensions, d) && layout->strides[d] <= layout->strides[innermost])
            innermost = d;
    return innermost;
}

/* Chooses the pieces to cut each row into. False if rows are best left whole. */
static bool choose_piece(const struct view *values, dimension_set dimensions, struct piece *piece) {
    const struct profile *profile = view_profile(values);
    const struct layout *layout = &values->layout;
    /* Down columns, a workgroup takes many neighbouring rows at once, and few terms of each. */
    bool down = reduces_down_columns(layout, dimensions);
    int64_t terms = term_count(layout, dimensions), longest = profile->moments_longest_piece[down];
    if (terms <= profile->moments_longest_row[down] ||
        layout_count(layout) / terms >= profile->moments_enough_rows[down] ||
        layout->rank == MAX_RANK)
        return false;
    *piece = (struct piece){.terms = 1, .cut = innermost_of(layout, dimensions)};
    while (piece->terms * layout->sizes[piece->cut] <= longest) {
        piece->terms *= layout->sizes[piece->cut];
        piece->whole |= 1u << piece->cut;
        piece->cut = innermost_of(layout, dimensions & ~piece->whole);
    }
    piece->part = longest / piece->terms;
    while (layout->sizes[piece->cut] % piece->part != 0)
        piece->part--;
    piece->terms *= piece->part;
    return piece->terms >= profile->moments_shortest_piece[down];
}

/* Renumbers a set of dimensions after dimension `cut` has been split in two. The inner half is not
 * in the new set. */
static dimension_set after_split(dimension_set dimensions, int cut) {
    dimension_set outer = (2u << cut) - 1;
    return (dimensions & outer) | (dimensions & ~outer) << 1;
}

/* Sets the means, and returns each product of deviations. */
static const struct view *deviation_products(struct frame *frame, const struct view *first,
                                             const struct view *second, dimension_set dimensions,
                                             const struct view *means[2]) {
    means[0] = means[1] = op_reduce_wide(frame, REDUCE_MEAN, first, dimensions);
    const struct view *deviation = OP(frame, sub, first, means[0]);
    if (first == second)
        return OP(frame, square, deviation);
    means[1] = op_reduce_wide(frame, REDUCE_MEAN, second, dimensions);
    return OP(frame, mul, deviation, OP(frame, sub, second, means[1]));
}

static struct comoments of_whole_rows(struct frame *frame, const struct view *first,
                                      const struct view *second, dimension_set dimensions) {
    struct comoments result;
    const struct view *terms = deviation_products(frame, first, second, dimensions, result.means);
    result.products = op_reduce(frame, REDUCE_SUM, terms, dimensions);
    return result;
}

struct comoments op_comoments(struct frame *frame, const struct view *first,
                              const struct view *second, dimension_set dimensions) {
    struct piece piece;
    dimensions &= (1u << second->layout.rank) - 1;
    if (!layout_same_shape(&first->layout, &second->layout))
        frame_reject(frame, "the shapes %s and %s differ", shape_text(&first->layout).text,
                     shape_text(&second->layout).text);
    if (frame_failed(frame) || !choose_piece(second, dimensions, &piece))
        return of_whole_rows(frame, first, second, dimensions);

    dimension_set added = 2u << piece.cut, across = after_split(dimensions, piece.cut);
    const struct view *cut_first = op_split_dimension(frame, first, piece.cut, piece.part);
    const struct view *cut_second =
        first == second ? cut_first : op_split_dimension(frame, second, piece.cut, piece.part);
    struct comoments pieces =
        of_whole_rows(frame, cut_first, cut_second, after_split(piece.whole, piece.cut) | added);

    const struct view *means[2];
    const struct view *between =
        deviation_products(frame, pieces.means[0], pieces.means[1], across, means);
    const struct view *products =
        op_reduce(frame, REDUCE_SUM,
                  OP(frame, add_scaled, pieces.products, between, INTEGER(piece.terms)), across);
    return (struct comoments){
        {op_drop_dimensions(frame, means[0], added), op_drop_dimensions(frame, means[1], added)},
        op_drop_dimensions(frame, products, added)};
}

const struct view *op_variance(struct frame *frame, const struct view *input,
                               dimension_set dimensions, double correction,
                               const struct view **mean) {
    struct comoments moments = op_comoments(frame, input, input, dimensions);
    if (mean)
        *mean = moments.means[0];
    double freedom = (double)term_count(&input->layout, dimensions) - correction;
    return OP(frame, div, moments.products, REAL(fmax(freedom, 0)));
}
