/* Hinge losses over [samples, classes]: each wrong class must score a margin below the right. */
#ifndef ANYGPU_OPS_NN_MARGIN_LOSSES_H
#define ANYGPU_OPS_NN_MARGIN_LOSSES_H

#include "ops/nn/losses.h"

struct multi_margin {
    const struct view *scores;
    const struct view *target;  /* [samples] */
    const struct view *weights; /* one for each class, or NULL */
    double margin;
    bool squared;
    ag_reduction reduction;
};

const struct view *op_multi_margin_loss(struct frame *, const struct multi_margin *);
const struct view *op_multi_margin_loss_gradient(struct frame *, const struct view *gradient,
                                                 const struct multi_margin *);

/* Each row of `labels` lists right classes, up to a -1. `is_right` receives 1 for those, else 0. */
const struct view *op_multilabel_margin_loss(struct frame *, const struct view *scores,
                                             const struct view *labels, ag_reduction,
                                             const struct view **is_right);
const struct view *op_multilabel_margin_loss_gradient(struct frame *, const struct view *gradient,
                                                      const struct view *scores,
                                                      const struct view *labels, ag_reduction);

#endif
