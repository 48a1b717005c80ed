/* Losses and their gradients. */
#ifndef ANYGPU_OPS_NN_LOSSES_H
#define ANYGPU_OPS_NN_LOSSES_H

#include "anygpu/operators.h"
#include "ops/core/frame.h"

static inline int class_dimension(const struct layout *scores) { return scores->rank > 1; }

const struct view *op_reduce_losses(struct frame *, const struct view *losses, ag_reduction);

/* What the reduction multiplies each of `count` losses by. */
static inline double share_of(ag_reduction reduction, int64_t count) {
    return reduction == AG_MEAN && count > 0 ? 1.0 / (double)count : 1.0;
}

/* Whether `target` has a class number for each sample of `input`. */
bool check_class_target(struct frame *, const struct view *input, const struct view *target);

const struct view *op_nll_loss(struct frame *, const struct view *input, const struct view *target,
                               ag_reduction);
const struct view *op_nll_loss_gradient(struct frame *, const struct view *gradient,
                                        const struct layout *input, const struct view *target,
                                        ag_reduction);

struct class_weighting {
    const struct view *weights; /* one for each class, or NULL */
    int64_t ignored;            /* samples of this class do not count */
};

/* A mean divides by the total weight of the samples that count, which `total_weight` receives. */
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

/* What cross entropy keeps for its gradient. A score's log-probability is score - largest -
 * log_total. */
struct cross_entropy_state {
    const struct view *largest, *log_total, *total_weight;
};

/* The loss is of the scores' wide_dtype. */
const struct view *op_cross_entropy(struct frame *, const struct cross_entropy *,
                                    struct cross_entropy_state *state);
const struct view *op_cross_entropy_gradient(struct frame *, const struct view *gradient,
                                             const struct cross_entropy *,
                                             const struct cross_entropy_state *);

#endif
