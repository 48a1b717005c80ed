/* Operators that pick elements by a mask, in row-major order. */
#ifndef ANYGPU_OPS_INDEXING_MASKS_H
#define ANYGPU_OPS_INDEXING_MASKS_H

#include "ops/core/frame.h"

enum { ALL_THAT_ARE_TRUE = -1 };

/* The first `count` row-major positions at which a mask is true, with `filler` for any that are
 * lacking. A count of ALL_THAT_ARE_TRUE waits for the device. */
const struct view *op_true_positions(struct frame *, const struct view *mask, int64_t count,
                                     int64_t filler);

/* Gives one vector of indices for each dimension of the mask, which together name its true
 * elements. Like op_masked_select, it waits for the device. */
void op_mask_indices(struct frame *, const struct view *mask, const struct view **indices);
const struct view *op_masked_select(struct frame *, const struct view *input,
                                    const struct view *mask);
/* The [count, dimensions] indices of the nonzero elements. `count` and `filler` are as for
 * op_true_positions. */
const struct view *op_nonzero(struct frame *, const struct view *input, int64_t count,
                              int64_t filler);

/* The input, with the elements of `source` in turn where the mask is true. */
const struct view *op_masked_scatter(struct frame *, const struct view *input,
                                     const struct view *mask, const struct view *source);

/* Puts `filler` below, or else above, a diagonal of each matrix. */
const struct view *op_triangular(struct frame *, const struct view *input, int64_t diagonal,
                                 bool upper, const struct view *filler);

/* The [2, count] rows and columns of the elements that op_triangular keeps in a matrix of `shape`.
 * Waits for the device. */
const struct view *op_triangular_indices(struct frame *, struct stream *, ag_dtype,
                                         const struct layout *shape, int64_t diagonal, bool upper);

#endif
