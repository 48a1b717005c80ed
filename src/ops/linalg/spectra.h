/* Eigenvalues and singular values, by Jacobi's method. matrices.h has the operands' form.
 *
 * These wait for the device after each sweep. They reject a matrix that is not finite. */
#ifndef ANYGPU_OPS_LINALG_SPECTRA_H
#define ANYGPU_OPS_LINALG_SPECTRA_H

#include "ops/linalg/matrices.h"

/* A matrix is left * diagonal(values) * adjoint(right). The values are one real column. */
struct spectrum {
    const struct view *left, *values, *right;
};

/* Of the Hermitian matrices that have these lower triangles. The values ascend, and the left
 * vectors are the right ones. */
struct spectrum op_eigh(struct frame *, const struct view *lower);

enum singular_vectors { NO_VECTORS, ONE_FOR_EACH_VALUE, SQUARE_VECTORS };

/* The values descend. Vectors that are not wanted are NULL. */
struct spectrum op_svd(struct frame *, const struct view *matrices, enum singular_vectors);

/* The shortest of the least-squares solutions of matrices X = sides. Singular values up to `cutoff`
 * times the largest count as 0. Also gives the [batch] int64 ranks, and the singular values. */
const struct view *op_solve_by_svd(struct frame *, const struct view *matrices,
                                   const struct view *sides, double cutoff,
                                   const struct view **ranks, const struct view **values);

#endif
