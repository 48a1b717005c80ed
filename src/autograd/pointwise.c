/* Pointwise operators, out of place and in place. */
#include "autograd/pointwise.h"

#include "ops/core/creation.h"
#include "ops/math/arithmetic.h"

static const struct view *pointwise_gradient(struct frame *frame, const struct node *node,
                                             int input, const struct view *gradient) {
    return op_pointwise_gradient(frame, node->pointwise, input, gradient, node->saved);
}

static void record_pointwise(struct call *call, enum function function,
                             const struct view *const *inputs, const struct view *result) {
    struct node *node = call_record_with(
        call, result, (struct derivative){pointwise_gradient, NULL, POINTWISE_SAVES});
    if (!node)
        return;
    node->pointwise = function;
    unsigned needs = 0;
    for (int i = 0; i < node->input_count; i++)
        if (node_wants(node, i))
            needs |= pointwise_gradient_needs(&call->frame, function, i);
    for (int place = 0; place < POINTWISE_SAVES; place++)
        if (needs >> place & 1)
            node_save(node, place, place == POINTWISE_RESULT ? result : inputs[place]);
}

ag_tensor *call_end_pointwise(struct call *call, enum function function,
                              const struct view *const *operands) {
    enum function computed =
        function == FUNCTION_pow ? op_power_function(operands[0]->dtype, operands[1]) : function;
    const struct view *result = op_pointwise(&call->frame, computed, operands);
    record_pointwise(call, function, operands, result);
    return call_end(call, result);
}

enum autocast_rule { AUTOCAST_AS_GIVEN, AUTOCAST_FLOAT32 };

static ag_tensor *pointwise(const char *name, enum function function, enum autocast_rule autocast,
                            struct call_inputs inputs) {
    struct call call;
    inputs.numbers_allowed = true;
    if (!call_begin(&call, name, inputs))
        return NULL;
    const struct view *views[MAX_INPUTS] = {0};
    for (int i = 0; i < inputs.count; i++)
        views[i] = autocast == AUTOCAST_FLOAT32 ? call_wide(&call, inputs.tensors[i])
                                                : &inputs.tensors[i]->view;
    return call_end_pointwise(&call, function, views);
}

ag_tensor *ag_bitwise_left_shift(ag_tensor *input, ag_tensor *bits) {
    return pointwise("bitwise_left_shift", FUNCTION_shift_left, AUTOCAST_AS_GIVEN,
                     INPUTS(input, bits));
}

ag_tensor *ag_bitwise_right_shift(ag_tensor *input, ag_tensor *bits) {
    return pointwise("bitwise_right_shift", FUNCTION_shift_right, AUTOCAST_AS_GIVEN,
                     INPUTS(input, bits));
}

/* `on_floats` is the function that the division applies to floats, and gives the gradient rules. */
static ag_tensor *divide(enum division division, enum function on_floats, ag_tensor *dividend,
                         ag_tensor *divisor) {
    struct call call;
    struct call_inputs inputs = INPUTS(dividend, divisor);
    inputs.numbers_allowed = true;
    if (!call_begin(&call, functions[on_floats].name, inputs))
        return NULL;
    const struct view *views[MAX_INPUTS] = {&dividend->view, &divisor->view};
    if (!frame_common_stream(&call.frame, views, 2))
        return call_end(&call, &failed_view);
    const struct view *result = op_divide(&call.frame, division, views[0], views[1]);
    record_pointwise(&call, on_floats, views, result);
    return call_end(&call, result);
}

ag_tensor *ag_floor_divide(ag_tensor *left, ag_tensor *right) {
    return divide(FLOORED_QUOTIENT, FUNCTION_floor_divide, left, right);
}

ag_tensor *ag_fmod(ag_tensor *left, ag_tensor *right) {
    return divide(TRUNCATED_REMAINDER, FUNCTION_fmod, left, right);
}

ag_tensor *ag_remainder(ag_tensor *left, ag_tensor *right) {
    return divide(FLOORED_REMAINDER, FUNCTION_remainder, left, right);
}

/* ---- In place */

static void write_in_place(struct frame *frame, enum function function, const struct view *target,
                           const struct view *source) {
    if (function == FUNCTION_copy)
        op_copy_into(frame, target, source);
    else
        op_pointwise_into(frame, target, function,
                          (const struct view *[MAX_INPUTS]){target, source});
}

/* The gradient may need values that the write destroys, so the operator works on copies. Those
 * that the tape does not save are fused away. */
static void write_and_record(struct call *call, enum function function, ag_tensor *target,
                             const struct view *source) {
    struct frame *frame = &call->frame;
    const struct view *view = &target->view;
    if (is_leaf(target) || target->is_alias) {
        frame_reject(frame, "a write to a %s cannot be differentiated; use ag_no_grad, or clone it",
                     is_leaf(target) ? "leaf" : "view");
        return;
    }
    if (function == FUNCTION_copy) {
        struct node *node = call_record(call, view, pass_gradient);
        op_copy_into(frame, view, source);
        if (node) { /* the old values have no say in the new ones */
            node_release(node->inputs[0].node);
            node->inputs[0].node = NULL;
        }
    } else {
        const struct view *inputs[MAX_INPUTS] = {op_clone(frame, view, view->dtype), source};
        if (source && source->storage == view->storage)
            inputs[1] = op_clone(frame, source, source->dtype);
        const struct view *result = op_pointwise(frame, function, inputs);
        record_pointwise(call, function, inputs, result);
        OP_INTO(frame, view, copy, result);
    }
    if (frame_failed(frame))
        return;
    struct node *replaced = target->node;
    target->node = call->node;
    target->rewrites = ++view->storage->rewrites;
    call->node = replaced; /* for the call to release */
}

static ag_status in_place(const char *name, enum function function, struct call_inputs inputs,
                          const struct view *number) {
    struct call call;
    inputs.numbers_allowed = true;
    if (!call_begin(&call, name, inputs))
        return call.frame.status;
    ag_tensor *target = inputs.tensors[0];
    const struct view *source = inputs.count > 1 ? &inputs.tensors[1]->view : number;
    if (target->view.kind == VIEW_NUMBER)
        frame_reject(&call.frame, "the target must be a tensor, not a number");
    else if (call_needs_gradient(&call) && dtype_is_float(target->view.dtype))
        write_and_record(&call, function, target, source);
    else
        write_in_place(&call.frame, function, &target->view, source);
    return call_end_without_result(&call);
}

ag_status ag_copy_(ag_tensor *target, ag_tensor *source) {
    return in_place("copy_", FUNCTION_copy, INPUTS(target, source), NULL);
}

ag_status ag_fill_(ag_tensor *target, double value) {
    return in_place("fill_", FUNCTION_copy, INPUTS(target), REAL(value));
}

ag_status ag_add_(ag_tensor *target, ag_tensor *source) {
    return in_place("add_", FUNCTION_add, INPUTS(target, source), NULL);
}

ag_status ag_sub_(ag_tensor *target, ag_tensor *source) {
    return in_place("sub_", FUNCTION_sub, INPUTS(target, source), NULL);
}

ag_status ag_mul_(ag_tensor *target, ag_tensor *source) {
    return in_place("mul_", FUNCTION_mul, INPUTS(target, source), NULL);
}

ag_status ag_div_(ag_tensor *target, ag_tensor *source) {
    return in_place("div_", FUNCTION_div, INPUTS(target, source), NULL);
}

ag_status ag_relu_(ag_tensor *target) {
    return in_place("relu_", FUNCTION_relu, INPUTS(target), NULL);
}

/* ---- The EXPORT rows of ir/functions.def, which has its own REAL and INTEGER */

#undef REAL
#undef INTEGER
/* NOLINTBEGIN(bugprone-macro-parentheses): these macros define functions */
#define PARAMETERS_1 ag_tensor *a
#define PARAMETERS_2 PARAMETERS_1, ag_tensor *b
#define PARAMETERS_3 PARAMETERS_2, ag_tensor *c
#define INPUTS_1 INPUTS(a)
#define INPUTS_2 INPUTS(a, b)
#define INPUTS_3 INPUTS(a, b, c)
#define EXPORT(name, arity, autocast)                                                              \
    ag_tensor *ag_##name(PARAMETERS_##arity) {                                                     \
        return pointwise(#name, FUNCTION_##name, AUTOCAST_##autocast, INPUTS_##arity);             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#include "ir/functions.def"
