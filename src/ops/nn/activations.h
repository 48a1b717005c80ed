/* Softmax, GELU, dropout, ELU and GLU. Each is a composition that the planner fuses into one
 * kernel. */
#ifndef ANYGPU_OPS_NN_ACTIVATIONS_H
#define ANYGPU_OPS_NN_ACTIVATIONS_H

#include "ops/math/random.h"

const struct view *op_softmax(struct frame *, const struct view *input, int dimension,
                              bool logarithm);
const struct view *op_softmax_gradient(struct frame *, const struct view *gradient,
                                       const struct view *result, int dimension, bool logarithm);

/* `approximate` asks for GELU's approximation by tanh. */
const struct view *op_gelu(struct frame *, const struct view *input, bool approximate);
const struct view *op_gelu_gradient(struct frame *, const struct view *gradient,
                                    const struct view *input, bool approximate);

/* A dropout mask, which is true where an element is kept. Dimensions of the input after the first
 * `independent` share one draw. */
const struct view *op_dropout_mask(struct frame *, const struct generator *,
                                   const struct view *input, int independent, double probability);
/* Multiplies the input by the mask and by `scale`. Applied to a gradient, this is also dropout's
 * backward pass. */
const struct view *op_dropout(struct frame *, const struct view *input, const struct view *mask,
                              double scale);

static inline double dropout_scale(double probability) {
    return probability < 1 ? 1 / (1 - probability) : 0;
}

struct elu {
    double alpha, scale, input_scale;
};

const struct view *op_elu(struct frame *, const struct view *input, const struct elu *);
/* `saved` is ELU's input, or its result if `is_result` is true. */
const struct view *op_elu_gradient(struct frame *, const struct view *gradient,
                                   const struct view *saved, bool is_result, const struct elu *);

/* GLU: the first half along `dimension`, times the sigmoid of the second half. */
const struct view *op_glu(struct frame *, const struct view *input, int dimension);
const struct view *op_glu_gradient(struct frame *, const struct view *gradient,
                                   const struct view *input, int dimension);

#endif
