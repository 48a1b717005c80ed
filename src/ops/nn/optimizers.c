#include "ops/nn/optimizers.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"

#include <math.h>

static void store(struct frame *frame, const struct optimizer_settings *settings,
                  const struct view *target, const struct view *value) {
    if (settings->overflowed)
        OP_INTO(frame, target, unless, value, settings->overflowed, target);
    else
        OP_INTO(frame, target, copy, value);
}

/* The gradient after unscaling, any negation and weight decay, in its wide_dtype. */
static const struct view *effective_gradient(struct frame *frame,
                                             const struct optimizer_settings *settings,
                                             const struct view *parameter,
                                             const struct view *gradient, double weight_decay) {
    const struct view *direction = op_widen(frame, gradient);
    if (settings->gradient_scale) {
        direction = OP(frame, div, direction, settings->gradient_scale);
        store(frame, settings, gradient, direction);
    }
    direction = settings->maximize ? OP(frame, neg, direction) : direction;
    return weight_decay != 0 ? OP(frame, add_scaled, direction, parameter, REAL(weight_decay))
                             : direction;
}

void op_sgd_step(struct frame *frame, const struct sgd *sgd, const struct view *parameter,
                 const struct view *gradient, const struct view *velocity) {
    const struct optimizer_settings *settings = &sgd->settings;
    const struct view *direction =
        effective_gradient(frame, settings, parameter, gradient, settings->weight_decay);
    if (sgd->momentum != 0) {
        const struct view *next = direction;
        if (!sgd->first_step)
            next = OP(frame, add_scaled,
                      sgd->dampening != 0 ? OP(frame, mul, direction, REAL(1 - sgd->dampening))
                                          : direction,
                      velocity, REAL(sgd->momentum));
        store(frame, settings, velocity, next);
        direction =
            sgd->nesterov ? OP(frame, add_scaled, direction, next, REAL(sgd->momentum)) : next;
    }
    store(frame, settings, parameter,
          OP(frame, sub_scaled, parameter, direction, settings->learning_rate));
}

/* 1 - decay^step, which a subtraction would get wrong in the early steps. */
static const struct view *bias_correction(struct frame *frame, ag_dtype dtype, double decay,
                                          const struct view *step) {
    return OP(frame, neg, OP(frame, expm1, OP_AS(frame, dtype, mul, step, REAL(log(decay)))));
}

void op_adam_step(struct frame *frame, const struct adam *adam, const struct view *parameter,
                  const struct view *gradient, const struct adam_state *state) {
    const struct optimizer_settings *settings = &adam->settings;
    ag_dtype wide = wide_dtype(parameter->dtype);
    const struct view *rate = OP(frame, div, settings->learning_rate,
                                 bias_correction(frame, wide, adam->mean_decay, state->step));
    const struct view *root =
        OP(frame, rsqrt, bias_correction(frame, wide, adam->square_decay, state->step));

    const struct view *direction = effective_gradient(frame, settings, parameter, gradient,
                                                      adam->decoupled ? 0 : settings->weight_decay);
    const struct view *mean = OP(frame, lerp, state->mean, direction, REAL(1 - adam->mean_decay));
    const struct view *square =
        OP(frame, add_scaled, OP_AS(frame, wide, mul, state->square, REAL(adam->square_decay)),
           OP(frame, square, direction), REAL(1 - adam->square_decay));
    store(frame, settings, state->mean, mean);
    store(frame, settings, state->square, square);
    if (state->largest_square) {
        square = OP(frame, maximum, state->largest_square, square);
        store(frame, settings, state->largest_square, square);
    }

    const struct view *start = parameter;
    if (adam->decoupled && settings->weight_decay != 0)
        start = OP(frame, sub_scaled, parameter,
                   OP_AS(frame, wide, mul, parameter, REAL(settings->weight_decay)),
                   settings->learning_rate);
    const struct view *spread =
        OP(frame, add_scaled, REAL(adam->epsilon), OP(frame, sqrt, square), root);
    store(frame, settings, parameter,
          OP(frame, sub_scaled, start, OP(frame, div, mean, spread), rate));
}

void op_adagrad_step(struct frame *frame, const struct adagrad *adagrad,
                     const struct view *parameter, const struct view *gradient,
                     const struct view *squares, const struct view *step) {
    const struct optimizer_settings *settings = &adagrad->settings;
    const struct view *slowing =
        OP_AS(frame, wide_dtype(parameter->dtype), add_scaled, REAL(1 - adagrad->rate_decay), step,
              REAL(adagrad->rate_decay));
    const struct view *rate = OP(frame, div, settings->learning_rate, slowing);
    const struct view *direction =
        effective_gradient(frame, settings, parameter, gradient, settings->weight_decay);
    const struct view *total = OP(frame, add_scaled, squares, direction, direction);
    store(frame, settings, squares, total);
    const struct view *spread = OP(frame, add, OP(frame, sqrt, total), REAL(adagrad->epsilon));
    store(frame, settings, parameter,
          OP(frame, sub_scaled, parameter, OP(frame, div, direction, spread), rate));
}
