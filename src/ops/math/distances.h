/* Distances between rows, and changes of their lengths. `order` is that of the norm. */
#ifndef ANYGPU_OPS_MATH_DISTANCES_H
#define ANYGPU_OPS_MATH_DISTANCES_H

#include "ops/core/frame.h"

/* [..., p, width] and [..., r, width] -> [..., p, r] */
const struct view *op_cdist(struct frame *, const struct view *first, const struct view *second,
                            double order);
const struct view *op_cdist_gradient(struct frame *, const struct view *gradient,
                                     const struct view *first, const struct view *second,
                                     double order, const struct view *distances);

/* Between each row of a matrix and each later one, as a vector. The first of these waits. */
const struct view *op_pdist(struct frame *, const struct view *rows, double order);
const struct view *op_pdist_gradient(struct frame *, const struct view *gradient,
                                     const struct view *rows, double order);

/* Scales down each slice along `dimension` whose norm is above `limit`. */
const struct view *op_renorm(struct frame *, const struct view *input, int dimension, double order,
                             double limit);
/* Applies op_renorm, in place, to the rows of the matrix `table` that `index` names. */
void op_embedding_renorm(struct frame *, const struct view *table, const struct view *index,
                         double order, double limit);

/* Gives each slice of `directions` along `dimension` its own of `lengths`. `norms` receives theirs.
 */
const struct view *op_weight_norm(struct frame *, const struct view *directions,
                                  const struct view *lengths, int dimension,
                                  const struct view **norms);
/* Of the directions and the lengths. */
void op_weight_norm_gradients(struct frame *, const struct view *gradient,
                              const struct view *directions, const struct view *lengths,
                              const struct view *norms, const struct view *results[2]);

#endif
