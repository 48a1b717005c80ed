#include "pytorch/dispatch/bits.h"

#include "pytorch/dispatch/mirror.h"

#include <ATen/ops/scalar_tensor.h>

namespace anygpu {
namespace {

bool only_moves_elements(const c10::FunctionSchema &schema, c10::ArrayRef<c10::IValue> arguments) {
    // clang-format off
    constexpr std::string_view names[] = {
        "cat", "stack", "flip", "roll", "gather", "index", "index_select", "take", "masked_select", "where",
        "scatter", "index_copy", "index_fill_", "masked_fill_", "masked_scatter_", "put_", "_index_put_impl_"};
    // clang-format on
    int accumulates = position_of(schema, "accumulate?");
    return std::count(std::begin(names), std::end(names), schema.name().substr(strlen("aten::"))) &&
           position_of(schema, "reduce?") < 0 &&
           (accumulates < 0 || !arguments[accumulates].toBool());
}

bool chooses_elements(const std::string &name) {
    return name == "index" || name == "indices" || name == "mask" || name == "condition";
}

// Undefined unless all the elements have one dtype.
c10::ScalarType moved_dtype(const c10::FunctionSchema &schema,
                            c10::ArrayRef<c10::IValue> arguments) {
    std::optional<c10::ScalarType> common;
    for (size_t i = 0; i < arguments.size(); i++)
        if (!chooses_elements(schema.arguments()[i].name()))
            with_each_tensor(arguments[i], [&](const at::Tensor &tensor) {
                c10::ScalarType own = tensor.scalar_type();
                common = common.value_or(own) == own ? own : c10::ScalarType::Undefined;
                return tensor;
            });
    return common.value_or(c10::ScalarType::Undefined);
}

} // namespace

bool try_moving_bits(const Kernel &kernel, torch::jit::Stack &stack) {
    const c10::FunctionSchema &schema = kernel.op.schema();
    c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, schema.arguments().size());
    if (!only_moves_elements(schema, arguments))
        return false;
    c10::ScalarType type = moved_dtype(schema, arguments);
    if (!c10::isFloat8Type(type) && !c10::isBarebonesUnsignedType(type))
        return false;
    size_t bytes = c10::elementSize(type);
    c10::ScalarType bits = bytes == 1   ? c10::kByte
                           : bytes == 2 ? c10::kShort
                           : bytes == 4 ? c10::kInt
                                        : c10::kLong;
    torch::jit::Stack as_bits;
    at::Tensor written;
    for (size_t i = 0; i < arguments.size(); i++) {
        const c10::Argument &argument = schema.arguments()[i];
        if (is_written(argument))
            written = arguments[i].toTensor();
        if (chooses_elements(argument.name()))
            as_bits.push_back(arguments[i]);
        else if (argument.name() == "value" && !arguments[i].isTensor())
            as_bits.emplace_back(
                at::scalar_tensor(arguments[i].toScalar(), type).view(bits).item());
        else
            as_bits.push_back(
                with_each_tensor(arguments[i], [&](const at::Tensor &x) { return x.view(bits); }));
    }
    if (!kernel.try_on_device(as_bits))
        return false;
    at::Tensor result = as_bits[0].toTensor().view(type).detach();
    if (written.defined()) // an out= argument may have been resized, through its view
        written.unsafeGetTensorImpl()->set_sizes_and_strides(result.sizes(), result.strides());
    torch::jit::drop(stack, arguments.size());
    stack.emplace_back(written.defined() ? written : result);
    return true;
}

} // namespace anygpu
