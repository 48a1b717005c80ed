/* Pointwise operators that take more than one row of ir/functions.def. */
#ifndef ANYGPU_OPS_MATH_ARITHMETIC_H
#define ANYGPU_OPS_MATH_ARITHMETIC_H

#include "ops/core/frame.h"

enum division { TRUNCATED_QUOTIENT, FLOORED_QUOTIENT, TRUNCATED_REMAINDER, FLOORED_REMAINDER };

/* An integer divisor of 0 spoils the result. */
const struct view *op_divide(struct frame *, enum division, const struct view *dividend,
                             const struct view *divisor);

/* The next float of the same dtype, in the direction of `towards`. */
const struct view *op_next_after(struct frame *, const struct view *input,
                                 const struct view *towards);

/* The replacements are for NaN, infinity and its negative. */
const struct view *op_nan_to_num(struct frame *, const struct view *input,
                                 const double replacements[3]);

const struct view *op_round_to_places(struct frame *, const struct view *input, int places);

/* The chain rule, where `slope` is a row that gives the derivative at `operands`. If it `masks`, a
 * slope of zero stops even an infinite gradient. */
const struct view *op_chain_rule(struct frame *, const struct view *gradient, enum function slope,
                                 bool masks, const struct view *const *operands);

/* Of vectors of 3 along `dimension`. The two have one rank. */
const struct view *op_cross(struct frame *, const struct view *first, const struct view *second,
                            int dimension);

/* The function that raises a tensor of dtype `base` to `exponent`. As in PyTorch, a float is raised
 * to the numbers 0.5 and -0.5 by a square root, which differs from a power at -0 and at -infinity,
 * and to 2 and 3 by products, which are cheaper. */
enum function op_power_function(ag_dtype base, const struct view *exponent);

#endif
