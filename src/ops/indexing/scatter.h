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
/* The index is int64, and -1 in it means to pass over. */
void op_scatter_checked(struct frame *, enum function combine, const struct view *target,
                        int dimension, const struct view *index, const struct view *values);
/* The same, where no two different values meet. It is one kernel. */
void op_place(struct frame *, const struct view *target, int dimension, const struct view *index,
              const struct view *values);

/* By a sum, product, mean or extreme. An element that gets values counts its own only if asked. */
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
