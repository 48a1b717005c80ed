/* Losses between each element and its own target, and their gradients. */
#ifndef ANYGPU_OPS_NN_POINTWISE_LOSSES_H
#define ANYGPU_OPS_NN_POINTWISE_LOSSES_H

#include "ops/nn/losses.h"

enum distance { DISTANCE_SQUARED, DISTANCE_ABSOLUTE, DISTANCE_LOGISTIC };

const struct view *op_distance_loss(struct frame *, enum distance, const struct view *input,
                                    const struct view *target, ag_reduction);
const struct view *op_distance_loss_gradient(struct frame *, enum distance, bool of_target,
                                             const struct view *gradient, const struct view *input,
                                             const struct view *target, ag_reduction);

/* The Huber loss is quadratic within `width` of the target, and linear beyond. `smooth` asks for
 * the smooth L1 loss, whose linear parts have derivatives of 1 and -1. */
struct huber {
    const struct view *input, *target;
    double width;
    bool smooth;
    ag_reduction reduction;
};

const struct view *op_huber_loss(struct frame *, const struct huber *);
const struct view *op_huber_loss_gradient(struct frame *, const struct view *gradient,
                                          const struct huber *);

/* Binary cross entropy of probabilities, not of logits. `weights` may be NULL. */
const struct view *op_binary_cross_entropy(struct frame *, const struct view *input,
                                           const struct view *target, const struct view *weights,
                                           ag_reduction);
const struct view *op_binary_cross_entropy_gradient(struct frame *, const struct view *gradient,
                                                    const struct view *input,
                                                    const struct view *target,
                                                    const struct view *weights, ag_reduction);

#endif
