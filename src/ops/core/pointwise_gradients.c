/* Each input's gradient is a row of ir/functions.def, applied to the result's gradient and to up to
 * two saved values. An input with no rule takes the result's gradient as it is. */
#include "ops/core/pointwise.h"

struct rule {
    enum function function;
    enum saved arguments[MAX_INPUTS - 1];
};

#define RULE(function, ...)                                                                        \
    {                                                                                              \
        FUNCTION_##function, { __VA_ARGS__ }                                                       \
    }
#define FIRST SAVED_FIRST
#define SECOND SAVED_SECOND
#define RESULT SAVED_RESULT
#define NOTHING SAVED_COUNT

_Static_assert(FUNCTION_copy == 0, "a rule that is left out must be a copy");

static const struct rule rules[FUNCTION_COUNT][MAX_INPUTS] = {
    [FUNCTION_neg] = {RULE(neg, NOTHING)},
    [FUNCTION_abs] = {RULE(abs_gradient, FIRST)},
    [FUNCTION_sign] = {RULE(zero_gradient, NOTHING)},
    [FUNCTION_floor] = {RULE(zero_gradient, NOTHING)},
    [FUNCTION_ceil] = {RULE(zero_gradient, NOTHING)},
    [FUNCTION_round] = {RULE(zero_gradient, NOTHING)},
    [FUNCTION_relu] = {RULE(relu_gradient, RESULT)},
    [FUNCTION_reciprocal] = {RULE(reciprocal_gradient, RESULT)},
    [FUNCTION_sqrt] = {RULE(sqrt_gradient, RESULT)},
    [FUNCTION_rsqrt] = {RULE(rsqrt_gradient, RESULT)},
    [FUNCTION_exp] = {RULE(mul, RESULT)},
    [FUNCTION_log] = {RULE(div, FIRST)},
    [FUNCTION_log1p] = {RULE(log1p_gradient, FIRST)},
    [FUNCTION_sin] = {RULE(sin_gradient, FIRST)},
    [FUNCTION_cos] = {RULE(cos_gradient, FIRST)},
    [FUNCTION_tanh] = {RULE(tanh_gradient, RESULT)},
    [FUNCTION_sigmoid] = {RULE(sigmoid_gradient, RESULT)},
    [FUNCTION_silu] = {RULE(silu_gradient, FIRST)},
    [FUNCTION_sub] = {RULE(copy, NOTHING), RULE(neg, NOTHING)},
    [FUNCTION_mul] = {RULE(mul, SECOND), RULE(mul, FIRST)},
    [FUNCTION_div] = {RULE(div, SECOND), RULE(divisor_gradient, FIRST, SECOND)},
    [FUNCTION_pow] = {RULE(base_gradient, FIRST, SECOND), RULE(exponent_gradient, FIRST, SECOND)},
    [FUNCTION_maximum] = {RULE(maximum_gradient, FIRST, SECOND),
                          RULE(maximum_gradient, SECOND, FIRST)},
    [FUNCTION_minimum] = {RULE(maximum_gradient, SECOND, FIRST),
                          RULE(maximum_gradient, FIRST, SECOND)},
    [FUNCTION_where] = {[1] = RULE(where_true_gradient, FIRST), RULE(where_false_gradient, FIRST)},
    [FUNCTION_clamp] = {RULE(equal_gradient, FIRST, RESULT)}, /* and see bound_gradient */
};

static bool is_bound(enum function function, int input) {
    return function == FUNCTION_clamp && input > 0;
}

/* Where clamp's bounds cross, the upper one wins. Telling that takes three saved values. */
static const struct view *bound_gradient(struct frame *frame, bool upper,
                                         const struct view *gradient,
                                         const struct view saved[SAVED_COUNT]) {
    const struct view *input = &saved[FIRST], *low = &saved[SECOND], *result = &saved[RESULT];
    const struct view *chosen =
        upper ? OP(frame, logical_or, OP(frame, gt, input, result), OP(frame, gt, low, result))
              : OP(frame, logical_and, OP(frame, lt, input, result), OP(frame, eq, low, result));
    return OP(frame, where, chosen, gradient, REAL(0));
}

bool pointwise_gradient_needs(enum function function, int input, enum saved saved) {
    if (is_bound(function, input))
        return true;
    const struct rule *rule = &rules[function][input];
    for (int i = 1; i < functions[rule->function].arity; i++)
        if (rule->arguments[i - 1] == saved)
            return true;
    return false;
}

const struct view *op_pointwise_gradient(struct frame *frame, enum function function, int input,
                                         const struct view *gradient,
                                         const struct view saved[SAVED_COUNT]) {
    if (is_bound(function, input))
        return bound_gradient(frame, input == 2, gradient, saved);
    const struct rule *rule = &rules[function][input];
    if (rule->function == FUNCTION_copy)
        return gradient;
    const struct view *arguments[MAX_INPUTS] = {gradient};
    for (int i = 1; i < functions[rule->function].arity; i++)
        arguments[i] = &saved[rule->arguments[i - 1]];
    return op_pointwise(frame, rule->function, arguments);
}
