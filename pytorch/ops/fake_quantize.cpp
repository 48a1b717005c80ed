// The operators of training that is aware of quantization.
#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

// One value, or with an `axis` one for each of the input's channels along that.
const view *beside_input(Call &call, const char *name, std::optional<int64_t> axis) {
    const at::Tensor &input = call["self"].toTensor();
    if (!call[name].isTensor())
        return call.operand(call[name]);
    const view *values = call.tensor(name);
    if (!axis) {
        layout single = call.shape({});
        return engine->op_view(call, values, &single);
    }
    Call::require(*axis >= 0 && *axis < input.dim() &&
                  sizes_of(values).equals({input.size(*axis)}));
    return engine->op_with_trailing(call, values, static_cast<int>(input.dim() - 1 - *axis));
}

levels levels_of(Call &call, std::optional<int64_t> axis,
                 const char *switch_name = "fake_quant_enabled?") {
    return {beside_input(call, "scale", axis), beside_input(call, "zero_point", axis),
            call["quant_min"].toInt(), call["quant_max"].toInt(),
            beside_input(call, switch_name, {})};
}

void give_rounded(Call &call, const levels &given, size_t results) {
    const view *rounded[2];
    engine->op_fake_quantize(call, call.tensor("self"), &given, rounded);
    call.lay_out_like(call["self"]);
    for (size_t i = 0; i < results; i++)
        call.give(rounded[i]);
}

void fake_quantize(Call &call) {
    levels given = levels_of(call, call["axis?"].toOptional<int64_t>());
    if (given.zero_point->kind == VIEW_NUMBER)
        Call::require(given.zero_point->number.integer >= given.lowest &&
                      given.zero_point->number.integer <= given.highest);
    give_rounded(call, given, 2);
}

void fake_quantize_learned(Call &call) {
    const view *gradient = call.tensor("grad?"), *gradients[3];
    std::optional<int64_t> axis = call["axis?"].toOptional<int64_t>();
    levels given = engine->op_learned_levels(call, levels_of(call, axis), gradient && !axis);
    if (!gradient) {
        give_rounded(call, given, 1);
        return;
    }
    engine->op_fake_quantize_gradients(call, gradient, call.tensor("self"), &given,
                                       call.real("grad_factor"), gradients);
    call.give(gradients[0]);
    call.give(engine->op_flatten(call, gradients[1]));
    call.give(engine->op_flatten(call, gradients[2]));
}

// An observer of channels learns their number at its first call.
void observe_and_quantize(Call &call) {
    std::optional<int64_t> axis = call["ch_axis"].toInt();
    if (!call.flag("per_row_fake_quant"))
        axis.reset();
    if (axis && call["running_min"].toTensor().numel() == 0) {
        int64_t channels = call["self"].toTensor().size(*axis);
        call["running_min"].toTensor().resize_({channels}).fill_(INFINITY);
        call["running_max"].toTensor().resize_({channels}).fill_(-INFINITY);
        call["scale"].toTensor().resize_({channels}).fill_(1);
        call["zero_point"].toTensor().resize_({channels}).fill_(0);
    }
    levels given = levels_of(call, axis, "fake_quant_on");
    observer range{beside_input(call, "running_min", axis), beside_input(call, "running_max", axis),
                   beside_input(call, "observer_on", {}), call.real("averaging_const"),
                   call.flag("symmetric_quant")};
    engine->op_observe(call, call.tensor("self"), &range, &given);
    give_rounded(call, given, 2);
}

} // namespace

void install_fake_quantize(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"fake_quantize_per_tensor_affine_cachemask fake_quantize_per_channel_affine_cachemask "
         "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams", fake_quantize},
        {"_fake_quantize_learnable_per_tensor_affine _fake_quantize_learnable_per_tensor_affine_backward "
         "_fake_quantize_learnable_per_channel_affine _fake_quantize_learnable_per_channel_affine_backward",
         fake_quantize_learned, "grad_factor"},
        {"_fused_moving_avg_obs_fq_helper", observe_and_quantize},
    });
    // clang-format on
}

} // namespace anygpu
