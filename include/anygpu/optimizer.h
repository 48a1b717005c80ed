/* Optimizers, whose updates are PyTorch's. Failures stick to the scope, as scope.h describes. None
 * of these waits for the device. A step with everything is:
 *
 *     ag_set_learning_rate(optimizer, ag_scheduled_rate(&schedule, step));
 *     ag_zero_grad(optimizer);
 *     ag_backward(ag_scale_loss(optimizer, loss));
 *     ag_clip_gradients(optimizer, 1);
 *     ag_step(optimizer); */
#ifndef ANYGPU_OPTIMIZER_H
#define ANYGPU_OPTIMIZER_H

#include "anygpu/nn.h"

typedef struct ag_optimizer ag_optimizer;

/* A zero asks for the default. */
typedef struct ag_adamw_options {
    double betas[2]; /* 0.9 and 0.999 */
    double epsilon;  /* 1e-8 */
} ag_adamw_options;

/* These two train the parameters that the model has now, and keep them alive. The caller passes the
 * result to ag_optimizer_free. They fail on a setting that is negative or not finite. */
AG_API ag_optimizer *ag_sgd(ag_model *model, double learning_rate, double momentum);
/* `options` may be NULL. */
AG_API ag_optimizer *ag_adamw(ag_model *model, double learning_rate, double weight_decay,
                              const ag_adamw_options *options);
/* NULL is ignored. */
AG_API void ag_optimizer_free(ag_optimizer *optimizer);

/* These hold from the next step on. The second fails unless the optimizer trains `parameter`. */
AG_API ag_status ag_set_learning_rate(ag_optimizer *optimizer, double learning_rate);
AG_API ag_status ag_set_weight_decay(ag_optimizer *optimizer, ag_tensor *parameter, double decay);

/* Drops the gradients of the optimizer's parameters. */
AG_API ag_status ag_zero_grad(ag_optimizer *optimizer);
/* Updates each parameter that has a gradient, or none if a bad index has spoiled any gradient. */
AG_API ag_status ag_step(ag_optimizer *optimizer);

/* Shrinks the gradients, if need be, so that their joint Euclidean norm is at most `limit`. Returns
 * the norm that they had, which belongs to the scope. */
AG_API ag_tensor *ag_clip_gradients(ag_optimizer *optimizer, double limit);

/* Returns `loss` times a factor that keeps float16 gradients from vanishing. The next clip or step
 * divides the gradients by it. If one has overflowed, that step changes nothing, and the factor,
 * which starts at 65,536, is halved. It doubles after 2,000 steps with no overflow. */
AG_API ag_tensor *ag_scale_loss(ag_optimizer *optimizer, ag_tensor *loss);

typedef enum ag_decay { AG_NO_DECAY = 0, AG_LINEAR_DECAY = 1, AG_COSINE_DECAY = 2 } ag_decay;

/* The rate climbs from 0 to `peak` over `warmup_steps`, and then decays to `last` at `steps`. */
typedef struct ag_schedule {
    double peak, last;
    int64_t warmup_steps, steps;
    ag_decay decay;
} ag_schedule;

/* The rate of a step, counted from 0. NaN if the schedule is NULL or its decay is unknown. */
AG_API double ag_scheduled_rate(const ag_schedule *schedule, int64_t step);

#endif
