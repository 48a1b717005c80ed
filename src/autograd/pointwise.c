/* Pointwise operators, out of place and in place. */
#include "autograd/call.h"
#include "ops/core/creation.h"

static const struct view *pointwise_gradient(struct frame *frame, const struct node *node,
                                             int input, const struct view *gradient) {
    return op_pointwise_gradient(frame, node->pointwise, input, gradient, node->saved);
}

static void record_pointwise(struct call *call, enum function function,
                             const struct view *const *inputs, const struct view *result) {
    struct node *node = call_record(call, result, pointwise_gradient);
    if (!node)
        return;
    node->pointwise = function;
    for (int saved = 0; saved < SAVED_COUNT; saved++) {
        bool needed = false;
        for (int i = 0; i < node->input_count; i++)
            needed |= node->inputs[i].node && pointwise_gradient_needs(function, i, saved);
        if (needed)
            node_save(node, saved, saved == SAVED_RESULT ? result : inputs[saved]);
    }
}

static bool needs_range_of_float32(enum function function) {
    return function == FUNCTION_exp || function == FUNCTION_log || function == FUNCTION_log1p ||
           function == FUNCTION_pow || function == FUNCTION_reciprocal ||
           function == FUNCTION_rsqrt;
}

static ag_tensor *pointwise(enum function function, struct call_inputs inputs) {
    struct call call;
    inputs.numbers_allowed = true;
    if (!call_begin(&call, functions[function].name, inputs))
        return NULL;
    const struct view *views[MAX_INPUTS] = {0};
    for (int i = 0; i < inputs.count; i++)
        views[i] = needs_range_of_float32(function) ? call_wide(&call, inputs.tensors[i])
                                                    : &inputs.tensors[i]->view;
    const struct view *result = op_pointwise(&call.frame, function, views);
    record_pointwise(&call, function, views, result);
    return call_end(&call, result);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these define functions */
#define UNARY(name)                                                                                \
    ag_tensor *ag_##name(ag_tensor *input) { return pointwise(FUNCTION_##name, INPUTS(input)); }
#define BINARY(name)                                                                               \
    ag_tensor *ag_##name(ag_tensor *left, ag_tensor *right) {                                      \
        return pointwise(FUNCTION_##name, INPUTS(left, right));                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

UNARY(neg)
UNARY(abs)
UNARY(sign)
UNARY(floor)
UNARY(ceil)
UNARY(round)
UNARY(reciprocal)
UNARY(sqrt)
UNARY(rsqrt)
UNARY(exp)
UNARY(log)
UNARY(log1p)
UNARY(sin)
UNARY(cos)
UNARY(tanh)
UNARY(sigmoid)
UNARY(relu)
UNARY(silu)
UNARY(logical_not)
BINARY(add)
BINARY(sub)
BINARY(mul)
BINARY(div)
BINARY(pow)
BINARY(maximum)
BINARY(minimum)
BINARY(eq)
BINARY(ne)
BINARY(lt)
BINARY(le)
BINARY(gt)
BINARY(ge)
BINARY(logical_and)
BINARY(logical_or)

ag_tensor *ag_where(ag_tensor *condition, ag_tensor *chosen, ag_tensor *otherwise) {
    return pointwise(FUNCTION_where, INPUTS(condition, chosen, otherwise));
}

ag_tensor *ag_clamp(ag_tensor *input, ag_tensor *low, ag_tensor *high) {
    return pointwise(FUNCTION_clamp, INPUTS(input, low, high));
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
