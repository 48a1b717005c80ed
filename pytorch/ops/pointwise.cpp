// Arithmetic, comparisons and fills.
#include "pytorch/ops/pointwise.h"

#include "pytorch/device/memory.h"
#include "pytorch/device/transfer.h"

#include <ATen/ops/scalar_tensor.h>

namespace anygpu {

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
    if (operands[1] && !operands[2])
        call.allow_casts();
    call.give(result);
}

Handler map(function function, int arity, Takes takes) {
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

namespace {

void add_with_alpha(Call &call, bool subtracts, int first, int second) {
    const view *left = call.operand(call[first]), *right = call.operand(call[second]);
    if (first > second)
        call.lay_out(Call::BY_SWAPPED_OPERANDS);
    c10::Scalar alpha = call[2].toScalar();
    if (alpha.isIntegral(false) && alpha.equal(1)) {
        give_pointwise(call, subtracts ? FUNCTION_sub : FUNCTION_add, {left, right});
        return;
    }
    Call::require(left->dtype != AG_BOOL && right->dtype != AG_BOOL && !alpha.isBoolean() &&
                  (alpha.isIntegral(false) || holds_floats(left) || holds_floats(right)));
    if (alpha.isIntegral(false) || holds_floats(left))
        Call::fitting(call.number(alpha), left);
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

void power(Call &call) {
    const view *base = call.operand(call[0]), *exponent = call.operand(call[1]);
    Call::require(holds_floats(base) || holds_floats(exponent) ||
                  (base->dtype != AG_BOOL && exponent->dtype != AG_BOOL));
    if (exponent->kind == VIEW_NUMBER && !holds_floats(exponent) && !holds_floats(base))
        Call::require(exponent->number.integer >= 0);
    give_pointwise(call, engine->op_power_function(base->dtype, exponent), {base, exponent});
}

void clamp(Call &call) {
    const view *input = call.tensor(call[0]);
    auto bound = [&](const char *name) { // a float bound makes floats of integers
        const view *given = call.operand(call[name]);
        return given && holds_floats(given) && !holds_floats(input) ? given
                                                                    : Call::fitting(given, input);
    };
    const view *low = bound("min?"), *high = bound("max?");
    Call::require((low || high) && (input->dtype != AG_BOOL || !low || !high));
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

void fill(Call &call) {
    const at::Tensor &self = call["self"].toTensor();
    if (!engine_dtype(self.scalar_type())) { // the CPU makes one element of it
        const c10::IValue &value = call["value?"];
        Call::require(!value.isTensor() || value.toTensor().dim() == 0);
        at::Tensor element = value.isTensor()
                                 ? value.toTensor()
                                 : at::scalar_tensor(value.isNone() ? 0 : value.toScalar(),
                                                     self.options().device(c10::kCPU));
        // Not by at::empty, which in deterministic mode fills its result and would come back here.
        at::Tensor staged = empty_tensor({}, element.scalar_type(), {});
        copy_tensor(staged, element);
        copy_tensor(self, staged);
        call.give(nullptr);
        return;
    }
    const view *target = call.target();
    engine->op_copy_into(call, target, call.value_for(target));
    call.give(nullptr);
}

void masked_fill(Call &call) {
    const view *target = call.target();
    give_pointwise(call, FUNCTION_where, {call.tensor("mask"), call.value_for(target), target});
}

void give_division(Call &call, division kind) {
    const view *dividend = call.operand(call[0]), *divisor = call.operand(call[1]);
    if (!holds_floats(dividend) && !holds_floats(divisor)) {
        Call::fitting(dividend, divisor);
        Call::fitting(divisor, dividend);
    }
    call.allow_casts();
    call.give(engine->op_divide(call, kind, dividend, divisor));
}

Handler divide(division kind) {
    return [=](Call &call) { give_division(call, kind); };
}

void divide_and_round(Call &call) {
    if (call["rounding_mode"].isNone()) {
        map(FUNCTION_div, 2)(call);
        return;
    }
    std::string_view mode = call["rounding_mode"].toStringRef();
    Call::require(mode == "trunc" || mode == "floor");
    give_division(call, mode == "trunc" ? TRUNCATED_QUOTIENT : FLOORED_QUOTIENT);
}

void round_to_places(Call &call) {
    call.give(engine->op_round_to_places(call, call.tensor("self"), call.integer("decimals")));
}

void next_after(Call &call) {
    call.give(engine->op_next_after(call, call.tensor("self"), call.operand(call["other"])));
}

void split_exponent(Call &call) {
    const view *input = call.tensor("self");
    Call::require(holds_floats(input));
    call.give(engine->op_pointwise(call, FUNCTION_binary_fraction, &input));
    call.give(engine->op_pointwise(call, FUNCTION_binary_exponent, &input));
}

void nan_to_num(Call &call) {
    const view *input = call.tensor("self");
    double largest = largest_float(input->dtype);
    const double replacements[] = {call.real("nan"), call.real("posinf", largest),
                                   call.real("neginf", -largest)};
    call.give(engine->op_nan_to_num(call, input, replacements));
}

void equal(Call &call) {
    const view *first = call.tensor("self"), *second = call.tensor("other");
    call.give_value(engine->op_equal(call, first, second));
}

void cross(Call &call) {
    const view *first = call.tensor("self"), *second = call.tensor("other");
    require_one_dtype({first, second});
    call.give(engine->op_cross(call, first, second, call.integer("dim")));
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
        UNARY(abs), UNARY(neg), UNARY(sign), UNARY(floor, NUMBERS), UNARY(ceil, NUMBERS), UNARY(round, NUMBERS),
        UNARY(reciprocal), UNARY(sqrt), UNARY(rsqrt), UNARY(exp), UNARY(log), UNARY(log1p),
        UNARY(sin), UNARY(cos), UNARY(tanh), UNARY(sigmoid),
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
        {"pow.Tensor_Scalar pow_.Scalar pow.Tensor_Scalar_out", power},
        {"pow.Scalar pow.Scalar_out", laid_out(Call::CONTIGUOUS, power)},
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
        {"clamp_min.Tensor_out clamp_max.Tensor_out", clamp},
        {"lerp.Scalar lerp_.Scalar lerp.Scalar_out lerp.Tensor lerp_.Tensor lerp.Tensor_out", lerp},
        {"addcmul addcmul_ addcmul.out", add_combined(FUNCTION_mul)},
        {"addcdiv addcdiv_ addcdiv.out", add_combined(FUNCTION_div)},
        {"fill_.Scalar fill_.Tensor zero_", fill},
        {"masked_fill_.Scalar masked_fill_.Tensor", masked_fill},
        {"trunc.out", map(FUNCTION_trunc, 1, NUMBERS)},
        {"frac.out", map(FUNCTION_frac, 1, FLOATS)},
        {"round.decimals_out", round_to_places},
        {"signbit.out", map(FUNCTION_signbit, 1)},
        {"copysign.out", map(FUNCTION_copysign, 2)},
        {"nextafter.out", next_after},
        {"frexp.Tensor_out", split_exponent},
        {"nan_to_num.out", nan_to_num},
        {"fmax.out", map(FUNCTION_fmax, 2)},
        {"fmin.out", map(FUNCTION_fmin, 2)},
        {"heaviside.out", map(FUNCTION_heaviside, 2)},
        {"logical_xor.out", map(FUNCTION_logical_xor, 2)},
        {"equal", equal},
        {"linalg_cross.out", laid_out(Call::CONTIGUOUS, cross)},

        {"div.out_mode", divide_and_round},
        {"floor_divide floor_divide_.Tensor floor_divide.out", divide(FLOORED_QUOTIENT)},
        {"fmod.Tensor_out", divide(TRUNCATED_REMAINDER)},
        {"remainder.Tensor_out remainder.Scalar_Tensor", divide(FLOORED_REMAINDER)},
        {"gcd.out", map(FUNCTION_gcd, 2, NUMBERS)},
        {"lcm.out", map(FUNCTION_lcm, 2, NUMBERS)},
        {"bitwise_left_shift.Tensor_out __lshift__.Scalar __lshift__.Tensor", map(FUNCTION_shift_left, 2)},
        {"bitwise_right_shift.Tensor_out __rshift__.Scalar __rshift__.Tensor", map(FUNCTION_shift_right, 2)},
        {"__ilshift__.Scalar __ilshift__.Tensor", map(FUNCTION_shift_left, 2)},
        {"__irshift__.Scalar __irshift__.Tensor", map(FUNCTION_shift_right, 2)},
    }, Call::BY_OPERANDS);
    // clang-format on
}

} // namespace anygpu
