// A linear layer as one operator. PyTorch composes it of a product and several views, each a node
// of autograd, and those nodes cost the host more than the product does.
#include "pytorch/check/check.h"
#include "pytorch/device/memory.h"
#include "pytorch/install.h"
#include "pytorch/ops/precision.h"

#include <ATen/ops/linear_native.h>

namespace anygpu {
namespace {

using OptionalTensor = std::optional<at::Tensor>;

// A strided batch is copied, as PyTorch copies it, so that its rows make one tall product.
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
    const view *rows = rows_of(frame, input);
    follow_precision(frame, rows);
    return result_of(frame, engine->op_linear(frame, rows, rows_of(frame, weight),
                                              bias.defined() ? rows_of(frame, bias) : nullptr));
}

// Records the call in autograd. PyTorch has an autograd kernel for linear, meant for other devices,
// which saves the operands and then dispatches to `linear` below. That kernel is given what
// PyTorch's own composition would save: a contiguous copy of a strided batch, and an alias of the
// weight, which a later `weight.data = ...` leaves alone.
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
        // The autograd kernel would save both factors, and only one of them is needed here.
        if (input.requires_grad() || weight.requires_grad() ||
            (bias->defined() && bias->requires_grad()))
            return at::native::linear(input, weight, given_bias);
    }
    OnDevice guard(input);
    at::Tensor result = apply(input, weight, *bias);
    flush_if_due();
    if (is_checking)
        check_call("linear", {input, weight, given_bias}, {result});
    return result;
}

using Gradients = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

// The gradients in PyTorch's own operators, which can be differentiated again, batched by vmap and
// seen by a dispatch mode.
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
    const view *rows = rows_of(frame, gradient), *results[3];
    follow_precision(frame, rows);
    engine->op_linear_gradients(frame, rows, wanted[1] ? rows_of(frame, input) : nullptr,
                                rows_of(frame, weight), false, wanted.data(), results);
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
    flush_if_due();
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
