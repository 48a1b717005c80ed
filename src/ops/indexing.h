/* Operators that pick elements by position. Indices are never negative; one that is out of range
 * is reported by the next wait. */
#ifndef ANYGPU_OPS_INDEXING_H
#define ANYGPU_OPS_INDEXING_H

#include "ops/frame.h"

/* `index` has the source's rank, and the result has its shape. */
const struct view *op_gather(struct frame *, const struct view *source, int dimension,
                             const struct view *index);
/* `index` has one dimension, or none. */
const struct view *op_index_select(struct frame *, const struct view *source, int dimension,
                                   const struct view *index);

/* Adds each row of `gradient`, [..., width], to the row of a [rows, width] table that `index`
 * names, unless that is `skipped`. */
const struct view *op_embedding_gradient(struct frame *, const struct view *gradient,
                                         const struct view *index, int64_t rows, int64_t skipped);

/* Waits, since the result's length depends on the mask. */
const struct view *op_masked_select(struct frame *, const struct view *input,
                                    const struct view *mask);

/* Puts the number `filler` below, or else above, a diagonal of each matrix. */
const struct view *op_triangle(struct frame *, const struct view *input, int64_t diagonal,
                               bool upper, const struct view *filler);

/* The parts are of one dtype. */
const struct view *op_concatenate(struct frame *, const struct view *const *parts, int count,
                                  int dimension);

#endif
