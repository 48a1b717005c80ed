// Activations and their gradients.
#include "pytorch/ops/pointwise.h"

namespace anygpu {
namespace {

bool is_approximate(Call &call) {
    std::string_view approximation = call["approximate"].toStringRef();
    Call::require(approximation == "none" || approximation == "tanh");
    return approximation == "tanh";
}

void gelu(Call &call) {
    call.give(engine->op_gelu(call, call.tensor("self"), is_approximate(call)));
}

void gelu_backward(Call &call) {
    const view *gradient = call.tensor("grad_output"), *input = call.tensor("self");
    Call::require(gradient->dtype == input->dtype);
    call.give(engine->op_gelu_gradient(call, gradient, input, is_approximate(call)));
}

constexpr bool MASKS = true, SCALES = false;

// The backward of an activation. `derivative` takes the arguments that follow the gradient, with
// `otherwise` in place of one that is None.
Handler chain(function derivative, int arity, bool masks, double otherwise = 0) {
    return [=](Call &call) {
        const view *gradient = call.tensor(call[0]);
        Operands operands{};
        for (int i = 0; i < arity; i++)
            operands[i] = call[i + 1].isNone() ? call.number(otherwise) : call.operand(call[i + 1]);
        require_one_dtype({gradient, operands[0]});
        call.give(engine->op_chain_rule(call, gradient, derivative, masks, operands.data()));
    };
}

constexpr double NO_EPSILON = -1;

void logit(Call &call) {
    give_pointwise(call, FUNCTION_logit,
                   {call.tensor("self"), call.number(call.real("eps", NO_EPSILON))});
}

// A function whose two settings are first converted to the input's dtype.
Handler with_bounds(function function) {
    return [=](Call &call) {
        Operands operands{call.tensor(call[0])};
        Call::require(operands[0]->dtype != AG_BOOL);
        for (int i = 1; i < MAX_INPUTS; i++) {
            c10::Scalar bound = call[i].toScalar();
            operands[i] = Call::fitting(
                call.number(holds_floats(operands[0]) ? bound : c10::Scalar(bound.toLong())),
                operands[0]);
        }
        give_pointwise(call, function, operands);
    };
}

// The second result is a buffer that the gradient here does not need.
void log_sigmoid(Call &call) {
    call.lay_out(Call::CONTIGUOUS);
    const view *input = call.tensor("self");
    layout nothing = call.shape({0});
    Call::require(holds_floats(input));
    call.give(engine->op_pointwise(call, FUNCTION_log_sigmoid, &input));
    call.give(engine->op_empty(call, open_stream(), input->dtype, &nothing));
}

void log_sigmoid_backward(Call &call) {
    call.lay_out_like(call["grad_output"]);
    chain(FUNCTION_log_sigmoid_slope, 1, SCALES)(call);
}

void hardtanh(Call &call) {
    call.lay_out_like(call["self"]);
    with_bounds(FUNCTION_clamp)(call);
}

void prelu(Call &call) {
    call.lay_out_like(call["self"]);
    require_one_dtype({call.tensor("self"), call.tensor("weight")});
    map(FUNCTION_leaky_relu, 2, FLOATS)(call);
}

void prelu_backward(Call &call) {
    call.lay_out(Call::BY_SWAPPED_OPERANDS);
    chain(FUNCTION_leaky_relu_slope, 2, SCALES)(call);
    call.give(engine->op_chain_rule(call, call.tensor("grad_output"), FUNCTION_minimum, MASKS,
                                    Operands{call.tensor("self"), call.number(0)}.data()));
}

void elu_and_backward(Call &call) {
    elu settings{call.real("alpha"), call.real("scale"), call.real("input_scale")};
    const view *gradient = call.tensor("grad_output?");
    call.give(gradient ? engine->op_elu_gradient(call, gradient, call.tensor("self_or_result"),
                                                 call.flag("is_result"), &settings)
                       : engine->op_elu(call, call.tensor("self"), &settings));
}

void glu_and_backward(Call &call) {
    const view *input = call.tensor("self"), *gradient = call.tensor("grad_output?");
    int dimension = call.integer("dim");
    call.give(gradient ? engine->op_glu_gradient(call, gradient, input, dimension)
                       : engine->op_glu(call, input, dimension));
}

} // namespace

void install_activations(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"relu relu_ relu.out", map(FUNCTION_relu, 1, NUMBERS)},
        {"silu silu_ silu.out", map(FUNCTION_silu, 1, FLOATS)},
        {"gelu gelu_ gelu.out", gelu},
        {"threshold.out", with_bounds(FUNCTION_threshold)},
        {"hardtanh hardtanh_ hardtanh.out", hardtanh},
        {"leaky_relu leaky_relu_ leaky_relu.out", map(FUNCTION_leaky_relu, 2, FLOATS)},
        {"hardsigmoid.out", map(FUNCTION_hardsigmoid, 1, FLOATS)},
        {"hardswish hardswish_ hardswish.out", map(FUNCTION_hardswish, 1, FLOATS)},
        {"hardshrink.out", map(FUNCTION_hardshrink, 2, FLOATS)},
        {"softshrink.out", map(FUNCTION_softshrink, 2, FLOATS)},
        {"softplus.out", map(FUNCTION_softplus, 3, FLOATS)},
        {"mish.out", map(FUNCTION_mish, 1, FLOATS)},
        {"logit logit_ logit.out", logit},
        {"log_sigmoid_forward log_sigmoid_forward.output", log_sigmoid},
        {"_prelu_kernel", prelu},
        {"elu.out elu_backward.grad_input", elu_and_backward},
        {"glu.out glu_backward glu_backward.grad_input", laid_out(Call::CONTIGUOUS, glu_and_backward)},

        {"threshold_backward threshold_backward.grad_input", laid_out(Call::BY_SWAPPED_OPERANDS, map(FUNCTION_threshold_gradient, 3, FLOATS))},
        {"sigmoid_backward sigmoid_backward.grad_input", map(FUNCTION_sigmoid_gradient, 2, FLOATS)},
        {"tanh_backward tanh_backward.grad_input", map(FUNCTION_tanh_gradient, 2, FLOATS)},
        {"silu_backward.grad_input", map(FUNCTION_silu_gradient, 2, FLOATS)},
        {"gelu_backward gelu_backward.grad_input", gelu_backward},
        {"hardtanh_backward hardtanh_backward.grad_input", chain(FUNCTION_hardtanh_slope, 3, MASKS)},
        {"leaky_relu_backward.grad_input", chain(FUNCTION_leaky_relu_slope, 2, SCALES), "self_is_result"},
        {"hardsigmoid_backward.grad_input", chain(FUNCTION_hardsigmoid_slope, 1, MASKS)},
        {"hardswish_backward", chain(FUNCTION_hardswish_slope, 1, MASKS)},
        {"hardshrink_backward.grad_input softshrink_backward.grad_input", chain(FUNCTION_shrink_slope, 2, MASKS)},
        {"softplus_backward.grad_input", chain(FUNCTION_softplus_slope, 3, SCALES)},
        {"logit_backward.grad_input", chain(FUNCTION_logit_slope, 2, MASKS, NO_EPSILON)},
        {"log_sigmoid_backward log_sigmoid_backward.grad_input", log_sigmoid_backward, "buffer"},
        {"_prelu_kernel_backward", prelu_backward},
    }, Call::BY_OPERANDS);
    // clang-format on
}

} // namespace anygpu
