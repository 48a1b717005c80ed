/* One parameter's update, in place. */
#ifndef ANYGPU_OPS_OPTIMIZERS_H
#define ANYGPU_OPS_OPTIMIZERS_H

#include "ops/frame.h"

/* `velocity` starts as zeros, and is not touched if `momentum` is 0. */
void op_sgd_update(struct frame *, const struct view *parameter, const struct view *gradient,
                   const struct view *velocity, double learning_rate, double momentum);

#endif
