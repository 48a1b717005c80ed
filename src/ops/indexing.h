/* Operators that pick elements by position. An index that is out of range is reported by the next
 * wait. Only op_index takes negative ones. */
#ifndef ANYGPU_OPS_INDEXING_H
#define ANYGPU_OPS_INDEXING_H

#include "ops/frame.h"

/* `index` has the source's rank, and the result has its shape. */
const struct view *op_gather(struct frame *, const struct view *source, int dimension,
                             const struct view *index);
/* `index` has one dimension, or none. */
const struct view *op_index_select(struct frame *, const struct view *source, int dimension,
                                   const struct view *index);
/* NumPy's indexing by arrays: one for each dimension of the source, or NULL to take it whole. */
const struct view *op_index(struct frame *, const struct view *source,
                            const struct view *const *indices);

/* Adds each row of `gradient`, [..., width], to the row of a [rows, width] table that `index`
 * names, unless that is `skipped`. */
const struct view *op_embedding_gradient(struct frame *, const struct view *gradient,
                                         const struct view *index, int64_t rows, int64_t skipped);

/* Waits, since the result's length depends on the mask. */
const struct view *op_masked_select(struct frame *, const struct view *input,
                                    const struct view *mask);
/* For each dimension of the mask, the index at which it is true. Waits too. */
void op_mask_indices(struct frame *, const struct view *mask, const struct view **indices);

/* Whether each element equals some candidate. It compares every pair. */
const struct view *op_is_in(struct frame *, const struct view *elements,
                            const struct view *candidates);

/* Puts the number `filler` below, or else above, a diagonal of each matrix. */
const struct view *op_triangle(struct frame *, const struct view *input, int64_t diagonal,
                               bool upper, const struct view *filler);

/* The parts are of one dtype. */
const struct view *op_concatenate(struct frame *, const struct view *const *parts, int count,
                                  int dimension);

#endif
