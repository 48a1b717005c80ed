/* Sums of segments of rows, for scatters and for sparse products. Each has one order of summation.
 */
#ifndef ANYGPU_OPS_INDEXING_SEGMENTS_H
#define ANYGPU_OPS_INDEXING_SEGMENTS_H

#include "ops/core/frame.h"

/* Row r of the result is the sum of weights[i] * terms[sources[i]], for i from bounds[r] up to
 * bounds[r + 1]. That is the product of a sparse matrix in CSR's form and the matrix `terms`, which
 * are floats. The weights may be NULL. The result has the terms' wide_dtype.
 *
 * The vectors `sources` and `bounds` are not checked, but no value in them reads out of bounds. */
const struct view *op_sum_segments(struct frame *, const struct view *terms,
                                   const struct view *sources, const struct view *bounds,
                                   const struct view *weights);

/* The same, for a program's own sparse matrix. Bounds or columns that do not fit spoil the result.
 */
const struct view *op_sparse_product(struct frame *, const struct view *bounds,
                                     const struct view *columns, const struct view *values,
                                     const struct view *dense);

#endif
