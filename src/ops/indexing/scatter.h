/* Writing by index, in place. There are no atomics: values that meet in one element are sorted
 * together, and combined in one order.
 *
 * `combine` is copy, for which the last value stays, or an associative function such as add. The
 * index has the target's rank, and the values broadcast to its shape. */
#ifndef ANYGPU_OPS_INDEXING_SCATTER_H
#define ANYGPU_OPS_INDEXING_SCATTER_H

#include "ops/core/reductions.h"

/* An index that is out of range is passed over, and spoils the target. */
void op_scatter(struct frame *, enum function combine, const struct view *target, int dimension,
                const struct view *index, const struct view *values);
/* Like op_scatter, for an index that has been checked already. It is int64, and a -1 in it writes
 * nothing. */
void op_scatter_checked(struct frame *, enum function combine, const struct view *target,
                        int dimension, const struct view *index, const struct view *values);
/* Like op_scatter_checked with copy, where no two different values go to the same element. This
 * takes one kernel. */
void op_place(struct frame *, const struct view *target, int dimension, const struct view *index,
              const struct view *values);

/* Scatters by a sum, product, mean, maximum or minimum. An element that receives values counts its
 * own old value only if `counts_own`. */
void op_scatter_reduce(struct frame *, enum reducer, bool counts_own, const struct view *target,
                       int dimension, const struct view *index, const struct view *values);

/* Adds each row of `gradient`, [..., width], to the row of a [rows, width] table that `index`
 * names, unless that is `skipped`. */
const struct view *op_embedding_gradient(struct frame *, const struct view *gradient,
                                         const struct view *index, int64_t rows, int64_t skipped);

/* The gradient of picking slices along `dimension` from `count`. The last size of `sources` is the
 * gradient's along it, and any others broadcast to those before. A source of -1 is none. */
const struct view *op_sum_by_source(struct frame *, const struct view *gradient, int dimension,
                                    const struct view *sources, int64_t count);

#endif
