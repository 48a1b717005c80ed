/* Loss scaling, which keeps the gradients of float16 training within range. Nothing here waits. */
#ifndef ANYGPU_OPS_NN_LOSS_SCALING_H
#define ANYGPU_OPS_NN_LOSS_SCALING_H

#include "ops/core/frame.h"

/* Multiplies each gradient by `factor`, and sets `overflowed` to 1 if one was not finite. */
void op_unscale(struct frame *, const struct view *const *gradients, int count,
                const struct view *factor, const struct view *overflowed);

struct scale_schedule {
    double growth, backoff;
    int64_t interval; /* steps without an overflow after which the scale grows */
};

/* Updates `scale`, and `streak`, which counts the steps since the last overflow or growth. */
void op_update_scale(struct frame *, const struct view *scale, const struct view *streak,
                     const struct view *overflowed, const struct scale_schedule *);

#endif
