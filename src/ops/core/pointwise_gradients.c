/* The GRADIENT rows of ir/functions.def. Each rule is expanded twice: to code that computes the
 * gradient, and to a constant that says which saved values that code reads. */
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/math/arithmetic.h"
#include "stream/storage.h"

#include <math.h>

enum { INPUT_A, INPUT_B, INPUT_C };

/* One step of a rule may meet only numbers, as when ag_number gave an input. An operator needs a
 * tensor to know its device, so the first argument is then made one. */
static const struct view **with_a_tensor(struct frame *frame, const struct view *gradient,
                                         const struct view *arguments[MAX_INPUTS]) {
    for (int i = 0; i < MAX_INPUTS; i++)
        if (arguments[i] && arguments[i]->kind != VIEW_NUMBER)
            return arguments;
    arguments[0] = op_full(frame, view_stream(gradient), wide_dtype(gradient->dtype),
                           &(struct layout){0}, arguments[0]);
    return arguments;
}

/* ir/functions.def has its own REAL and INTEGER, so N cannot use those of ops/core/frame.h. */
#undef REAL
#undef INTEGER
#define N(value)                                                                                   \
    (&(const struct view){.kind = VIEW_NUMBER, .dtype = AG_FLOAT32, .number.real = (value)})
#define G gradient
#define A (&saved[INPUT_A])
#define B (&saved[INPUT_B])
#define C (&saved[INPUT_C])
#define Y (&saved[POINTWISE_RESULT])
#define ARGUMENTS(...)                                                                             \
    with_a_tensor(frame, gradient, (const struct view *[MAX_INPUTS]){__VA_ARGS__})
#define F(row, ...) op_pointwise(frame, FUNCTION_##row, ARGUMENTS(__VA_ARGS__))
#define CHAIN(row, ...)                                                                            \
    op_chain_rule(frame, gradient, FUNCTION_##row, false, ARGUMENTS(__VA_ARGS__))
#define MASKED(row, ...)                                                                           \
    op_chain_rule(frame, gradient, FUNCTION_##row, true, ARGUMENTS(__VA_ARGS__))
#define GRADIENT(name, input, rule)                                                                \
    static const struct view *name##_by_##input(struct frame *frame, const struct view *gradient,  \
                                                const struct view *saved) {                        \
        return (void)frame, (void)saved, (rule);                                                   \
    }
#include "ir/functions.def"

#undef N
#undef G
#undef A
#undef B
#undef C
#undef Y
#undef F
#undef CHAIN
#undef MASKED

#define N(value) 0u
#define G 0u
#define A (1u << INPUT_A)
#define B (1u << INPUT_B)
#define C (1u << INPUT_C)
#define Y (1u << POINTWISE_RESULT)
#define UNION_OF(first, second, third, ...) ((first) | (second) | (third))
#define F(row, ...) UNION_OF(__VA_ARGS__, 0u, 0u, 0u)
#define CHAIN F
#define MASKED F

static const struct rule {
    const struct view *(*compute)(struct frame *, const struct view *gradient,
                                  const struct view *saved);
    unsigned needs;
} rules[FUNCTION_COUNT][MAX_INPUTS] = {
#define GRADIENT(name, input, rule) [FUNCTION_##name][INPUT_##input] = {name##_by_##input, rule},
#include "ir/functions.def"
};

static const struct rule *find_rule(struct frame *frame, enum function function, int input) {
    static const char *const ordinals[MAX_INPUTS] = {"first", "second", "third"};
    if (rules[function][input].compute)
        return &rules[function][input];
    frame_reject(frame, "there is no gradient for the %s operand; use ag_detach or ag_no_grad",
                 ordinals[input]);
    return NULL;
}

unsigned pointwise_gradient_needs(struct frame *frame, enum function function, int input) {
    const struct rule *rule = find_rule(frame, function, input);
    return rule ? rule->needs : 0;
}

const struct view *op_pointwise_gradient(struct frame *frame, enum function function, int input,
                                         const struct view *gradient,
                                         const struct view saved[POINTWISE_SAVES]) {
    const struct rule *rule = find_rule(frame, function, input);
    return rule ? rule->compute(frame, gradient, saved) : &failed_view;
}
