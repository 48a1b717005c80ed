#include "pytorch/check/reference.h"

#include "pytorch/check/equivalents.h"
#include "pytorch/dispatch/call.h"
#include "pytorch/dispatch/mirror.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/ScopeExit.h>

namespace anygpu::checking {
namespace {

void append(Outputs &outputs, const std::string &name, const c10::IValue &value) {
    if (!value.isTensorList()) {
        outputs.push_back({name, value.isTensor() ? value.toTensor() : at::Tensor()});
        return;
    }
    for (size_t i = 0; i < value.toListRef().size(); i++)
        outputs.push_back({c10::str(name, "[", i, "]"), value.toListRef()[i].toTensor()});
}

bool is_returned(const c10::FunctionSchema &schema, const c10::Argument &argument) {
    const std::vector<c10::Argument> &results = schema.returns();
    return std::any_of(results.begin(), results.end(), [&](const c10::Argument &result) {
        return result.alias_info() && argument.alias_info() &&
               result.alias_info()->beforeSets() == argument.alias_info()->beforeSets();
    });
}

std::string plain_name(const c10::FunctionSchema &schema) {
    std::string name = schema.name().substr(schema.name().rfind(':') + 1);
    if (name.ends_with('_') && !name.ends_with("__"))
        name.pop_back();
    return name;
}

// The optimizers' kernels read these as float32, whatever the parameters are.
bool is_bookkeeping(const c10::Argument &argument) {
    const std::string &name = argument.name();
    return name == "state_steps" || name == "grad_scale" || name == "inv_scale" ||
           name == "found_inf";
}

c10::ScalarType at_least(c10::ScalarType precision, c10::ScalarType type) {
    bool is_narrower = is_inexact(type) && c10::toRealValueType(type) != c10::kDouble;
    return is_narrower ? at_precision(type, precision) : type;
}

} // namespace

Outputs outputs_of(const c10::FunctionSchema &schema, c10::ArrayRef<c10::IValue> arguments,
                   c10::ArrayRef<c10::IValue> results) {
    Outputs outputs;
    for (size_t i = 0; i < results.size(); i++)
        append(outputs, results.size() == 1 ? "the result" : c10::str("result ", i), results[i]);
    for (size_t i = 0; i < arguments.size(); i++)
        if (const c10::Argument &argument = schema.arguments()[i];
            may_be_written(argument) && !is_returned(schema, argument))
            append(outputs, argument.name(), arguments[i]);
    return outputs;
}

Reference::Reference(const c10::FunctionSchema &called, const torch::jit::Stack &given)
    : schema(called), arguments(given), name(plain_name(called)) {}

c10::IValue Reference::operator[](std::string_view argument) const {
    int position = position_of(schema, argument);
    return position < 0 ? c10::IValue() : arguments[position];
}

bool Reference::is_any_of(std::initializer_list<std::string_view> names) const {
    return std::find(names.begin(), names.end(), name) != names.end();
}

bool Reference::is_random() const {
    if (c10::IValue dropout = (*this)["dropout_p?"]; dropout.isDouble())
        return dropout.toDouble() > 0;
    auto op = c10::Dispatcher::singleton().findSchema(schema.operator_name());
    return op && op->hasTag(at::Tag::nondeterministic_seeded);
}

std::optional<Outputs> Reference::as_given() const { return run(arguments); }

std::optional<Outputs> Reference::in_float64() const {
    return run(widened(c10::kDouble, [](const at::Tensor &tensor) { return tensor; }));
}

std::optional<Outputs> Reference::disturbed(double share, at::Generator &noise) const {
    return run(widened(c10::kFloat, [&](const at::Tensor &tensor) {
        at::TensorOptions real = c10::toRealValueType(tensor.scalar_type());
        return tensor.mul(tensor.new_empty(tensor.sizes(), real).uniform_(1 - share, 1, noise));
    }));
}

torch::jit::Stack Reference::widened(c10::ScalarType precision, Change change) const {
    auto widen = [&](const at::Tensor &tensor) {
        if (!is_inexact(tensor.scalar_type()) || tensor.unsafeGetTensorImpl()->is_wrapped_number())
            return tensor;
        return change(tensor.to(at_least(precision, tensor.scalar_type())));
    };
    torch::jit::Stack wide = arguments;
    for (size_t i = 0; i < wide.size(); i++) {
        const c10::Argument &argument = schema.arguments()[i];
        if (argument.name().ends_with("dtype") && wide[i].isInt())
            wide[i] = at_least(precision, wide[i].toScalarType());
        else if (argument.name() == "half_to_float")
            wide[i] = false;
        else if (!is_bookkeeping(argument))
            wide[i] = with_each_tensor(wide[i], widen);
    }
    return wide;
}

std::optional<Outputs> Reference::run(torch::jit::Stack given) const {
    for (size_t i = 0; i < given.size(); i++) {
        if (given[i].isDevice())
            given[i] = c10::Device(c10::kCPU);
        else if (given[i].isGenerator())
            given[i] = c10::IValue();
        else if (may_be_written(schema.arguments()[i]))
            given[i] = with_each_tensor(given[i], [](const at::Tensor &x) { return x.clone(); });
    }
    // The program's own draws on the CPU must be the same with the check as without it.
    at::Generator shared = at::detail::getDefaultCPUGenerator();
    at::Tensor state = is_random() ? shared.get_state() : at::Tensor();
    auto restore = c10::make_scope_exit([&] {
        if (state.defined())
            shared.set_state(state);
    });
    try {
        return outputs_of(schema, given, results_on_cpu(Reference(schema, given)));
    } catch (const std::exception &) {
        return std::nullopt;
    }
}

} // namespace anygpu::checking
