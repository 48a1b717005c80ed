// Losses. One handler serves both passes where the backward one only adds a gradient.
#include "pytorch/device/transfer.h"
#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

class_weighting weighting_of(Call &call, const view *input, const view *target) {
    const view *weights = call.tensor("weight");
    require_one_dtype({input, weights});
    Call::require(input->layout.rank == target->layout.rank + 1 && target->dtype == AG_INT64 &&
                  (!weights || (weights->layout.rank == 1 &&
                                weights->layout.sizes[0] ==
                                    input->layout.sizes[class_dimension(&input->layout)])));
    return {weights, call["ignore_index"].toInt()};
}

void nll_loss(Call &call) {
    const view *input = call.tensor("self"), *target = call.tensor("target"), *total = nullptr;
    class_weighting weighting = weighting_of(call, input, target);
    call.give(
        engine->op_weighted_nll_loss(call, input, target, &weighting, call.reduction(), &total));
    call.give(total);
}

void nll_loss_backward(Call &call) {
    const view *input = call.tensor("self"), *target = call.tensor("target");
    class_weighting weighting = weighting_of(call, input, target);
    call.lay_out_like(call["self"]);
    call.give(engine->op_weighted_nll_loss_gradient(call, call.tensor("grad_output"),
                                                    &input->layout, target, &weighting,
                                                    call.reduction(), call.tensor("total_weight")));
}

void mse_loss(Call &call) {
    call.give(engine->op_distance_loss(call, DISTANCE_SQUARED, call.tensor("self"),
                                       call.tensor("target"), call.reduction()));
}

void mse_loss_backward(Call &call) {
    Call::require(call["self"].toTensor().sizes() == call["target"].toTensor().sizes());
    call.give(engine->op_distance_loss_gradient(call, DISTANCE_SQUARED, false,
                                                call.tensor("grad_output"), call.tensor("self"),
                                                call.tensor("target"), call.reduction()));
}

Handler huber_loss(bool smooth) {
    return [=](Call &call) {
        const view *gradient = call.tensor("grad_output?");
        huber loss{call.tensor("self"), call.tensor("target"), call.real(smooth ? "beta" : "delta"),
                   smooth, call.reduction()};
        require_one_dtype({loss.input, loss.target, gradient});
        call.lay_out_like(call["self"]);
        call.give(gradient ? engine->op_huber_loss_gradient(call, gradient, &loss)
                           : engine->op_huber_loss(call, &loss));
    };
}

void binary_cross_entropy(Call &call) {
    const view *input = call.tensor("self"), *target = call.tensor("target"),
               *weights = call.tensor("weight"), *gradient = call.tensor("grad_output?");
    require_one_dtype({input, target, weights, gradient});
    call.lay_out_like(call["self"]);
    call.give(
        gradient ? engine->op_binary_cross_entropy_gradient(call, gradient, input, target, weights,
                                                            call.reduction())
                 : engine->op_binary_cross_entropy(call, input, target, weights, call.reduction()));
}

// The margin losses also take one sample without a batch, and one class without a dimension.
const view *as_samples(Call &call, const view *values) {
    Call::require(values->layout.rank <= 2);
    return values->layout.rank == 2
               ? values
               : engine->op_unsqueeze(call, engine->op_flatten(call, values), 0);
}

void give_margin_loss(Call &call, const view *loss, bool is_batch) {
    call.give(is_batch ? loss : engine->op_squeeze(call, loss, 0));
}

void multi_margin_loss(Call &call) {
    const view *input = call.tensor("self"), *target = call.tensor("target"),
               *gradient = call.tensor("grad_output?");
    multi_margin loss{as_samples(call, input), engine->op_flatten(call, target),
                      call.tensor("weight"),   call.real("margin"),
                      call.real("p") == 2,     call.reduction()};
    require_one_dtype({input, loss.weights, gradient});
    Call::require(target->dtype == AG_INT64 && target->layout.rank <= 1 &&
                  (loss.squared || call.real("p") == 1) &&
                  (!loss.weights || sizes_of(loss.weights) == sizes_of(loss.scores).slice(1)));
    if (gradient)
        call.give(engine->op_reshape(
            call, engine->op_multi_margin_loss_gradient(call, gradient, &loss), &input->layout));
    else
        give_margin_loss(call, engine->op_multi_margin_loss(call, &loss), target->layout.rank > 0);
}

void multilabel_margin_loss(Call &call) {
    const view *input = call.tensor("self"), *target = call.tensor("target"),
               *gradient = call.tensor("grad_output?"), *is_right = nullptr;
    Call::require(target->dtype == AG_INT64 &&
                  (input->layout.rank == 2) == (target->layout.rank == 2));
    const view *scores = as_samples(call, input), *labels = as_samples(call, target);
    if (gradient) {
        call.give(engine->op_reshape(call,
                                     engine->op_multilabel_margin_loss_gradient(
                                         call, gradient, scores, labels, call.reduction()),
                                     &input->layout));
        return;
    }
    give_margin_loss(
        call, engine->op_multilabel_margin_loss(call, scores, labels, call.reduction(), &is_right),
        input->layout.rank == 2);
    call.give(engine->op_reshape(call, is_right, &target->layout));
}

std::vector<int64_t> lengths_on_host(const c10::IValue &given) {
    if (!given.isTensor())
        return given.toIntVector();
    Call::require(c10::isIntegralType(given.toTensor().scalar_type(), false));
    at::Tensor lengths = given.toTensor().to(c10::kCPU, c10::kLong).contiguous();
    // From Clang 18 on, the typed accessor has a name that PyTorch 2.11 does not export.
    const auto *first = static_cast<const int64_t *>(lengths.const_data_ptr());
    return {first, first + lengths.numel()};
}

void ctc_loss(Call &call) {
    std::vector<int64_t> times = lengths_on_host(call["input_lengths"]),
                         lengths = lengths_on_host(call["target_lengths"]);
    const at::Tensor &targets = call["targets"].toTensor();
    ctc loss{call.tensor("log_probs"),
             call.tensor(targets.is_cpu() ? call.hold(copy_to_device(targets)) : targets),
             times.data(), lengths.data(), call["blank"].toInt()};
    const layout &input = loss.log_probabilities->layout;
    Call::require(input.rank == 3 && times.size() == lengths.size() &&
                  static_cast<int64_t>(times.size()) == input.sizes[1] &&
                  !holds_floats(loss.targets));
    const view *gradient = call.tensor("grad?"), *forward = call.tensor("log_alpha?");
    if (gradient) {
        call.give(engine->op_ctc_loss_gradient(call, &loss, gradient,
                                               call.tensor("neg_log_likelihood"), forward,
                                               call.flag("zero_infinity")));
        return;
    }
    call.give(engine->op_ctc_loss(call, &loss, &forward));
    call.give(forward);
}

} // namespace

void install_losses(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"nll_loss_forward nll_loss2d_forward", laid_out(Call::CONTIGUOUS, nll_loss)},
        {"nll_loss_backward nll_loss2d_backward", nll_loss_backward},
        {"mse_loss mse_loss.out", laid_out(Call::BY_OPERANDS, mse_loss)},
        {"mse_loss_backward", laid_out(Call::CONTIGUOUS, mse_loss_backward)},
        {"huber_loss huber_loss.out huber_loss_backward.out", huber_loss(false)},
        {"smooth_l1_loss.out smooth_l1_loss_backward.grad_input", huber_loss(true)},
        {"binary_cross_entropy binary_cross_entropy.out binary_cross_entropy_backward", binary_cross_entropy},
        {"multi_margin_loss multi_margin_loss.out multi_margin_loss_backward", multi_margin_loss},
        {"multilabel_margin_loss_forward multilabel_margin_loss_backward", multilabel_margin_loss, "is_target"},
        {"_ctc_loss _ctc_loss.Tensor", ctc_loss, "zero_infinity"},
        {"_ctc_loss_backward _ctc_loss_backward.Tensor", ctc_loss},
    });
    // clang-format on
}

} // namespace anygpu
