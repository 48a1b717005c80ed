/* Losses and their gradients. */
#ifndef ANYGPU_OPS_LOSSES_H
#define ANYGPU_OPS_LOSSES_H

#include "anygpu/operators.h"
#include "ops/frame.h"

static inline int class_dimension(const struct layout *scores) { return scores->rank > 1; }

const struct view *op_nll_loss(struct frame *, const struct view *input, const struct view *target,
                               ag_reduction);
const struct view *op_nll_loss_gradient(struct frame *, const struct view *gradient,
                                        const struct layout *input, const struct view *target,
                                        ag_reduction);

/* Losses between each element and its own target. */
enum distance { DISTANCE_SQUARED, DISTANCE_ABSOLUTE, DISTANCE_LOGISTIC };

const struct view *op_distance_loss(struct frame *, enum distance, const struct view *input,
                                    const struct view *target, ag_reduction);
const struct view *op_distance_loss_gradient(struct frame *, enum distance, bool of_target,
                                             const struct view *gradient, const struct view *input,
                                             const struct view *target, ag_reduction);

#endif
