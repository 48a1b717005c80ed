// A linear layer as one operator. PyTorch's own is a product among several views, each a step of
// autograd, and those cost the host more than the product does.
#include "pytorch/check/check.h"
#include "pytorch/device/memory.h"
#include "pytorch/install.h"

#include <ATen/ops/linear_native.h>

namespace anygpu {
namespace {

using OptionalTensor = std::optional<at::Tensor>;

// Like PyTorch, it copies a strided batch so as to make one tall product.
const view *rows_of(frame *frame, const at::Tensor &tensor) {
    const view *values = view_of(frame, tensor, *engine_dtype(tensor.scalar_type()));
    return tensor.dim() > 2 ? engine->op_contiguous(frame, values) : values;
}

at::Tensor result_of(const Frame &frame, const view *values) {
    check(frame.status());
    return values ? tensor_of(values) : at::Tensor();
}

bool suits(const at::Tensor &input, const at::Tensor &weight, const at::Tensor &bias) {
    c10::ScalarType type = input.scalar_type();
    auto fits = [&](const at::Tensor &tensor) {
        return is_plain_on_device(tensor) && tensor.scalar_type() == type && tensor.numel() > 0;
    };
    return (type == c10::kFloat || type == c10::kHalf || type == c10::kBFloat16) && fits(input) &&
           fits(weight) && input.dim() >= 2 && input.dim() < MAX_RANK && weight.dim() == 2 &&
           input.size(-1) == weight.size(1) &&
           (!bias.defined() || (fits(bias) && bias.sizes().equals({weight.size(0)})));
}

at::Tensor apply(const at::Tensor &input, const at::Tensor &weight, const at::Tensor &bias) {
    Frame frame("linear");
    return result_of(frame, engine->op_linear(frame, rows_of(frame, input), rows_of(frame, weight),
                                              bias.defined() ? rows_of(frame, bias) : nullptr));
}

// PyTorch has a step of autograd for it, meant for other devices. It comes back here, below
// autograd. It is given what PyTorch's own would keep: a copy of a strided batch, and a view that
// `weight.data = ...` leaves alone.
at::Tensor apply_recorded(const at::Tensor &input, const at::Tensor &weight,
                          const OptionalTensor &bias) {
    static const c10::OperatorHandle op = *find_operator("linear");
    torch::jit::Stack stack{input.dim() > 2 ? input.contiguous() : input, weight.alias(), bias};
    op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, stack);
    return std::move(stack[0]).toTensor();
}

at::Tensor linear(c10::DispatchKeySet keys, const at::Tensor &input, const at::Tensor &weight,
                  const OptionalTensor &given_bias) {
    c10::MaybeOwned<at::Tensor> bias = at::borrow_from_optional_tensor(given_bias);
    if (!suits(input, weight, *bias))
        return at::native::linear(input, weight, given_bias);
    if (keys.has(c10::DispatchKey::AutogradFunctionality) && at::GradMode::is_enabled()) {
        if (input.requires_grad() && weight.requires_grad())
            return apply_recorded(input, weight, given_bias);
        // That step would keep both factors, of which only one is needed.
        if (input.requires_grad() || weight.requires_grad() ||
            (bias->defined() && bias->requires_grad()))
            return at::native::linear(input, weight, given_bias);
    }
    OnDevice guard(input);
    at::Tensor result = apply(input, weight, *bias);
    check(engine->stream_flush_if_due(open_stream()));
    if (is_checking)
        check_call("linear", {input, weight, given_bias}, {result});
    return result;
}

using Gradients = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

// In operators that can themselves be differentiated, batched or watched.
Gradients composed_gradients(const at::Tensor &input, const at::Tensor &gradient,
                             const at::Tensor &weight, std::array<bool, 3> wanted) {
    at::Tensor rows = gradient.reshape({-1, weight.size(0)});
    return {wanted[0] ? gradient.matmul(weight) : at::Tensor(),
            wanted[1] ? rows.t().mm(input.reshape({-1, weight.size(1)})) : at::Tensor(),
            wanted[2] ? rows.sum(0) : at::Tensor()};
}

Gradients direct_gradients(const at::Tensor &input, const at::Tensor &gradient,
                           const at::Tensor &weight, std::array<bool, 3> wanted) {
    Frame frame("linear_backward");
    const view *rows = rows_of(frame, gradient), *results[3] = {};
    const dimension_set batch = (1u << (gradient.dim() - 1)) - 1;
    if (wanted[2])
        results[2] = engine->op_drop_dimensions(
            frame, engine->op_reduce(frame, REDUCE_SUM, rows, batch), batch);
    if (wanted[1])
        results[1] = engine->op_linear_weight_gradient(frame, rows, rows_of(frame, input));
    if (wanted[0]) // last, so that the next operator can join it
        results[0] = engine->op_matmul(frame, rows, rows_of(frame, weight));
    return {result_of(frame, results[0]), result_of(frame, results[1]),
            result_of(frame, results[2])};
}

Gradients linear_backward(const at::Tensor &input, const at::Tensor &gradient,
                          const at::Tensor &weight, std::array<bool, 3> wanted) {
    OnDevice guard(input);
    bool is_direct = !at::GradMode::is_enabled() && suits(input, weight, {}) &&
                     is_plain_on_device(gradient) && gradient.scalar_type() == input.scalar_type();
    Gradients gradients =
        (is_direct ? direct_gradients : composed_gradients)(input, gradient, weight, wanted);
    check(engine->stream_flush_if_due(open_stream()));
    if (is_checking && is_direct)
        check_call("linear_backward", {input, gradient, weight, wanted},
                   {std::get<0>(gradients), std::get<1>(gradients), std::get<2>(gradients)});
    return gradients;
}

} // namespace

void install_linear(torch::Library &library) {
    library.impl("linear", TORCH_FN(linear));
    library.impl("linear_backward", TORCH_FN(linear_backward));
}

} // namespace anygpu
