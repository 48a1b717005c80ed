/* Optimizer steps. Each function updates one parameter in place, and the planner makes one kernel
 * of it. */
#ifndef ANYGPU_OPS_NN_OPTIMIZERS_H
#define ANYGPU_OPS_NN_OPTIMIZERS_H

#include "ops/core/frame.h"

/* The settings that every optimizer takes. The tensors among them have no dimensions. */
struct optimizer_settings {
    const struct view *learning_rate; /* a number or a tensor */
    double weight_decay;
    bool maximize;
    const struct view *gradient_scale; /* NULL, or what the gradient is divided by, in place */
    const struct view *overflowed;     /* NULL, or a flag that leaves everything as it was */
};

struct sgd {
    struct optimizer_settings settings;
    double momentum, dampening;
    bool nesterov;
    bool first_step; /* the velocity holds nothing yet */
};

/* `velocity` is not touched if the momentum is 0. */
void op_sgd_step(struct frame *, const struct sgd *, const struct view *parameter,
                 const struct view *gradient, const struct view *velocity);

struct adam {
    struct optimizer_settings settings;
    double mean_decay, square_decay, epsilon;
    bool decoupled; /* AdamW's weight decay */
};

struct adam_state {
    const struct view *mean, *square;
    const struct view *largest_square; /* AMSGrad's, or NULL */
    const struct view *step;           /* counts from 1, and has no dimensions */
};

void op_adam_step(struct frame *, const struct adam *, const struct view *parameter,
                  const struct view *gradient, const struct adam_state *);

struct adagrad {
    struct optimizer_settings settings;
    double rate_decay, epsilon;
};

/* `step` counts from 1, and has no dimensions. */
void op_adagrad_step(struct frame *, const struct adagrad *, const struct view *parameter,
                     const struct view *gradient, const struct view *squares,
                     const struct view *step);

#endif
