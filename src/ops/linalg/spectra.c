/* A routine diagonalizes one block. A larger matrix is cut into half blocks, which meet as in a
 * round-robin tournament, and products apply each pair's rotations to its whole rows.
 *
 * Rounding would build up over the sweeps. So before each, the vectors are made orthonormal again,
 * and applied afresh to the original matrix. */
#include "ops/linalg/spectra.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/sorting.h"
#include "ops/linalg/qr.h"
#include "stream/storage.h"

#include <float.h>
#include <math.h>

enum { MOST_SWEEPS = 60, SWEEPS_IN_A_PAIR = 1 };

static const dimension_set whole_matrix = 1u << MATRIX_ROW | 1u << MATRIX_COLUMN;

/* All three are square, and padded with zeros to whole blocks. No rotation touches the padding. */
struct jacobi {
    bool is_two_sided;
    int64_t block, blocks;
    const struct view *original;
    const struct view *vectors; /* a unitary Q */
    const struct view
        *rotated; /* Q A Q*, which becomes diagonal; or Q A, whose rows become orthogonal */
};

static const struct view *by_blocks(struct frame *frame, const struct jacobi *jacobi,
                                    const struct view *matrices) {
    return op_reshape(frame, matrices,
                      SIZES(batch_of(matrices) * jacobi->blocks, jacobi->block, width_of(matrices),
                            parts_of(matrices)));
}

static const struct view *pivot_blocks(struct frame *frame, const struct jacobi *jacobi) {
    const struct view *rows = by_blocks(frame, jacobi, jacobi->rotated);
    if (!jacobi->is_two_sided)
        return matrix_product(frame, rows, op_adjoint(frame, rows));
    struct view *blocks = frame_alias(frame, jacobi->rotated);
    struct layout *layout = &blocks->layout;
    layout->sizes[MATRIX_ROW] = layout->sizes[MATRIX_COLUMN] = jacobi->block;
    layout_insert_dimension(layout, 1, jacobi->blocks,
                            jacobi->block *
                                (layout->strides[MATRIX_ROW] + layout->strides[MATRIX_COLUMN]));
    return op_merge_dimensions(frame, blocks, 0, 2);
}

/* Where each half block comes from. The first stays, and the others go round. */
static const struct view *next_seats(struct frame *frame, const struct jacobi *jacobi) {
    int64_t last = 2 * jacobi->blocks - 1;
    const struct view *seats = op_count_to(frame, jacobi->vectors, AG_INT64, last + 1);
    const struct view *of_even = OP(frame, maximum, OP(frame, sub, seats, INTEGER(2)),
                                    OP(frame, minimum, seats, INTEGER(1)));
    const struct view *of_odd = OP(frame, where, OP(frame, eq, seats, INTEGER(last)),
                                   INTEGER(last - 1), OP(frame, add, seats, INTEGER(2)));
    return OP(frame, where, OP(frame, eq, OP(frame, bitwise_and, seats, INTEGER(1)), INTEGER(0)),
              of_even, of_odd);
}

static void rotate_rows(struct frame *frame, const struct jacobi *jacobi,
                        const struct view *rotations, const struct view *seats,
                        const struct view *target, const struct view *source) {
    const struct view *rows = matrix_product(frame, rotations, by_blocks(frame, jacobi, source));
    if (seats) {
        int64_t halves = view_count(seats), batch = batch_of(target);
        rows = op_reshape(frame, rows, SIZES(batch, halves, view_count(target) / batch / halves));
        rows = op_gather_unchecked(frame, rows, 1, op_spread_index(frame, seats, &rows->layout, 1));
    }
    op_copy_into(frame, target, op_reshape(frame, rows, &target->layout));
}

static void sweep(struct frame *frame, const struct jacobi *jacobi) {
    const struct view *seats = jacobi->blocks > 1 ? next_seats(frame, jacobi) : NULL;
    for (int64_t round = 0; round < 2 * jacobi->blocks - 1 && !frame_failed(frame); round++) {
        struct frame_mark start = frame_mark(frame);
        const struct view *blocks = pivot_blocks(frame, jacobi);
        const struct view *rotations =
            op_empty(frame, view_stream(blocks), blocks->dtype, &blocks->layout);
        struct routine routine = routine_for_blocks(PRIMITIVE_ROTATE, rotations);
        routine.in_place = false, routine.inputs[0] = blocks;
        routine.first = seats ? SWEEPS_IN_A_PAIR : MOST_SWEEPS / 2;
        routine.rounds *= routine.first;
        queue_routine(frame, &routine);
        rotate_rows(frame, jacobi, rotations, seats, jacobi->vectors, jacobi->vectors);
        rotate_rows(frame, jacobi, rotations, seats, jacobi->rotated, jacobi->rotated);
        if (jacobi->is_two_sided)
            rotate_rows(frame, jacobi, rotations, seats, jacobi->rotated,
                        op_adjoint(frame, jacobi->rotated));
        frame_keep_only(frame, start, &failed_view);
    }
}

/* One step of Newton and Schulz's iteration doubles the vectors' correct digits. */
static void start_afresh(struct frame *frame, const struct jacobi *jacobi) {
    const struct view *vectors = jacobi->vectors;
    const struct view *errors =
        OP(frame, sub, matrix_product(frame, vectors, op_adjoint(frame, vectors)),
           matrix_identity(frame, vectors, height_of(vectors), height_of(vectors)));
    matrix_subtract_product(frame, vectors, OP(frame, mul, errors, REAL(0.5)), vectors);
    const struct view *rotated = matrix_product(frame, vectors, jacobi->original);
    op_copy_into(frame, jacobi->rotated,
                 jacobi->is_two_sided ? matrix_product(frame, rotated, op_adjoint(frame, vectors))
                                      : rotated);
}

/* The largest relative residual that a matrix would have if the rotations ended here. */
static float residual_of(struct frame *frame, const struct jacobi *jacobi) {
    const struct view *rotated = jacobi->rotated;
    const struct view *squares = matrix_squares(
        frame,
        jacobi->is_two_sided ? rotated : matrix_product(frame, rotated, op_adjoint(frame, rotated)),
        0);
    if (!jacobi->is_two_sided) { /* the shorter of two rows gives way to the longer */
        const struct view *norms = matrix_squares(frame, rotated, 1u << MATRIX_COLUMN);
        const struct view *longer = OP(frame, maximum, norms, op_adjoint(frame, norms));
        squares = OP(frame, div, squares, OP(frame, add, longer, REAL(FLT_MIN)));
    }
    const struct view *total = matrix_squares(frame, rotated, whole_matrix);
    const struct view *astray =
        op_reduce(frame, REDUCE_SUM, matrix_triangle(frame, squares, 1, true, NULL), whole_matrix);
    /* An infinite total makes NaN of it, too. */
    const struct view *shares = OP(frame, div, OP(frame, add_scaled, astray, total, REAL(0)),
                                   OP(frame, add, total, REAL(FLT_MIN)));
    const struct view *worst = op_reduce(frame, REDUCE_MAXIMUM, shares, EVERY_DIMENSION);
    float residual = 0;
    op_to_host(frame, &residual, op_cast(frame, OP(frame, sqrt, worst), AG_FLOAT32));
    return residual;
}

/* The matrices are square, and have been scaled to about 1. */
static struct jacobi diagonalized(struct frame *frame, const struct view *matrices,
                                  bool is_two_sided) {
    int64_t side = height_of(matrices), block = clamped(side, 1, largest_block(matrices));
    int64_t padded = round_up(side, block);
    const struct layout *shape = SIZES(batch_of(matrices), padded, padded, parts_of(matrices));
    struct jacobi jacobi = {is_two_sided, block, padded / block,
                            op_zeros(frame, matrices, matrices->dtype, shape)};
    op_copy_into(frame, matrix_block(frame, jacobi.original, 0, side, 0, side), matrices);
    jacobi.rotated = op_clone(frame, jacobi.original, matrices->dtype);
    jacobi.vectors = op_transpose(frame, matrix_identity(frame, matrices, padded, padded),
                                  MATRIX_ROW, MATRIX_COLUMN);

    /* Starting afresh leaves about so much, which the last sweep then removes. */
    double noise =
        (matrices->dtype == AG_FLOAT64 ? DBL_EPSILON : FLT_EPSILON) * (16 + 4 * sqrt((double)side));
    for (int done = 0; view_count(matrices) > 0 && !frame_failed(frame); done++) {
        struct frame_mark start = frame_mark(frame);
        if (done > 0)
            start_afresh(frame, &jacobi);
        float residual = residual_of(frame, &jacobi);
        if (isnan(residual) || done == MOST_SWEEPS)
            frame_reject(frame, isnan(residual) ? "a matrix is not finite"
                                                : "the rotations did not converge");
        sweep(frame, &jacobi);
        frame_keep_only(frame, start, &failed_view);
        if (residual <= noise)
            break;
    }
    jacobi.vectors = matrix_block(frame, jacobi.vectors, 0, side, 0, side);
    jacobi.rotated = matrix_block(frame, jacobi.rotated, 0, side, 0, side);
    return jacobi;
}

static const struct view *rows_in_order(struct frame *frame, const struct view *matrices,
                                        const struct view *order) {
    return view_count(matrices) == 0
               ? matrices
               : op_gather_unchecked(frame, matrices, MATRIX_ROW,
                                     op_expand(frame, order, &matrices->layout));
}

struct spectrum op_eigh(struct frame *frame, const struct view *lower) {
    if (!check_square(frame, lower))
        return (struct spectrum){&failed_view, &failed_view, &failed_view};
    const struct view *whole =
        matrix_copy(frame, matrix_triangle(frame, lower, 0, false, op_adjoint(frame, lower)));
    op_copy_into(
        frame, op_narrow(frame, matrix_diagonal(frame, whole), MATRIX_PART, 1, parts_of(lower) - 1),
        REAL(0));
    const struct view *scales = matrix_scales(frame, whole, whole_matrix);
    struct jacobi jacobi = diagonalized(frame, OP(frame, div, whole, scales), true);
    const struct view *values = matrix_real_part(frame, matrix_diagonal(frame, jacobi.rotated));
    const struct view *order = op_argsort(frame, values, MATRIX_ROW, false);
    const struct view *vectors = op_adjoint(frame, rows_in_order(frame, jacobi.vectors, order));
    return (struct spectrum){vectors, OP(frame, mul, rows_in_order(frame, values, order), scales),
                             vectors};
}

/* Columns that are nearly orthogonal, longest first, become orthonormal. Zeros do too. */
static const struct view *orthonormal(struct frame *frame, const struct view *columns) {
    struct qr qr = op_qr(frame, columns);
    const struct view *lengths =
        op_adjoint(frame, matrix_real_part(frame, matrix_diagonal(frame, qr.factors)));
    const struct view *vectors = op_qr_columns(frame, &qr, width_of(columns));
    return OP(frame, where, OP(frame, lt, lengths, REAL(0)), OP(frame, neg, vectors), vectors);
}

/* The rotations work on the R of a QR factorization, which is smaller and converges sooner. */
static struct spectrum of_tall(struct frame *frame, const struct view *matrices,
                               enum singular_vectors wanted) {
    int64_t rows = height_of(matrices), count = width_of(matrices);
    const struct view *scales = matrix_scales(frame, matrices, whole_matrix);
    struct qr qr = op_qr(frame, OP(frame, div, matrices, scales));
    struct jacobi jacobi = diagonalized(frame, op_qr_triangle(frame, &qr, count), false);
    const struct view *row_scales = matrix_scales(frame, jacobi.rotated, 1u << MATRIX_COLUMN);
    const struct view *squares =
        matrix_squares(frame, OP(frame, div, jacobi.rotated, row_scales), 1u << MATRIX_COLUMN);
    const struct view *values = OP(frame, mul, OP(frame, sqrt, squares), row_scales);
    const struct view *order = op_argsort(frame, values, MATRIX_ROW, true);
    struct spectrum spectrum = {.values =
                                    OP(frame, mul, rows_in_order(frame, values, order), scales)};
    if (wanted == NO_VECTORS)
        return spectrum;
    const struct view *left =
        matrix_identity(frame, matrices, rows, wanted == SQUARE_VECTORS ? rows : count);
    op_copy_into(frame, matrix_block(frame, left, 0, count, 0, count),
                 op_adjoint(frame, rows_in_order(frame, jacobi.vectors, order)));
    spectrum.left = op_qr_product(frame, &qr, false, left);
    spectrum.right =
        orthonormal(frame, op_adjoint(frame, rows_in_order(frame, jacobi.rotated, order)));
    return spectrum;
}

struct spectrum op_svd(struct frame *frame, const struct view *matrices,
                       enum singular_vectors wanted) {
    if (!check_matrices(frame, matrices))
        return (struct spectrum){&failed_view, &failed_view, &failed_view};
    if (height_of(matrices) >= width_of(matrices))
        return of_tall(frame, matrices, wanted);
    struct spectrum adjoints = of_tall(frame, op_adjoint(frame, matrices), wanted);
    return (struct spectrum){adjoints.right, adjoints.values, adjoints.left};
}

const struct view *op_solve_by_svd(struct frame *frame, const struct view *matrices,
                                   const struct view *sides, double cutoff,
                                   const struct view **ranks, const struct view **values) {
    check_sides(frame, matrices, sides);
    struct spectrum svd = op_svd(frame, matrices, ONE_FOR_EACH_VALUE);
    const struct view *largest =
        matrix_rows(frame, svd.values, 0, smaller(height_of(svd.values), 1));
    const struct view *counts = OP(frame, gt, svd.values, OP(frame, mul, largest, REAL(cutoff)));
    *ranks = op_reduce_away(frame, REDUCE_SUM, counts, whole_matrix | 1u << MATRIX_PART);
    *values = svd.values;
    const struct view *shares = matrix_product(frame, op_adjoint(frame, svd.left), sides);
    return matrix_product(frame, svd.right,
                          OP(frame, where, counts, OP(frame, div, shares, svd.values), REAL(0)));
}
