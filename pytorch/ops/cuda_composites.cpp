// Operators, and dtypes of them, that PyTorch keeps for CUDA. Each is answered with other ATen
// operators, above autograd as well as below it.
#include "pytorch/dispatch/call.h"
#include "pytorch/dispatch/mirror.h"
#include "pytorch/dispatch/widening.h"
#include "pytorch/install.h"

#include <ATen/native/Resize.h>
#include <ATen/ops/convolution.h>

#include <span>

namespace anygpu {
namespace {

using torch::jit::Stack;

// The convolutions that are named after cuDNN or after a kernel. Some add a tensor and rectify.
void named_convolution(const c10::OperatorHandle &op, Stack *stack) {
    const c10::FunctionSchema &schema = op.schema();
    Stack given = torch::jit::pop(*stack, schema.arguments().size());
    auto argument = [&](std::string_view name) {
        int position = position_of(schema, name);
        return position < 0 ? c10::IValue() : given[position];
    };
    std::vector<int64_t> output_padding = argument("output_padding?")
                                              .toOptional<std::vector<int64_t>>()
                                              .value_or(std::vector{int64_t{0}});
    at::Tensor input = argument("self").toTensor();
    at::Tensor result = at::convolution(
        input, argument("weight").toTensor(), argument("bias?").toOptional<at::Tensor>(),
        argument("stride").toIntVector(), argument("padding").toIntVector(),
        argument("dilation").toIntVector(), schema.name().ends_with("_transpose"), output_padding,
        argument("groups?").toOptional<int64_t>().value_or(input.size(1)));
    if (schema.name().ends_with("_add_relu"))
        result = result.add(argument("z").toTensor(),
                            argument("alpha").toOptional<c10::Scalar>().value_or(1));
    stack->emplace_back(schema.name().ends_with("_relu") ? result.relu() : result);
}

// PyTorch's composition refuses real 16-bit floats, and rounds complex ones between its steps. On
// CUDA, float16 keeps its width and bfloat16 does not.
void transform_any_float(const c10::OperatorHandle &op, Stack *stack) {
    size_t count = op.schema().arguments().size();
    c10::ScalarType type =
        c10::toRealValueType(torch::jit::peek(*stack, 0, count).toTensor().scalar_type());
    if (!has_narrow_parts(type)) {
        op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
        return;
    }
    at::Tensor out;
    if (op.schema().arguments().back().is_out()) {
        out = torch::jit::pop(*stack).toTensor();
        count--;
    }
    for (c10::IValue &argument : std::span(*stack).last(count))
        argument = with_each_tensor(
            argument, [](const at::Tensor &x) { return x.to(with_wide_parts(x.scalar_type())); });
    (out.defined() ? c10::Dispatcher::singleton().findSchemaOrThrow(op.schema().name().c_str(), "")
                   : op)
        .callBoxed(stack);
    at::Tensor result = stack->back().toTensor();
    if (out.defined()) {
        TORCH_CHECK(out.is_complex() == result.is_complex() &&
                        (out.is_complex() || out.is_floating_point()),
                    "anygpu: ", op.schema().name(), " cannot write to ", out.scalar_type());
        at::native::resize_output(out, result.sizes());
        stack->back() = out.copy_(result);
    } else if (type == c10::kHalf) {
        stack->back() = result.to(result.is_complex() ? c10::kComplexHalf : c10::kHalf);
    }
}

// `kept` is the probability that an element stays.
std::tuple<at::Tensor, at::Tensor> fused_dropout(const at::Tensor &input, double kept,
                                                 std::optional<at::Generator> generator) {
    at::Tensor mask =
        input.new_empty(input.sizes(), c10::kByte).bernoulli_(kept, std::move(generator));
    return {input.mul(mask).mul(kept > 0 ? 1 / kept : 0), mask};
}

at::Tensor masked_scale(const at::Tensor &input, const at::Tensor &mask, double scale) {
    return input.mul(mask).mul(scale);
}

} // namespace

void install_cuda_composites(torch::Library &library) {
    using torch::CppFunction;
    for (const char *name :
         {"cudnn_convolution", "cudnn_convolution_transpose", "cudnn_convolution_relu",
          "cudnn_convolution_add_relu", "_conv_depthwise2d", "conv_depthwise3d"})
        library.impl(name, CppFunction::makeFromBoxedFunction<&named_convolution>());
    for (const char *kind : {"", "i", "r", "ir", "h", "ih"})
        for (const char *dimensions : {"", "2", "n"})
            for (const char *overload : {"", ".out"})
                library.impl(c10::str("fft_", kind, "fft", dimensions, overload).c_str(),
                             CppFunction::makeFromBoxedFunction<&transform_any_float>());
    for (const char *name : {"stft", "stft.center"})
        library.impl(name, CppFunction::makeFromBoxedFunction<&transform_any_float>());
    library.impl("_fused_dropout", TORCH_FN(fused_dropout));
    library.impl("_masked_scale", TORCH_FN(masked_scale));
}

} // namespace anygpu
