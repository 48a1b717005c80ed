/* Each algorithm halves its matrix until a routine can take a piece, and the products between the
 * halves are nearly all of its work. No inverse is formed, so the errors are those of LAPACK.
 * NOLINTBEGIN(misc-no-recursion) */
#include "ops/linalg/solves.h"

#include "base/arithmetic.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "stream/primitives.h"

/* A routine for each column of some matrices. */
static struct routine for_each_column(enum primitive primitive, const struct view *matrices,
                                      const struct view *input, int features) {
    return (struct routine){primitive,
                            .features = features | (parts_of(matrices) == 2 ? ROUTINE_COMPLEX : 0),
                            .tasks = batch_of(matrices) * width_of(matrices),
                            .team = 1,
                            .in_place = true,
                            .inputs = {input},
                            .outputs = {matrices}};
}

void substitute(struct frame *frame, const struct view *triangles, struct triangle triangle,
                const struct view *sides) {
    int64_t side = height_of(triangles);
    if (frame_failed(frame) || view_count(sides) == 0)
        return;
    int64_t most = smaller(largest_block(triangles), view_profile(triangles)->substitution_side);
    if (side <= most) {
        struct routine routine = for_each_column(PRIMITIVE_SUBSTITUTE, sides, triangles,
                                                 (triangle.upper ? ROUTINE_BACKWARDS : 0) |
                                                     (triangle.unit ? ROUTINE_UNIT_DIAGONAL : 0));
        routine.size = routine_for_blocks(PRIMITIVE_SUBSTITUTE, triangles).size;
        routine.rounds = (int64_t)routine.size * (routine.size + 3);
        queue_routine(frame, &routine);
        return;
    }
    int64_t half = first_half(side, most);
    int64_t starts[] = {0, half}, sizes[] = {half, side - half};
    int sooner = triangle.upper, later = !triangle.upper;
    const struct view *solved = matrix_rows(frame, sides, starts[sooner], sizes[sooner]);
    const struct view *rest = matrix_rows(frame, sides, starts[later], sizes[later]);
#define QUARTER(row, column)                                                                       \
    matrix_block(frame, triangles, starts[row], sizes[row], starts[column], sizes[column])
    substitute(frame, QUARTER(sooner, sooner), triangle, solved);
    matrix_subtract_product(frame, rest, QUARTER(later, sooner), solved);
    substitute(frame, QUARTER(later, later), triangle, rest);
}

const struct view *op_solve_triangular(struct frame *frame, const struct view *triangles,
                                       struct triangle triangle, const struct view *sides) {
    if (!check_square(frame, triangles) || !check_sides(frame, triangles, sides))
        return &failed_view;
    const struct view *solutions = matrix_copy(frame, sides);
    substitute(frame, triangles, triangle, solutions);
    return solutions;
}

/* ---- Cholesky */

static void factor_by_cholesky(struct frame *frame, const struct view *matrices, int64_t first,
                               int64_t count, const struct view *info) {
    int64_t rows = height_of(matrices) - first;
    const struct view *panel = matrix_block(frame, matrices, first, rows, first, count);
    if (frame_failed(frame))
        return;
    if (count <= largest_block(matrices)) {
        const struct view *block = matrix_rows(frame, panel, 0, count);
        struct routine routine = routine_for_blocks(PRIMITIVE_CHOLESKY, block);
        routine.first = (int)first, routine.outputs[1] = info;
        queue_routine(frame, &routine);
        /* X L* = B is the transpose of conjugate(L) Y = transpose(B). */
        substitute(frame, op_transpose(frame, op_adjoint(frame, block), MATRIX_ROW, MATRIX_COLUMN),
                   (struct triangle){0},
                   op_transpose(frame, matrix_rows(frame, panel, count, rows - count), MATRIX_ROW,
                                MATRIX_COLUMN));
        return;
    }
    int64_t half = first_half(count, largest_block(matrices));
    factor_by_cholesky(frame, matrices, first, half, info);
    struct frame_mark start = frame_mark(frame);
    const struct view *below = matrix_block(frame, panel, half, rows - half, 0, half);
    matrix_subtract_product(frame,
                            matrix_block(frame, panel, half, rows - half, half, count - half),
                            below, op_adjoint(frame, matrix_rows(frame, below, 0, count - half)));
    frame_keep_only(frame, start, &failed_view);
    factor_by_cholesky(frame, matrices, first + half, count - half, info);
}

const struct view *op_cholesky(struct frame *frame, const struct view *matrices,
                               const struct view **info) {
    *info = &failed_view;
    if (!check_square(frame, matrices))
        return &failed_view;
    *info = op_zeros(frame, matrices, AG_INT32, SIZES(batch_of(matrices)));
    const struct view *lower = matrix_copy(frame, matrices);
    factor_by_cholesky(frame, lower, 0, width_of(matrices), *info);
    return matrix_triangle(frame, lower, 0, false, NULL);
}

const struct view *op_cholesky_solve(struct frame *frame, const struct view *lower,
                                     const struct view *sides) {
    const struct view *solutions = op_solve_triangular(frame, lower, (struct triangle){0}, sides);
    substitute(frame, op_adjoint(frame, lower), (struct triangle){.upper = true}, solutions);
    return solutions;
}

/* ---- LU */

static void swap_rows(struct frame *frame, const struct view *matrices, const struct view *pivots,
                      int64_t first, int features) {
    struct routine routine = for_each_column(PRIMITIVE_SWAP_ROWS, matrices, pivots, features);
    routine.first = (int)first, routine.rounds = pivots->layout.sizes[1];
    queue_routine(frame, &routine);
}

static const struct triangle unit_lower = {.unit = true};

/* Brings the columns up to `end` in line with the `count` before them, which have been factored. */
static void eliminate_right(struct frame *frame, const struct view *factors, int64_t first,
                            int64_t count, int64_t end) {
    int64_t next = first + count, below = height_of(factors) - next;
    const struct view *top = matrix_block(frame, factors, first, count, next, end - next);
    substitute(frame, matrix_block(frame, factors, first, count, first, count), unit_lower, top);
    matrix_subtract_product(frame, matrix_block(frame, factors, next, below, next, end - next),
                            matrix_block(frame, factors, next, below, first, count), top);
}

static void factor_by_elimination(struct frame *frame, const struct lu *lu, int64_t first,
                                  int64_t count, bool pivots) {
    if (frame_failed(frame))
        return;
    if (count > widest_panel(lu->factors)) {
        int64_t half = first_half(count, widest_panel(lu->factors));
        factor_by_elimination(frame, lu, first, half, pivots);
        eliminate_right(frame, lu->factors, first, half, first + count);
        factor_by_elimination(frame, lu, first + half, count - half, pivots);
        return;
    }
    struct routine routine = routine_for_panels(
        PRIMITIVE_ELIMINATE,
        matrix_block(frame, lu->factors, first, height_of(lu->factors) - first, first, count));
    routine.features |= pivots ? 0 : ROUTINE_NO_PIVOTING;
    routine.first = (int)first;
    routine.outputs[1] = op_narrow(frame, lu->pivots, 1, first, count);
    routine.outputs[2] = lu->info;
    queue_routine(frame, &routine);
    if (pivots && count < width_of(lu->factors))
        swap_rows(frame, lu->factors, routine.outputs[1], first, ROUTINE_SPARES_PANEL);
}

struct lu op_lu(struct frame *frame, const struct view *matrices, bool pivots) {
    if (!check_matrices(frame, matrices))
        return (struct lu){&failed_view, &failed_view, &failed_view};
    int64_t batch = batch_of(matrices), count = smaller(height_of(matrices), width_of(matrices));
    struct lu lu = {matrix_copy(frame, matrices),
                    op_zeros(frame, matrices, AG_INT32, SIZES(batch, count)),
                    op_zeros(frame, matrices, AG_INT32, SIZES(batch))};
    factor_by_elimination(frame, &lu, 0, count, pivots);
    if (count < width_of(matrices))
        eliminate_right(frame, lu.factors, 0, count, width_of(matrices));
    return lu;
}

static const struct view *with_pivots_checked(struct frame *frame, const struct lu *lu,
                                              const struct view *result) {
    return op_require(frame, result,
                      OP(frame, logical_and, OP(frame, ge, lu->pivots, INTEGER(1)),
                         OP(frame, le, lu->pivots, INTEGER(height_of(lu->factors)))),
                      "the pivots must be from 1 to the number of rows");
}

static bool check_pivots(struct frame *frame, const struct lu *lu) {
    int64_t count = smaller(height_of(lu->factors), width_of(lu->factors));
    if (lu->pivots->dtype != AG_INT32 ||
        !layout_same_shape(&lu->pivots->layout, SIZES(batch_of(lu->factors), count)))
        frame_reject(frame, "the pivots must be int32, with one for each element of the diagonal");
    return check_matrices(frame, lu->factors);
}

const struct view *op_lu_solve(struct frame *frame, const struct lu *lu, bool with_adjoint,
                               const struct view *sides) {
    if (!check_square(frame, lu->factors) || !check_sides(frame, lu->factors, sides) ||
        !check_pivots(frame, lu))
        return &failed_view;
    const struct view *solutions = matrix_copy(frame, sides);
    const struct view *factors = with_adjoint ? op_adjoint(frame, lu->factors) : lu->factors;
    if (!with_adjoint)
        swap_rows(frame, solutions, lu->pivots, 0, 0);
    substitute(frame, factors, (struct triangle){false, !with_adjoint}, solutions);
    substitute(frame, factors, (struct triangle){true, with_adjoint}, solutions);
    if (with_adjoint)
        swap_rows(frame, solutions, lu->pivots, 0, ROUTINE_BACKWARDS);
    return with_pivots_checked(frame, lu, solutions);
}

const struct view *op_lu_permutation(struct frame *frame, const struct lu *lu) {
    if (!check_pivots(frame, lu))
        return &failed_view;
    int64_t rows = height_of(lu->factors);
    const struct view *permutation = matrix_identity(frame, lu->factors, rows, rows);
    swap_rows(frame, permutation, lu->pivots, 0, ROUTINE_BACKWARDS);
    return with_pivots_checked(frame, lu, permutation);
}

const struct view *op_lu_triangle(struct frame *frame, const struct view *factors, bool upper) {
    if (!check_matrices(frame, factors))
        return &failed_view;
    int64_t rows = height_of(factors), count = smaller(rows, width_of(factors));
    return upper ? matrix_triangle(frame, matrix_rows(frame, factors, 0, count), 0, true, NULL)
                 : matrix_triangle(frame, matrix_columns(frame, factors, 0, count), -1, false,
                                   matrix_identity(frame, factors, rows, count));
}
/* NOLINTEND(misc-no-recursion) */
