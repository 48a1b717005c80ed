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

/* The weighted negative log-likelihood of a softmax, which is never stored. The scores are
 * [samples, classes], and not empty. */
struct cross_entropy {
    const struct view *scores, *target;
    struct class_weighting weighting;
    ag_reduction reduction;
};

/* What the gradient needs. A score's log-probability is score - largest - log_total. */
struct cross_entropy_state {
    const struct view *largest, *log_total, *total_weight;
};

/* The loss is of the scores' wide_dtype. */
const struct view *op_cross_entropy(struct frame *, const struct cross_entropy *,
                                    struct cross_entropy_state *state);
const struct view *op_cross_entropy_gradient(struct frame *, const struct view *gradient,
                                             const struct cross_entropy *,
                                             const struct cross_entropy_state *);

/* Losses between each element and its own target. */
enum distance { DISTANCE_SQUARED, DISTANCE_ABSOLUTE, DISTANCE_LOGISTIC };

const struct view *op_distance_loss(struct frame *, enum distance, const struct view *input,
                                    const struct view *target, ag_reduction);
const struct view *op_distance_loss_gradient(struct frame *, enum distance, bool of_target,
                                             const struct view *gradient, const struct view *input,
                                             const struct view *target, ag_reduction);

#endif
