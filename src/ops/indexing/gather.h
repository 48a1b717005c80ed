/* Operators that pick elements by position. An index that is out of range spoils the result.
 * Only op_index, op_index_put, op_take and op_put accept negative indices. */
#ifndef ANYGPU_OPS_INDEXING_GATHER_H
#define ANYGPU_OPS_INDEXING_GATHER_H

#include "ops/core/frame.h"

/* Whether an index of shape `index` may gather from, or scatter to, a tensor of shape `tensor`. */
bool op_index_fits(struct frame *, const struct layout *tensor, int dimension,
                   const struct layout *index);
/* Repeats an index of one dimension, or none, across the other dimensions of `shape`. */
const struct view *op_spread_index(struct frame *, const struct view *index,
                                   const struct layout *shape, int dimension);

/* `index` has the source's rank, and the result has its shape. */
const struct view *op_gather(struct frame *, const struct view *source, int dimension,
                             const struct view *index);
/* Like op_gather, for an index that an operator made itself. A value that is out of range gives
 * zero, and is no fault. */
const struct view *op_gather_unchecked(struct frame *, const struct view *source, int dimension,
                                       const struct view *index);
/* Like op_gather_unchecked, but picks whole slices along the first dimension. */
const struct view *op_rows_unchecked(struct frame *, const struct view *source,
                                     const struct view *index);
/* Picks whole slices along `dimension`. `index` has one dimension, or none. */
const struct view *op_index_select(struct frame *, const struct view *source, int dimension,
                                   const struct view *index);

/* NumPy's indexing by arrays: one for each dimension of the tensor, or NULL to take it whole. */
const struct view *op_index(struct frame *, const struct view *source,
                            const struct view *const *indices);
/* Writes `values` to the elements that op_index would read. ops/indexing/scatter.h describes
 * `combine`. */
void op_index_put(struct frame *, enum function combine, const struct view *target,
                  const struct view *const *indices, const struct view *values);

/* op_index and op_index_put with one index, which counts the tensor's elements in row-major order.
 * For op_put, the index and the values have equally many elements. */
const struct view *op_take(struct frame *, const struct view *source, const struct view *index);
void op_put(struct frame *, enum function combine, const struct view *target,
            const struct view *index, const struct view *values);

#endif
