// Complex tensors: their arithmetic, and the operators that treat both parts alike.
#include "pytorch/ops/pointwise.h"

#include <ATen/ExpandUtils.h>
#include <ATen/native/TypeProperties.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>

namespace anygpu {
namespace {

// The dtypes of a call whose first `count` arguments are its operands.
struct Promotion {
    Promotion(Call &call, int count) {
        at::native::ResultTypeState types{};
        for (int i = 0; i < count; i++)
            types = call[i].isTensor()
                        ? at::native::update_result_type_state(call[i].toTensor(), types)
                        : at::native::update_result_type_state(call[i].toScalar(), types);
        type = at::native::result_type(types);
        Call::require(c10::isComplexType(type));
    }

    ag_dtype part() const { return Call::dtype(c10::toRealValueType(type)); }
    ag_dtype computed() const { return type == c10::kComplexDouble ? AG_FLOAT64 : AG_FLOAT32; }

    c10::ScalarType type;
};

complex_pair combine(Call &call, function function, complex_pair first, complex_pair second = {}) {
    return engine->op_complex(call, function, std::array{first, second}.data());
}

void give_promoted(Call &call, const Promotion &promotion, complex_pair result) {
    if (result.imaginary)
        call.give(result, promotion.type);
    else
        call.give(holds_floats(result.real) ? engine->op_cast(call, result.real, promotion.part())
                                            : result.real);
}

// Multiplies by the argument `name`, if there is one.
complex_pair times(Call &call, const Promotion &promotion, complex_pair values, const char *name) {
    if (call[name].isNone() || call[name].toScalar().toComplexDouble() == 1.0)
        return values;
    return combine(call, FUNCTION_mul, values, call.parts(call[name], promotion.computed()));
}

Handler complex_map(function function, int arity, int first = 0) {
    return [=](Call &call) {
        Call::require(call["rounding_mode?"].isNone());
        if (first > 0)
            call.lay_out(Call::BY_SWAPPED_OPERANDS);
        Promotion promotion(call, arity);
        complex_pair left = call.parts(call[first], promotion.computed()), right{};
        if (arity > 1)
            right =
                times(call, promotion, call.parts(call[1 - first], promotion.computed()), "alpha?");
        give_promoted(call, promotion, combine(call, function, left, right));
    };
}

void complex_power(Call &call) {
    bool is_real_number = call[1].isDouble() || call[1].isInt();
    function shortcut = is_real_number
                            ? engine->op_power_function(AG_FLOAT64, call.operand(call[1]))
                            : FUNCTION_pow;
    complex_map(shortcut, 2)(call);
}

// The last two operands are combined, and added to the first.
Handler complex_add_combined(function function) {
    return [=](Call &call) {
        Promotion promotion(call, 3);
        auto operand = [&](int position) {
            return call.parts(call[position], promotion.computed());
        };
        complex_pair term =
            times(call, promotion, combine(call, function, operand(1), operand(2)), "value");
        give_promoted(call, promotion, combine(call, FUNCTION_add, operand(0), term));
    };
}

void conjugate(Call &call) {
    if (!call[0].toTensor().is_complex()) {
        call.give(call.tensor("self"));
        return;
    }
    Promotion promotion(call, 1);
    complex_pair values = call.parts(call[0], promotion.part());
    call.give({values.real, engine->op_pointwise(call, FUNCTION_neg, &values.imaginary)},
              promotion.type);
}

Handler from_reals(bool polar) {
    return [=](Call &call) {
        call.lay_out(Call::BY_OPERANDS);
        const view *first = call.tensor(call[0]), *second = call.tensor(call[1]);
        Call::require(first->dtype == second->dtype && holds_floats(first) &&
                      first->dtype != AG_BFLOAT16);
        call.give(polar ? engine->op_polar(call, first, second) : complex_pair{first, second},
                  c10::toComplexType(torch_dtype(first->dtype)));
    };
}

// The factors come after an addend, if there is one.
Handler complex_product(int left_rank, int right_rank, bool conjugates = false) {
    return [=](Call &call) {
        int first = call["beta?"].isNone() ? 0 : 1;
        Promotion promotion(call, first + 2);
        const at::Tensor &left = call[first].toTensor(), &right = call[first + 1].toTensor();
        Call::require(left.dim() == left_rank && right.dim() == right_rank &&
                      left.scalar_type() == right.scalar_type() && left.is_complex() &&
                      (left_rank < 3 || left.size(0) == right.size(0)));
        complex_pair result = engine->op_complex_matmul(
            call, call.parts(conjugates ? call.hold(left.conj()) : left, promotion.computed()),
            call.parts(right, promotion.computed()));
        result = times(call, promotion, result, "alpha?");
        if (first && call["beta"].toScalar().toComplexDouble() != 0.0) {
            Call::require(at::is_expandable_to(call[0].toTensor().sizes(), sizes_of(result.real)));
            result =
                combine(call, FUNCTION_add, result,
                        times(call, promotion, call.parts(call[0], promotion.computed()), "beta"));
        }
        give_promoted(call, promotion, result);
    };
}

// ---- Linear operators: the real handler runs once for each part

c10::IValue part_of(const Call &call, size_t position, bool imaginary) {
    const c10::Argument &argument = call.schema.arguments()[position];
    const c10::IValue &value = call.arguments[position];
    const std::string &name = argument.name();
    bool promotes = name == "tensors" || name == "value" || !call["condition?"].isNone();
    auto of_tensor = [&](const at::Tensor &tensor) {
        Call::require(tensor.is_complex() ? !tensor.is_conj() && !tensor.is_neg()
                                          : promotes && !argument.is_out());
        return !imaginary            ? at::real(tensor)
               : tensor.is_complex() ? at::imag(tensor)
                                     : tensor.new_zeros(tensor.sizes());
    };
    if (name == "index" || name == "indices" || name == "mask" || name == "condition" ||
        value.isNone())
        return value;
    if (value.isTensor())
        return argument.is_out() ? of_tensor(value.toTensor()).new_empty({0})
                                 : of_tensor(value.toTensor());
    if (value.isTensorList()) {
        std::vector<at::Tensor> parts = value.toTensorVector();
        std::transform(parts.begin(), parts.end(), parts.begin(), of_tensor);
        return parts;
    }
    if (name == "value")
        return imaginary ? value.toScalar().toComplexDouble().imag()
                         : value.toScalar().toComplexDouble().real();
    if (name == "std") // each part has half of the variance
        return value.toDouble() * M_SQRT1_2;
    if (name == "dtype" && c10::isComplexType(value.toScalarType()))
        return c10::toRealValueType(value.toScalarType());
    Call::require(!value.isComplexDouble() && name != "dtype" &&
                  (name != "reduce" || value.toStringRef() == "add"));
    return value;
}

void by_parts(Call &call) {
    Call::require(!call["mean?"].isTensor() && !call["std?"].isTensor());
    call.ignore_the_rest();
    const Kernel &kernel = Kernel::named(call.schema);
    std::array<at::Tensor, 2> results;
    for (bool imaginary : {false, true}) {
        torch::jit::Stack stack;
        for (size_t i = 0; i < call.arguments.size(); i++)
            stack.push_back(part_of(call, i, imaginary));
        Call::require(kernel.try_on_device(stack));
        results.at(imaginary) = stack[0].toTensor();
    }
    const c10::Argument &first = call.schema.arguments()[0];
    if (first.alias_info() && first.alias_info()->isWrite())
        call.give(nullptr);
    else
        call.give({call.tensor(call.hold(results[0])), call.tensor(call.hold(results[1]))},
                  c10::toComplexType(results[0].scalar_type()));
}

void complex_equal(Call &call) {
    const at::Tensor &self = call["self"].toTensor(), &other = call["other"].toTensor();
    call.give_value(self.sizes() == other.sizes() && self.eq(other).all().item<bool>());
}

void complex_norm(Call &call) {
    Promotion promotion(call, 1);
    Call::require(call["dtype"].isNone() && call.schema.overload_name().empty());
    call.ignore_the_rest();
    torch::jit::Stack stack(call.arguments.begin(), call.arguments.end());
    stack[0] = stack[0].toTensor().abs();
    Call::require(Kernel::named(call.schema).try_on_device(stack));
    call.give_value(stack[0]);
}

void complex_prod(Call &call) {
    c10::ScalarType type = call["self"].toTensor().scalar_type();
    Call::require(call["dtype"].isNone() &&
                  (type == c10::kComplexFloat || type == c10::kComplexDouble));
    bool is_whole = call["dim?"].isNone();
    int dimension = is_whole ? 0 : call.integer("dim");
    complex_pair z = call.parts(call["self"], Call::dtype(c10::toRealValueType(type)));
    if (is_whole)
        z = {engine->op_flatten(call, z.real), engine->op_flatten(call, z.imaginary)};
    z = engine->op_complex_product(call, z, dimension);
    if (!call.flag("keepdim?"))
        z = {engine->op_squeeze(call, z.real, dimension),
             engine->op_squeeze(call, z.imaginary, dimension)};
    call.lay_out(Call::CONTIGUOUS);
    call.give(z, type);
}

// A NaN in either part leaves out the whole number.
void complex_nansum(Call &call) {
    call.ignore_the_rest();
    torch::jit::Stack stack(call.arguments.begin(), call.arguments.end());
    const at::Tensor &self = call["self"].toTensor();
    stack[0] = self.masked_fill(self.isnan(), 0);
    find_operator(call["out?"].isNone() ? "sum.dim_IntList" : "sum.IntList_out")->callBoxed(stack);
    call.give_value(stack[0]);
}

// ---- Fourier transforms

Handler fourier(fft_kind kind) {
    return [=](Call &call) {
        const at::Tensor &self = call["self"].toTensor();
        c10::DimVector dimensions = call["dim"].toDimVector();
        // As on CUDA, bfloat16 gives float32.
        c10::ScalarType part = c10::toRealValueType(self.scalar_type());
        part = part == c10::kBFloat16 ? c10::kFloat : part;
        ag_dtype dtype = Call::dtype(part == c10::kHalf ? c10::kFloat : part);
        Call::require(c10::isFloatingType(part) &&
                      self.is_complex() == (kind != FFT_REAL_TO_COMPLEX));
        bool to_real = kind == FFT_COMPLEX_TO_REAL;
        fft settings{kind,
                     {static_cast<int>(dimensions.size()), dimensions.data()},
                     to_real || (kind == FFT_COMPLEX_TO_COMPLEX && !call.flag("forward")),
                     call.flag("onesided?"),
                     to_real ? call["last_dim_size"].toInt() : 0,
                     call.real("normalization")};
        complex_pair values = engine->op_fft(call, call.parts(self, dtype), &settings);
        call.lay_out(Call::CONTIGUOUS);
        if (to_real)
            call.give(engine->op_cast(call, values.real, Call::dtype(part)));
        else
            call.give(values, c10::toComplexType(part));
    };
}

} // namespace

void install_complex(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"complex.out", from_reals(false)},
        {"polar.out", from_reals(true)},
        {"conj_physical_ conj_physical.out", conjugate},
        {"_fft_r2c _fft_r2c.out", fourier(FFT_REAL_TO_COMPLEX)},
        {"_fft_c2c _fft_c2c.out", fourier(FFT_COMPLEX_TO_COMPLEX)},
        {"_fft_c2r _fft_c2r.out", fourier(FFT_COMPLEX_TO_REAL)},
    });
#define OF_ONE(name) {#name, complex_map(FUNCTION_##name, 1)}
    add_complex_rows({
        OF_ONE(abs), OF_ONE(neg), OF_ONE(reciprocal), OF_ONE(sqrt), OF_ONE(rsqrt),
        OF_ONE(exp), OF_ONE(exp2), OF_ONE(expm1), OF_ONE(log), OF_ONE(log2), OF_ONE(log10), OF_ONE(log1p),
        OF_ONE(sin), OF_ONE(cos), OF_ONE(tan), OF_ONE(sinh), OF_ONE(cosh), OF_ONE(tanh), OF_ONE(sigmoid),
        OF_ONE(isnan), OF_ONE(logical_not),
        {"angle", laid_out(Call::CONTIGUOUS, complex_map(FUNCTION_angle, 1))},
        {"sgn", complex_map(FUNCTION_sign, 1)},
        {"add", complex_map(FUNCTION_add, 2)},
        {"sub", complex_map(FUNCTION_sub, 2)},
        {"rsub", complex_map(FUNCTION_sub, 2, 1)},
        {"mul", complex_map(FUNCTION_mul, 2)},
        {"div", complex_map(FUNCTION_div, 2)},
        {"eq", complex_map(FUNCTION_eq, 2)},
        {"ne", complex_map(FUNCTION_ne, 2)},
        {"pow", complex_power},
        {"addcmul", complex_add_combined(FUNCTION_mul)},
        {"addcdiv", complex_add_combined(FUNCTION_div)},
        {"dot", complex_product(1, 1)},
        {"vdot", complex_product(1, 1, true)},
        {"mv addmv", complex_product(2, 1)},
        {"mm addmm", complex_product(2, 2)},
        {"bmm baddbmm", complex_product(3, 3)},
        {"equal", complex_equal},
        {"linalg_vector_norm", complex_norm},
        {"nansum", complex_nansum},
        {"prod", complex_prod},
        {"sum mean cumsum trace where masked_fill masked_select masked_scatter tril triu cat stack", by_parts},
        {"gather index index_select take put _index_put_impl index_fill index_add index_copy", by_parts},
        {"normal uniform", by_parts},
        {"scatter scatter_add flip roll unfold_backward reflection_pad1d replication_pad1d", by_parts},
    });
    // clang-format on
}

} // namespace anygpu
