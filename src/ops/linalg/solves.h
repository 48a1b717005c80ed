/* Triangular solves, and the factorizations that rest on them. matrices.h has the operands' form.
 *
 * Pivots are [batch, count] and `info` is [batch], both int32 and as LAPACK has them. So `info` is
 * 0, or else counts from 1 to the first row at which the matrix proved singular or indefinite. */
#ifndef ANYGPU_OPS_LINALG_SOLVES_H
#define ANYGPU_OPS_LINALG_SOLVES_H

#include "ops/linalg/matrices.h"

/* Which part of a square matrix is read. */
struct triangle {
    bool upper;
    bool unit; /* the diagonal is taken for ones */
};

/* Replaces `sides` with the X for which triangles X = sides. */
void substitute(struct frame *, const struct view *triangles, struct triangle,
                const struct view *sides);
const struct view *op_solve_triangular(struct frame *, const struct view *triangles,
                                       struct triangle, const struct view *sides);

/* The lower triangle L for which L L* is the matrix. Only the lower triangle of that is read. */
const struct view *op_cholesky(struct frame *, const struct view *matrices,
                               const struct view **info);
const struct view *op_cholesky_solve(struct frame *, const struct view *lower,
                                     const struct view *sides);

/* P L U, with L below the diagonal of `factors` and U in the rest. */
struct lu {
    const struct view *factors, *pivots, *info;
};

struct lu op_lu(struct frame *, const struct view *matrices, bool pivots);
/* These two do not read `info`. A pivot that is out of range spoils their results. */
const struct view *op_lu_solve(struct frame *, const struct lu *, bool with_adjoint,
                               const struct view *sides);
const struct view *op_lu_permutation(struct frame *, const struct lu *);
const struct view *op_lu_triangle(struct frame *, const struct view *factors, bool upper);

#endif
