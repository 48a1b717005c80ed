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

struct class_weighting {
    const struct view *weights; /* one for each class, or NULL */
    int64_t ignored;            /* samples of this class do not count */
};

/* A mean divides by `total_weight`, that of the samples which count. */
const struct view *op_weighted_nll_loss(struct frame *, const struct view *input,
                                        const struct view *target, const struct class_weighting *,
                                        ag_reduction, const struct view **total_weight);
const struct view *op_weighted_nll_loss_gradient(struct frame *, const struct view *gradient,
                                                 const struct layout *input,
                                                 const struct view *target,
                                                 const struct class_weighting *, ag_reduction,
                                                 const struct view *total_weight);

/* Losses between each element and its own target. */
enum distance { DISTANCE_SQUARED, DISTANCE_ABSOLUTE, DISTANCE_LOGISTIC };

const struct view *op_distance_loss(struct frame *, enum distance, const struct view *input,
                                    const struct view *target, ag_reduction);
const struct view *op_distance_loss_gradient(struct frame *, enum distance, bool of_target,
                                             const struct view *gradient, const struct view *input,
                                             const struct view *target, ag_reduction);

#endif
