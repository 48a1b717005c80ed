/* Distances between rows, and normalization of rows. `order` is the p of the p-norm. */
#ifndef ANYGPU_OPS_MATH_DISTANCES_H
#define ANYGPU_OPS_MATH_DISTANCES_H

#include "ops/core/frame.h"

/* The distance between each row of [..., p, width] and each row of [..., r, width], as [..., p, r].
 */
const struct view *op_cdist(struct frame *, const struct view *first, const struct view *second,
                            double order);
const struct view *op_cdist_gradient(struct frame *, const struct view *gradient,
                                     const struct view *first, const struct view *second,
                                     double order, const struct view *distances);

/* The distance between each row of a matrix and each later row, as a vector. op_pdist waits for the
 * device. */
const struct view *op_pdist(struct frame *, const struct view *rows, double order);
const struct view *op_pdist_gradient(struct frame *, const struct view *gradient,
                                     const struct view *rows, double order);

/* Scales down each slice along `dimension` whose norm is above `limit`. */
const struct view *op_renorm(struct frame *, const struct view *input, int dimension, double order,
                             double limit);
/* Applies op_renorm, in place, to the rows of the matrix `table` that `index` names. */
void op_embedding_renorm(struct frame *, const struct view *table, const struct view *index,
                         double order, double limit);

/* Weight normalization: scales each slice of `directions` along `dimension` to its length in
 * `lengths`. `norms` receives the slices' norms before the scaling. */
const struct view *op_weight_norm(struct frame *, const struct view *directions,
                                  const struct view *lengths, int dimension,
                                  const struct view **norms);
/* The gradients of the directions and of the lengths, in that order. */
void op_weight_norm_gradients(struct frame *, const struct view *gradient,
                              const struct view *directions, const struct view *lengths,
                              const struct view *norms, const struct view *results[2]);

#endif
