// The fused optimizers, and GradScaler's two operators. They write as they go, so each checks
// all of its arguments first.
#include "pytorch/dispatch/kernel.h"

#include <ATen/MemoryOverlap.h>

namespace anygpu {
namespace {

using Views = std::vector<const view *>;

// A tensor of one element, without its dimensions; nullptr for None.
const view *single_value(Call &call, const c10::IValue &value,
                         std::optional<ag_dtype> dtype = AG_FLOAT32) {
    const view *given = call.tensor(value);
    Call::require(!given ||
                  (view_count(given) == 1 && given->dtype == dtype.value_or(given->dtype)));
    return given ? engine->op_drop_dimensions(call, given, EVERY_DIMENSION) : nullptr;
}

Views written_floats(Call &call, const char *name) {
    Views views;
    for (const c10::IValue &item : call[name].toListRef()) {
        Call::require(item.toTensor().is_floating_point() &&
                      at::has_internal_overlap(item.toTensor()) != at::MemOverlap::Yes);
        views.push_back(call.tensor(item));
    }
    return views;
}

// A tensor like each parameter, or else nullptr for each.
Views beside(Call &call, const char *name, const Views &parameters, bool used = true) {
    Views views = used ? written_floats(call, name) : Views(parameters.size());
    Call::require(views.size() == parameters.size());
    for (size_t i = 0; used && i < views.size(); i++)
        Call::require(sizes_of(views[i]) == sizes_of(parameters[i]) &&
                      views[i]->dtype == parameters[0]->dtype &&
                      parameters[i]->dtype == parameters[0]->dtype);
    return views;
}

optimizer_settings settings_of(Call &call) {
    const c10::IValue &rate = call["lr"];
    return {!rate.isTensor()           ? call.number(rate.toDouble())
            : rate.toTensor().is_cpu() ? call.number(rate.toTensor().item<double>())
                                       : single_value(call, rate, std::nullopt),
            call["weight_decay"].toDouble(), call.flag("maximize"),
            single_value(call, call["grad_scale"]), single_value(call, call["found_inf"])};
}

void fused_sgd(Call &call) {
    sgd settings{settings_of(call), call["momentum"].toDouble(), call["dampening"].toDouble(),
                 call.flag("nesterov"), call.flag("is_first_step")};
    Views parameters = written_floats(call, "self"), gradients = beside(call, "grads", parameters),
          velocities = beside(call, "momentum_buffer_list", parameters, settings.momentum != 0);
    for (size_t i = 0; i < parameters.size(); i++) {
        Frame frame("_fused_sgd_");
        engine->op_sgd_step(frame, &settings, parameters[i], gradients[i], velocities[i]);
        Call::check_status(frame.status());
    }
}

Views steps_of(Call &call, const Views &parameters) {
    Views steps;
    for (const c10::IValue &step : call["state_steps"].toListRef())
        steps.push_back(single_value(call, step, std::nullopt));
    Call::require(steps.size() == parameters.size());
    return steps;
}

void fused_adagrad(Call &call) {
    adagrad settings{settings_of(call), call.real("lr_decay"), call.real("eps")};
    Views parameters = written_floats(call, "self"), gradients = beside(call, "grads", parameters),
          squares = beside(call, "state_sums", parameters), steps = steps_of(call, parameters);
    for (size_t i = 0; i < parameters.size(); i++) {
        Frame frame("_fused_adagrad_");
        engine->op_adagrad_step(frame, &settings, parameters[i], gradients[i], squares[i],
                                steps[i]);
        Call::check_status(frame.status());
    }
}

Handler fused_adam(const char *name, bool decoupled) {
    return [=](Call &call) {
        adam settings{settings_of(call), call["beta1"].toDouble(), call["beta2"].toDouble(),
                      call["eps"].toDouble(), decoupled};
        Views parameters = written_floats(call, "self"),
              gradients = beside(call, "grads", parameters),
              means = beside(call, "exp_avgs", parameters),
              squares = beside(call, "exp_avg_sqs", parameters),
              largest = beside(call, "max_exp_avg_sqs", parameters, call.flag("amsgrad")),
              steps = steps_of(call, parameters);
        for (size_t i = 0; i < parameters.size(); i++) {
            Frame frame(name);
            adam_state state{means[i], squares[i], largest[i], steps[i]};
            engine->op_adam_step(frame, &settings, parameters[i], gradients[i], &state);
            Call::check_status(frame.status());
        }
    };
}

void unscale(Call &call) {
    Views gradients = written_floats(call, "self");
    engine->op_unscale(call, gradients.data(), static_cast<int>(gradients.size()),
                       single_value(call, call["inv_scale"]),
                       single_value(call, call["found_inf"]));
}

void update_scale(Call &call) {
    scale_schedule schedule{call["scale_growth_factor"].toDouble(),
                            call["scale_backoff_factor"].toDouble(),
                            call["growth_interval"].toInt()};
    engine->op_update_scale(call, single_value(call, call["self"]),
                            single_value(call, call["growth_tracker"], AG_INT32),
                            single_value(call, call["found_inf"]), &schedule);
    call.give(nullptr);
}

} // namespace

void install_optimizers(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"_fused_sgd_ _fused_sgd_.tensor_lr", fused_sgd, "momentum_buffer_list"},
        {"_fused_adagrad_ _fused_adagrad_.tensor_lr", fused_adagrad},
        {"_fused_adam_ _fused_adam_.tensor_lr", fused_adam("_fused_adam_", false), "max_exp_avg_sqs"},
        {"_fused_adamw_ _fused_adamw_.tensor_lr", fused_adam("_fused_adamw_", true), "max_exp_avg_sqs"},
        {"_amp_foreach_non_finite_check_and_unscale_", unscale},
        {"_amp_update_scale_", update_scale},
    });
    // clang-format on
}

} // namespace anygpu
