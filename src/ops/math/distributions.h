/* Random numbers of other distributions than those of ops/math/random.h. A parameter that is out of
 * range in a tensor spoils the result. */
#ifndef ANYGPU_OPS_MATH_DISTRIBUTIONS_H
#define ANYGPU_OPS_MATH_DISTRIBUTIONS_H

#include "ops/math/random.h"

/* The next four functions draw a tensor with the dtype and shape of `model`. */
const struct view *op_exponential(struct frame *, const struct generator *,
                                  const struct view *model, double rate);
const struct view *op_cauchy(struct frame *, const struct generator *, const struct view *model,
                             double median, double width);
const struct view *op_log_normal(struct frame *, const struct generator *, const struct view *model,
                                 double mean, double deviation);
const struct view *op_geometric(struct frame *, const struct generator *, const struct view *model,
                                double probability);
const struct view *op_bernoulli_of(struct frame *, const struct generator *,
                                   const struct view *model, const struct view *probabilities);

/* The next functions draw one sample for each element of their parameters. Either parameter of
 * op_normal_of may be a number. */
const struct view *op_normal_of(struct frame *, const struct generator *, const struct view *means,
                                const struct view *deviations);
const struct view *op_poisson(struct frame *, const struct generator *, const struct view *rates);
const struct view *op_binomial(struct frame *, const struct generator *, const struct view *counts,
                               const struct view *probabilities);
const struct view *op_gamma(struct frame *, const struct generator *, const struct view *shapes);
/* Each vector along the last dimension holds the concentrations of one Dirichlet sample. */
const struct view *op_dirichlet(struct frame *, const struct generator *,
                                const struct view *concentrations);

/* Draws `count` positions from each row, in proportion to the row's weights. */
const struct view *op_multinomial(struct frame *, const struct generator *,
                                  const struct view *weights, int64_t count, bool replaces);
const struct view *op_randperm(struct frame *, const struct generator *, int64_t count);

/* The slopes of a randomized leaky ReLU: uniform from `low` to `high` where the input is not
 * positive, and 1 elsewhere. */
const struct view *op_rrelu_slopes(struct frame *, const struct generator *,
                                   const struct view *input, double low, double high);

#endif
