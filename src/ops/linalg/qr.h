/* The QR factorization, by Householder's reflections. matrices.h has the operands' form. */
#ifndef ANYGPU_OPS_LINALG_QR_H
#define ANYGPU_OPS_LINALG_QR_H

#include "ops/linalg/matrices.h"

/* As LAPACK has it. Q is the product of the reflections 1 - tau v v*. Each v is a column below the
 * diagonal of `factors`, under a 1. R is the rest. */
struct qr {
    const struct view *factors;
    const struct view *taus; /* one column */
};

struct qr op_qr(struct frame *, const struct view *matrices);
/* The first columns of Q, which are at least as many as the reflections. */
const struct view *op_qr_columns(struct frame *, const struct qr *, int64_t columns);
/* The first rows of R. */
const struct view *op_qr_triangle(struct frame *, const struct qr *, int64_t rows);
/* Q, or its adjoint, times the matrices. */
const struct view *op_qr_product(struct frame *, const struct qr *, bool with_adjoint,
                                 const struct view *matrices);

/* The least-squares solutions of matrices X = sides, or of several exact ones the shortest. The
 * matrices must have full rank. `is_deficient` gets a bool that says if one plainly has not. */
const struct view *op_solve_by_qr(struct frame *, const struct view *matrices,
                                  const struct view *sides, const struct view **is_deficient);

/* For each column of the sides, as one real column: the squared norm of matrices X - sides. */
const struct view *op_squared_residuals(struct frame *, const struct view *matrices,
                                        const struct view *solutions, const struct view *sides);

#endif
