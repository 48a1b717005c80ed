/* Connectionist temporal classification (Graves and others, 2006). An alignment passes through
 * states: the labels of a target, with a blank before, between and after them. */
#ifndef ANYGPU_OPS_NN_CTC_H
#define ANYGPU_OPS_NN_CTC_H

#include "ops/core/frame.h"

struct ctc {
    const struct view *log_probabilities; /* [time, batch, classes] */
    const struct view *targets;           /* [batch, labels], or all of them in one vector */
    const int64_t *times, *lengths;       /* of each sample's input and target, on the host */
    int64_t blank;
};

/* Each sample's loss. `forward` receives the log-probabilities of [batch, time, states]. */
const struct view *op_ctc_loss(struct frame *, const struct ctc *, const struct view **forward);
/* As in PyTorch, this gradient is right only if the log-probabilities come from a softmax. */
const struct view *op_ctc_loss_gradient(struct frame *, const struct ctc *,
                                        const struct view *gradient, const struct view *losses,
                                        const struct view *forward, bool zeroes_infinities);

#endif
