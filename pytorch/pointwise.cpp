#include "kernel.h"

#include <cfloat>

namespace anygpu {
namespace {

using Operands = std::array<const view *, MAX_INPUTS>;

// What PyTorch's operator takes, where that is less than the engine's function does.
enum Takes { ANYTHING, NUMBERS, FLOATS };

bool holds_floats(const view *operand) { return c10::isFloatingType(torch_dtype(operand->dtype)); }

double real_value(const view *number) {
    return holds_floats(number) ? number->number.real : static_cast<double>(number->number.integer);
}

// PyTorch refuses to store a number that overflows the tensor's dtype.
const view *fitting(const view *number, const view *tensor) {
    if (!number || number->kind != VIEW_NUMBER ||
        (holds_floats(number) && !std::isfinite(number->number.real)))
        return number;
    double value = real_value(number);
    constexpr struct {
        ag_dtype dtype;
        double lowest, highest;
    } ranges[] = {{AG_UINT8, 0, UINT8_MAX},         {AG_INT8, INT8_MIN, INT8_MAX},
                  {AG_INT16, INT16_MIN, INT16_MAX}, {AG_INT32, INT32_MIN, INT32_MAX},
                  {AG_FLOAT16, -65504, 65504},      {AG_BFLOAT16, -0x1.fep127, 0x1.fep127},
                  {AG_FLOAT32, -FLT_MAX, FLT_MAX}};
    for (const auto &range : ranges)
        Call::require(range.dtype != tensor->dtype ||
                      (value >= range.lowest && value <= range.highest));
    return number;
}

void give_pointwise(Call &call, function function, const Operands &operands) {
    if (const view *target = call.target()) {
        engine->op_pointwise_into(call, target, function, operands.data());
        call.give(nullptr);
        return;
    }
    const view *result = engine->op_pointwise(call, function, operands.data());
    // The engine makes float32 of integers, and PyTorch its default dtype.
    if (result->dtype == AG_FLOAT32 && c10::get_default_dtype_as_scalartype() != c10::kFloat)
        Call::require(std::any_of(operands.begin(), operands.end(), [](const view *operand) {
            return operand && operand->dtype == AG_FLOAT32;
        }));
    call.give(result);
}

// The function of the operator's first `arity` arguments.
Handler map(function function, int arity, Takes takes = ANYTHING) {
    return [=](Call &call) {
        Operands operands{};
        for (int i = 0; i < arity; i++) {
            operands[i] = call.operand(call[i]);
            Call::require(takes == ANYTHING || operands[i]->dtype != AG_BOOL);
        }
        Call::require(takes != FLOATS || holds_floats(operands[0]));
        give_pointwise(call, function, operands);
    };
}

void add_with_alpha(Call &call, bool subtracts, int first, int second) {
    const view *left = call.operand(call[first]), *right = call.operand(call[second]);
    c10::Scalar alpha = call[2].toScalar();
    if (alpha.isIntegral(false) && alpha.equal(1)) {
        give_pointwise(call, subtracts ? FUNCTION_sub : FUNCTION_add, {left, right});
        return;
    }
    Call::require(left->dtype != AG_BOOL && right->dtype != AG_BOOL && !alpha.isBoolean() &&
                  (alpha.isIntegral(false) || holds_floats(left) || holds_floats(right)));
    fitting(call.number(alpha), left);
    give_pointwise(call, FUNCTION_add_scaled,
                   {left, right, call.number(subtracts ? -alpha : alpha)});
}

Handler add_combined(function function) {
    return [=](Call &call) {
        Operands operands{call.tensor(call[0]), call.operand(call[1]), call.operand(call[2])};
        Call::require(holds_floats(operands[0]) && holds_floats(operands[1]));
        call.give(engine->op_add_combined(call, call.target(), function, operands.data(),
                                          call.operand(call["value"])));
    };
}

// PyTorch takes some exponents for roots, which differ from powers at -0 and at -infinity, and some
// for products, which are cheaper.
function power_function(const view *base, const view *exponent) {
    if (exponent->kind != VIEW_NUMBER)
        return FUNCTION_pow;
    double value = real_value(exponent);
    if (std::abs(value) == 0.5)
        return value > 0 ? FUNCTION_sqrt : FUNCTION_rsqrt;
    if (!holds_floats(base))
        return FUNCTION_pow;
    return value == 2 ? FUNCTION_square : value == 3 ? FUNCTION_cube : FUNCTION_pow;
}

void power(Call &call) {
    const view *base = call.operand(call[0]), *exponent = call.operand(call[1]);
    Call::require(base->dtype != AG_BOOL && exponent->dtype != AG_BOOL);
    if (exponent->kind == VIEW_NUMBER && !holds_floats(exponent) && !holds_floats(base))
        Call::require(exponent->number.integer >= 0);
    give_pointwise(call, power_function(base, exponent), {base, exponent});
}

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

void clamp(Call &call) {
    const view *input = call.tensor(call[0]);
    const view *low = fitting(call.operand(call["min"]), input),
               *high = fitting(call.operand(call["max"]), input);
    Call::require((low || high) && input->dtype != AG_BOOL);
    give_pointwise(call,
                   !low    ? FUNCTION_minimum
                   : !high ? FUNCTION_maximum
                           : FUNCTION_clamp,
                   {input, low ? low : high, high});
}

void lerp(Call &call) {
    Operands operands{call.tensor(call[0]), call.tensor(call[1]), call.operand(call[2])};
    Call::require(holds_floats(operands[0]) && operands[0]->dtype == operands[1]->dtype);
    give_pointwise(call, FUNCTION_lerp, operands);
}

// A value to be stored in `target`, whatever their dtypes.
const view *value_for(Call &call, const view *target) {
    const c10::IValue &value = call["value"];
    if (value.isTensor()) {
        Call::require(value.toTensor().dim() == 0);
        if (!value.toTensor().is_cpu())
            return engine->op_cast(call, call.tensor(value), target->dtype);
    }
    c10::Scalar scalar = value.isTensor() ? value.toTensor().item()
                         : value.isNone() ? 0
                                          : value.toScalar();
    return fitting(call.number(target->dtype == AG_BOOL ? c10::Scalar(scalar.toBool()) : scalar),
                   target);
}

void fill(Call &call) {
    const view *target = call.target();
    engine->op_copy_into(call, target, value_for(call, target));
    call.give(nullptr);
}

void masked_fill(Call &call) {
    const view *target = call.target();
    give_pointwise(call, FUNCTION_where, {call.tensor("mask"), value_for(call, target), target});
}

} // namespace

void install_pointwise(torch::Library &library) {
// clang-format off
#define UNARY(name, ...) {#name " " #name "_ " #name ".out", map(FUNCTION_##name, 1, ##__VA_ARGS__)}
#define COMPARISON(name) \
    {#name ".Tensor " #name "_.Tensor " #name ".Tensor_out " \
     #name ".Scalar " #name "_.Scalar " #name ".Scalar_out", map(FUNCTION_##name, 2)}
#define ARITHMETIC(name) #name ".Tensor " #name "_.Tensor " #name ".out " #name ".Scalar " #name "_.Scalar"
#define BITWISE(name) {#name ".Tensor " #name "_.Tensor " #name ".Tensor_out", map(FUNCTION_##name, 2)}
    install_rows(library, {
        UNARY(abs, NUMBERS), UNARY(neg), UNARY(sign), UNARY(relu, NUMBERS),
        UNARY(floor, NUMBERS), UNARY(ceil, NUMBERS), UNARY(round, NUMBERS),
        UNARY(reciprocal), UNARY(sqrt), UNARY(rsqrt), UNARY(exp), UNARY(log), UNARY(log1p),
        UNARY(sin), UNARY(cos), UNARY(tanh), UNARY(sigmoid), UNARY(silu, FLOATS),
        UNARY(expm1), UNARY(erf), UNARY(logical_not), UNARY(bitwise_not),
        {"sgn sgn_ sgn.out", map(FUNCTION_sign, 1)},
        {"isnan", map(FUNCTION_isnan, 1)},
        {"isposinf isposinf.out", map(FUNCTION_isposinf, 1)},
        {"isneginf isneginf.out", map(FUNCTION_isneginf, 1)},

        {ARITHMETIC(add), [](Call &call) { add_with_alpha(call, false, 0, 1); }},
        {ARITHMETIC(sub), [](Call &call) { add_with_alpha(call, true, 0, 1); }},
        {ARITHMETIC(mul), map(FUNCTION_mul, 2)},
        {ARITHMETIC(div), map(FUNCTION_div, 2)},
        {"rsub.Tensor", [](Call &call) { add_with_alpha(call, true, 1, 0); }},
        {"pow.Tensor_Tensor pow_.Tensor pow.Tensor_Tensor_out", power},
        {"pow.Tensor_Scalar pow_.Scalar pow.Tensor_Scalar_out pow.Scalar pow.Scalar_out", power},
        {"maximum maximum.out", map(FUNCTION_maximum, 2)},
        {"minimum minimum.out", map(FUNCTION_minimum, 2)},
        COMPARISON(eq), COMPARISON(ne), COMPARISON(lt), COMPARISON(le), COMPARISON(gt), COMPARISON(ge),
        BITWISE(bitwise_and), BITWISE(bitwise_or), BITWISE(bitwise_xor),
        {"logical_and logical_and_ logical_and.out", map(FUNCTION_logical_and, 2)},
        {"logical_or logical_or_ logical_or.out", map(FUNCTION_logical_or, 2)},

        {"where.self where.self_out", map(FUNCTION_where, 3)},
        {"clamp clamp_ clamp.out clamp.Tensor clamp_.Tensor clamp.Tensor_out", clamp},
        {"clamp_min clamp_min_ clamp_min.out clamp_max clamp_max_ clamp_max.out", clamp},
        {"clamp_min.Tensor clamp_min_.Tensor clamp_max.Tensor clamp_max_.Tensor", clamp},
        {"gelu gelu_ gelu.out", gelu},
        {"lerp.Scalar lerp_.Scalar lerp.Scalar_out lerp.Tensor lerp_.Tensor lerp.Tensor_out", lerp},
        {"addcmul addcmul_ addcmul.out", add_combined(FUNCTION_mul)},
        {"addcdiv addcdiv_ addcdiv.out", add_combined(FUNCTION_div)},
        {"fill_.Scalar fill_.Tensor zero_", fill},
        {"masked_fill_.Scalar masked_fill_.Tensor", masked_fill},

        {"threshold_backward threshold_backward.grad_input", map(FUNCTION_threshold_gradient, 3, FLOATS)},
        {"sigmoid_backward sigmoid_backward.grad_input", map(FUNCTION_sigmoid_gradient, 2, FLOATS)},
        {"tanh_backward tanh_backward.grad_input", map(FUNCTION_tanh_gradient, 2, FLOATS)},
        {"gelu_backward gelu_backward.grad_input", gelu_backward},
        {"silu_backward.grad_input", map(FUNCTION_silu_gradient, 2, FLOATS)},
    });
    // clang-format on
}

} // namespace anygpu
