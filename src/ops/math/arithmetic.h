/* Pointwise operators that take more than one row of ir/functions.def. */
#ifndef ANYGPU_OPS_MATH_ARITHMETIC_H
#define ANYGPU_OPS_MATH_ARITHMETIC_H

#include "ops/core/frame.h"

enum division { TRUNCATED_QUOTIENT, FLOORED_QUOTIENT, TRUNCATED_REMAINDER, FLOORED_REMAINDER };

/* An integer divisor of 0 spoils the result. */
const struct view *op_divide(struct frame *, enum division, const struct view *dividend,
                             const struct view *divisor);

/* The float of the same dtype that follows each input in the direction of `towards`. */
const struct view *op_next_after(struct frame *, const struct view *input,
                                 const struct view *towards);

/* Replaces NaN, infinity and negative infinity with the three `replacements`, in that order. */
const struct view *op_nan_to_num(struct frame *, const struct view *input,
                                 const double replacements[3]);

const struct view *op_round_to_places(struct frame *, const struct view *input, int places);

/* The chain rule: `gradient` times the function `derivative` of `operands`. If `masks` is true, a
 * derivative of zero gives zero even where the gradient is not finite. */
const struct view *op_chain_rule(struct frame *, const struct view *gradient,
                                 enum function derivative, bool masks,
                                 const struct view *const *operands);

/* The cross products of vectors of size 3 along `dimension`. The operands have the same rank. */
const struct view *op_cross(struct frame *, const struct view *first, const struct view *second,
                            int dimension);

/* The function that raises a tensor of dtype `base` to `exponent`. As in PyTorch, a float is raised
 * to the numbers 0.5 and -0.5 by a square root, which differs from a power at -0 and at -infinity,
 * and to 2 and 3 by products, which are cheaper. */
enum function op_power_function(ag_dtype base, const struct view *exponent);

#endif
