// Cross entropy of many scores as one step of autograd. PyTorch's own stores the logarithms of all
// the probabilities, and under autocast a float32 copy of them. This keeps two numbers a sample.
#include "pytorch/check/check.h"
#include "pytorch/device/memory.h"
#include "pytorch/install.h"

#include <ATen/autocast_mode.h>
#include <ATen/ops/cross_entropy_loss_native.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace anygpu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// With fewer scores, the memory saved is not worth a custom function's time on the host.
constexpr int64_t FEWEST_SCORES = 1 << 18;

// Neither direction is an operator of PyTorch's, so the check is told what their arguments are.
void check_entropy(c10::ArrayRef<c10::IValue> arguments, const at::Tensor &loss) {
    static const c10::FunctionSchema schema = torch::schema(
        "anygpu::fused_cross_entropy(Tensor self, Tensor target, Tensor? weight, int reduction, "
        "int ignore_index, ScalarType dtype) -> Tensor");
    CheckedCall(schema, arguments).finish({loss});
}

void check_entropy_gradient(c10::ArrayRef<c10::IValue> arguments, const at::Tensor &gradient) {
    static const c10::FunctionSchema schema = torch::schema(
        "anygpu::fused_cross_entropy_backward(Tensor grad_output, Tensor self, Tensor target, "
        "Tensor? weight, int reduction, int ignore_index) -> Tensor");
    CheckedCall(schema, arguments).finish({gradient});
}

// The engine's side of either direction.
struct Entropy {
    Entropy(const at::Tensor &input, const at::Tensor &target, const at::Tensor &weight,
            int64_t reduction, int64_t ignored)
        : operands{of(input), of(target), {of(weight), ignored}, *engine_reduction(reduction)} {}

    const view *of(const at::Tensor &tensor) {
        return tensor.defined() ? view_of(frame, tensor, *engine_dtype(tensor.scalar_type()))
                                : nullptr;
    }

    at::Tensor result(const view *values) const {
        check(frame.status());
        return tensor_of(values);
    }

    Frame frame{"cross_entropy"};
    cross_entropy operands;
};

struct CrossEntropy : torch::autograd::Function<CrossEntropy> {
    static at::Tensor forward(AutogradContext *context, const at::Tensor &input,
                              const at::Tensor &target,
                              const std::optional<at::Tensor> &given_weight, int64_t reduction,
                              int64_t ignored, c10::ScalarType type) {
        at::Tensor weight = given_weight.value_or(at::Tensor());
        Entropy entropy(input, target, weight, reduction, ignored);
        cross_entropy_state state{};
        const view *loss = engine->op_cross_entropy(entropy.frame, &entropy.operands, &state);
        context->save_for_backward({input, target, weight, entropy.result(state.largest),
                                    entropy.result(state.log_total),
                                    entropy.result(state.total_weight)});
        context->saved_data["reduction"] = reduction;
        context->saved_data["ignored"] = ignored;
        return entropy.result(engine->op_cast(entropy.frame, loss, *engine_dtype(type)));
    }

    static variable_list backward(AutogradContext *context, const variable_list &gradients) {
        variable_list saved = context->get_saved_variables(), results(6);
        const at::Tensor &input = saved[0], &target = saved[1], &weight = saved[2],
                         &gradient = gradients[0];
        int64_t reduction = context->saved_data["reduction"].toInt(),
                ignored = context->saved_data["ignored"].toInt();
        bool differentiable = at::GradMode::is_enabled();
        if (differentiable || !is_plain_on_device(gradient)) {
            at::AutoGradMode recording(true);
            at::Tensor loss = at::native::cross_entropy_loss_symint(
                input.to(gradient.scalar_type()), target, weight, reduction, ignored);
            results[0] =
                torch::autograd::grad({loss}, {input}, {gradient}, true, differentiable)[0];
            return results;
        }
        OnDevice guard(input);
        Entropy entropy(input, target, weight, reduction, ignored);
        cross_entropy_state state{entropy.of(saved[3]), entropy.of(saved[4]), entropy.of(saved[5])};
        results[0] = entropy.result(engine->op_cross_entropy_gradient(
            entropy.frame, entropy.of(gradient), &entropy.operands, &state));
        if (is_checking)
            check_entropy_gradient({gradient, input, target, weight, reduction, ignored},
                                   results[0]);
        return results;
    }
};

at::Tensor cross_entropy_loss(const at::Tensor &input, const at::Tensor &target,
                              const std::optional<at::Tensor> &weight, int64_t reduction,
                              c10::SymInt ignored, double smoothing) {
    c10::ScalarType own = input.scalar_type();
    c10::ScalarType type = at::autocast::is_autocast_enabled(device_type) ? c10::kFloat : own;
    bool weighted = weight && weight->defined();
    bool suits = is_plain_on_device(input) && is_plain_on_device(target) &&
                 (own == c10::kFloat || own == c10::kHalf || own == c10::kBFloat16) &&
                 input.numel() >= FEWEST_SCORES && input.dim() == 2 &&
                 target.scalar_type() == c10::kLong && target.sizes().equals({input.size(0)}) &&
                 smoothing == 0 && engine_reduction(reduction);
    if (suits && weighted)
        suits = is_plain_on_device(*weight) && !weight->requires_grad() &&
                weight->scalar_type() == type && weight->sizes().equals({input.size(1)});
    if (!suits)
        return at::native::cross_entropy_loss_symint(input, target, weight, reduction,
                                                     std::move(ignored), smoothing);
    OnDevice guard(input);
    at::Tensor loss = CrossEntropy::apply(input, target, weighted ? weight : std::nullopt,
                                          reduction, ignored.expect_int(), type);
    flush_if_due();
    if (is_checking)
        check_entropy({input, target, weight, reduction, ignored, type}, loss);
    return loss;
}

} // namespace

void install_cross_entropy(torch::Library &library) {
    library.impl("cross_entropy_loss", TORCH_FN(cross_entropy_loss));
}

} // namespace anygpu
