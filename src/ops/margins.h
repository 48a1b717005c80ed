/* Hinge losses over [samples, classes]: each wrong class must score a margin below the right. */
#ifndef ANYGPU_OPS_MARGINS_H
#define ANYGPU_OPS_MARGINS_H

#include "ops/losses.h"

struct hinge {
    const struct view *scores;
    const struct view *target;  /* [samples] */
    const struct view *weights; /* one for each class, or NULL */
    double margin;
    bool squared;
    ag_reduction reduction;
};

const struct view *op_hinge_loss(struct frame *, const struct hinge *);
const struct view *op_hinge_loss_gradient(struct frame *, const struct view *gradient,
                                          const struct hinge *);

/* Each row of `labels` lists right classes, up to a -1. `is_right` receives 1 for those, else 0. */
const struct view *op_multilabel_loss(struct frame *, const struct view *scores,
                                      const struct view *labels, ag_reduction,
                                      const struct view **is_right);
const struct view *op_multilabel_loss_gradient(struct frame *, const struct view *gradient,
                                               const struct view *scores, const struct view *labels,
                                               ag_reduction);

#endif
