/* Sums of segments of rows, for scatters and for sparse products. Each has one order of summation.
 */
#ifndef ANYGPU_OPS_INDEXING_SEGMENTS_H
#define ANYGPU_OPS_INDEXING_SEGMENTS_H

#include "ops/core/frame.h"

/* A sparse matrix in CSR's form. Only the low 32 bits of a source count. One that is out of range
 * names zeros. The bounds are not checked, but none reads out of bounds. */
struct segments {
    const struct view *sources, *bounds, *weights; /* the last may be NULL */
};

/* For each of `count` rows, the positions in the vector `rows` that name it. A -1 names none. */
struct segments op_segments_by_row(struct frame *, const struct view *rows, int64_t count);

/* Row r of the result combines weights[i] * terms[sources[i]], for i from bounds[r] up to
 * bounds[r + 1], by add, mul, maximum or minimum. The terms are a matrix of floats, and the result
 * has their wide_dtype. Only a sum has weights. */
const struct view *op_combine_segments(struct frame *, enum function combine,
                                       const struct view *terms, struct segments);

/* The same, where the vector `rows` says which of `count` rows each term goes to. */
const struct view *op_combine_by_row(struct frame *, enum function combine,
                                     const struct view *terms, const struct view *rows,
                                     int64_t count);

/* Such a sum, for a program's own sparse matrix. Bounds or columns that do not fit spoil it. */
const struct view *op_sparse_product(struct frame *, const struct view *bounds,
                                     const struct view *columns, const struct view *values,
                                     const struct view *dense);

#endif
