#include "ops/linalg/qr.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/linalg/solves.h"
#include "stream/storage.h"

/* Applies some of the reflections, or their adjoint, to the target's rows from `first` on. Together
 * they are 1 - V (1 + D S)^-1 D V*, where D has the taus, and S is V* V above its diagonal. */
static void reflect(struct frame *frame, const struct qr *qr, int64_t first, int64_t count,
                    bool with_adjoint, const struct view *target) {
    if (frame_failed(frame) || view_count(target) == 0)
        return;
    struct frame_mark start = frame_mark(frame);
    int64_t rows = height_of(qr->factors) - first;
    const struct view *taus = matrix_rows(frame, qr->taus, first, count);
    const struct view *vectors =
        op_lu_triangle(frame, matrix_block(frame, qr->factors, first, rows, first, count), false);
    const struct view *weighted = matrix_times(frame, op_adjoint(frame, vectors), taus);
    const struct view *couplings = matrix_product(frame, weighted, vectors);
    target = matrix_rows(frame, target, first, rows);
    const struct view *shares =
        matrix_product(frame, with_adjoint ? op_adjoint(frame, vectors) : weighted, target);
    substitute(frame, with_adjoint ? op_adjoint(frame, couplings) : couplings,
               (struct triangle){!with_adjoint, true}, shares);
    matrix_subtract_product(frame, target, with_adjoint ? op_adjoint(frame, weighted) : vectors,
                            shares);
    frame_keep_only(frame, start, &failed_view);
}

/* Applies some reflections, which have been found, to the columns after them and before `end`. */
static void reflect_right(struct frame *frame, const struct qr *qr, int64_t first, int64_t count,
                          int64_t end) {
    reflect(frame, qr, first, count, true,
            matrix_columns(frame, qr->factors, first + count, end - first - count));
}

static void factor_block(struct frame *frame, const struct qr *qr, int64_t first, int64_t end) {
    for (int64_t count; first < end && !frame_failed(frame); first += count) {
        count = smaller(widest_panel(qr->factors), end - first);
        struct routine routine = routine_for_panels(
            PRIMITIVE_REFLECT,
            matrix_block(frame, qr->factors, first, height_of(qr->factors) - first, first, count));
        routine.outputs[1] = matrix_rows(frame, qr->taus, first, count);
        queue_routine(frame, &routine);
        reflect_right(frame, qr, first, count, end);
    }
}

struct qr op_qr(struct frame *frame, const struct view *matrices) {
    if (!check_matrices(frame, matrices))
        return (struct qr){&failed_view, &failed_view};
    int64_t count = smaller(height_of(matrices), width_of(matrices));
    /* A column's scale changes no reflection, and with these no square overflows. */
    const struct view *scales = matrix_scales(frame, matrices, 1u << MATRIX_ROW);
    struct qr qr = {matrix_copy(frame, OP(frame, div, matrices, scales)),
                    op_zeros(frame, matrices, matrices->dtype,
                             SIZES(batch_of(matrices), count, 1, parts_of(matrices)))};
    for (int64_t first = 0, end; first < count && !frame_failed(frame); first = end) {
        end = smaller(first + largest_block(matrices), count);
        factor_block(frame, &qr, first, end);
        reflect_right(frame, &qr, first, end - first, width_of(matrices));
    }
    qr.factors = matrix_triangle(frame, OP(frame, mul, qr.factors, scales), 0, true, qr.factors);
    return qr;
}

static bool check_reflections(struct frame *frame, const struct qr *qr) {
    if (check_matrices(frame, qr->factors) && check_matrices(frame, qr->taus) &&
        (qr->taus->dtype != qr->factors->dtype || parts_of(qr->taus) != parts_of(qr->factors) ||
         batch_of(qr->taus) != batch_of(qr->factors) ||
         height_of(qr->taus) > smaller(height_of(qr->factors), width_of(qr->factors))))
        frame_reject(frame, "the taus do not fit the reflections");
    return !frame_failed(frame);
}

/* With `is_identity`, a reflection changes no column before its own. */
static const struct view *reflected(struct frame *frame, const struct qr *qr, bool with_adjoint,
                                    const struct view *target, bool is_identity) {
    int64_t count = height_of(qr->taus), size = largest_block(target);
    int64_t blocks = divide_up(count, size);
    for (int64_t done = 0; done < blocks && !frame_failed(frame); done++) {
        int64_t first = (with_adjoint ? done : blocks - 1 - done) * size;
        int64_t skipped = is_identity ? first : 0;
        reflect(frame, qr, first, smaller(size, count - first), with_adjoint,
                matrix_columns(frame, target, skipped, width_of(target) - skipped));
    }
    return target;
}

const struct view *op_qr_columns(struct frame *frame, const struct qr *qr, int64_t columns) {
    if (!check_reflections(frame, qr))
        return &failed_view;
    return reflected(frame, qr, false,
                     matrix_identity(frame, qr->factors, height_of(qr->factors), columns), true);
}

const struct view *op_qr_triangle(struct frame *frame, const struct qr *qr, int64_t rows) {
    return matrix_triangle(frame, matrix_rows(frame, qr->factors, 0, rows), 0, true, NULL);
}

const struct view *op_qr_product(struct frame *frame, const struct qr *qr, bool with_adjoint,
                                 const struct view *matrices) {
    if (!check_reflections(frame, qr) || !check_sides(frame, qr->factors, matrices))
        return &failed_view;
    return reflected(frame, qr, with_adjoint, matrix_copy(frame, matrices), false);
}

const struct view *op_solve_by_qr(struct frame *frame, const struct view *matrices,
                                  const struct view *sides, const struct view **is_deficient) {
    *is_deficient = &failed_view;
    if (!check_sides(frame, matrices, sides))
        return &failed_view;
    int64_t columns = width_of(matrices), count = smaller(height_of(matrices), columns);
    bool is_wide = count < columns;
    struct qr qr = op_qr(frame, is_wide ? op_adjoint(frame, matrices) : matrices);
    const struct view *triangle = matrix_rows(frame, qr.factors, 0, count);
    *is_deficient =
        op_reduce(frame, REDUCE_ANY,
                  OP(frame, logical_not, matrix_real_part(frame, matrix_diagonal(frame, triangle))),
                  EVERY_DIMENSION);
    if (!is_wide)
        return op_solve_triangular(
            frame, triangle, (struct triangle){.upper = true},
            matrix_rows(frame, op_qr_product(frame, &qr, true, sides), 0, count));
    return matrix_product(
        frame, op_qr_columns(frame, &qr, count),
        op_solve_triangular(frame, op_adjoint(frame, triangle), (struct triangle){0}, sides));
}

const struct view *op_squared_residuals(struct frame *frame, const struct view *matrices,
                                        const struct view *solutions, const struct view *sides) {
    const struct view *residuals =
        OP(frame, sub, matrix_product(frame, matrices, solutions), sides);
    return op_adjoint(frame, matrix_squares(frame, residuals, 1u << MATRIX_ROW));
}
