/* Pointwise operators: any row of ir/functions.def, with broadcasting and type promotion. */
#ifndef ANYGPU_OPS_CORE_POINTWISE_H
#define ANYGPU_OPS_CORE_POINTWISE_H

#include "ops/core/frame.h"

/* OP(frame, add, x, y) */
#define OP(frame, function, ...)                                                                   \
    op_pointwise(frame, FUNCTION_##function, (const struct view *[MAX_INPUTS]){__VA_ARGS__})
#define OP_AS(frame, dtype, function, ...)                                                         \
    op_pointwise_as(frame, dtype, FUNCTION_##function,                                             \
                    (const struct view *[MAX_INPUTS]){__VA_ARGS__})
#define OP_INTO(frame, target, function, ...)                                                      \
    op_pointwise_into(frame, target, FUNCTION_##function,                                          \
                      (const struct view *[MAX_INPUTS]){__VA_ARGS__})

const struct view *op_pointwise(struct frame *, enum function, const struct view *const *inputs);
/* Computes in the wide_dtype of the inputs and `dtype` together, and rounds to `dtype`. */
const struct view *op_pointwise_as(struct frame *, ag_dtype dtype, enum function,
                                   const struct view *const *inputs);
void op_pointwise_into(struct frame *, const struct view *target, enum function,
                       const struct view *const *inputs);

/* inputs[0] + scale * function(inputs[1], inputs[2]), written over `target` unless that is NULL. */
const struct view *op_add_combined(struct frame *, const struct view *target, enum function,
                                   const struct view *const *inputs, const struct view *scale);

/* Widens `shape` so that `other` broadcasts to it. */
bool broadcast_shape(struct frame *, struct layout *shape, const struct layout *other);
/* Whether values of shape `source` may be written over `target`. */
bool check_writable(struct frame *, const struct view *target, const struct layout *source);

/* A gradient rule reads from an array that holds the function's inputs, and then its result. */
enum { POINTWISE_RESULT = MAX_INPUTS, POINTWISE_SAVES };

/* Rejects an input that has no gradient rule. Otherwise returns the places in that array which the
 * rule reads, one bit each. */
unsigned pointwise_gradient_needs(struct frame *, enum function, int input);
/* The gradient of one input, in the result's shape. */
const struct view *op_pointwise_gradient(struct frame *, enum function, int input,
                                         const struct view *gradient,
                                         const struct view saved[POINTWISE_SAVES]);

#endif
