// Layer, root-mean-square, group and batch norm.
#include "pytorch/dispatch/kernel.h"

#include <limits>

namespace anygpu {
namespace {

// The parameters share a dtype: the input's, or float32 for a narrower input.
norm_operands operands_of(Call &call, c10::IntArrayRef parameter_shape) {
    const view *input = call.tensor("input"), *first = nullptr;
    Call::require(call["input"].toTensor().is_floating_point());
    bool narrow = c10::isReducedFloatingType(torch_dtype(input->dtype));
    auto parameter = [&](const char *name) {
        const view *given = call.tensor(name);
        first = first ? first : given;
        Call::require(!given ||
                      (sizes_of(given) == parameter_shape && given->dtype == first->dtype &&
                       (given->dtype == input->dtype || (narrow && given->dtype == AG_FLOAT32))));
        return given;
    };
    parameter("running_mean?");
    parameter("running_var?");
    return {input, parameter("weight"), parameter("bias?")};
}

// Some backward operators are not given the bias, whose dtype is then the weight's.
template <typename Compute>
void give_gradients(Call &call, const norm_operands &operands, Compute compute) {
    const view *gradient = call.tensor(call[0]);
    Call::require(sizes_of(gradient) == sizes_of(operands.input));
    c10::List<bool> mask = call["output_mask"].toBoolList();
    norm_gradients gradients{};
    std::copy(mask.begin(), mask.end(), gradients.wanted);
    compute(gradient, &gradients);
    const view *models[] = {operands.input, operands.weight,
                            operands.bias ? operands.bias : operands.weight};
    for (size_t i = 0; i < mask.size(); i++)
        call.give(gradients.wanted[i]
                      ? engine->op_cast(call, gradients.results[i],
                                        (models[i] ? models[i] : operands.input)->dtype)
                      : nullptr);
}

// ---- Layer norm

struct Layer {
    explicit Layer(Call &call) {
        c10::DimVector shape = call["normalized_shape"].toDimVector();
        operands = operands_of(call, shape);
        c10::IntArrayRef sizes = sizes_of(operands.input);
        Call::require(!shape.empty() && sizes.size() >= shape.size() &&
                      sizes.slice(sizes.size() - shape.size()).equals(shape));
        dimensions = static_cast<int>(shape.size());
    }

    norm_operands operands;
    int dimensions;
};

void layer_norm(Call &call) {
    Layer layer(call);
    moments row{};
    call.give(engine->op_layer_norm(call, &layer.operands, layer.dimensions, call["eps"].toDouble(),
                                    &row));
    call.give(row.mean);
    call.give(row.inverse_deviation);
}

void rms_norm(Call &call) {
    Layer layer(call);
    double epsilon = call["eps"].toOptional<double>().value_or(
        layer.operands.input->dtype == AG_FLOAT64 ? std::numeric_limits<double>::epsilon()
                                                  : std::numeric_limits<float>::epsilon());
    moments row{};
    call.give(engine->op_rms_norm(call, &layer.operands, layer.dimensions, epsilon, &row));
    call.give(row.inverse_deviation);
}

void layer_norm_backward(Call &call) {
    Layer layer(call);
    moments row{call.tensor("mean?"), call.tensor("rstd")};
    give_gradients(call, layer.operands, [&](const view *gradient, norm_gradients *gradients) {
        engine->op_layer_norm_gradients(call, gradient, &layer.operands, layer.dimensions, &row,
                                        gradients);
    });
}

// ---- Group norm and batch norm

norm_operands channel_operands(Call &call) {
    const at::Tensor &input = call["input"].toTensor();
    Call::require(input.dim() >= 2);
    call.follow_format_of(input);
    return operands_of(call, {input.size(1)});
}

norm_operands group_operands(Call &call) {
    norm_operands operands = channel_operands(call);
    c10::IntArrayRef sizes = sizes_of(operands.input);
    Call::require(sizes[0] == call["N"].toInt() && sizes[1] == call["C"].toInt());
    return operands;
}

void group_norm(Call &call) {
    norm_operands operands = group_operands(call);
    moments group{};
    call.give(engine->op_group_norm(call, &operands, call["group"].toInt(), call["eps"].toDouble(),
                                    &group));
    const view *model = operands.weight ? operands.weight
                        : operands.bias ? operands.bias
                                        : operands.input;
    for (const view *moment : {group.mean, group.inverse_deviation})
        call.give(engine->op_cast(call, moment, model->dtype));
}

void group_norm_backward(Call &call) {
    norm_operands operands = group_operands(call);
    moments group{engine->op_widen(call, call.tensor("mean")),
                  engine->op_widen(call, call.tensor("rstd"))};
    give_gradients(call, operands, [&](const view *gradient, norm_gradients *gradients) {
        engine->op_group_norm_gradients(call, gradient, &operands, call["group"].toInt(), &group,
                                        gradients);
    });
}

batch_statistics statistics_of(Call &call, bool training) {
    batch_statistics statistics{call.tensor("running_mean?"), call.tensor("running_var?"), training,
                                call["momentum?"].toOptional<double>().value_or(0),
                                call["eps"].toDouble()};
    Call::require(!statistics.running_mean == !statistics.running_variance &&
                  (training || statistics.running_mean) && call["input"].toTensor().numel() > 0);
    return statistics;
}

void batch_norm(Call &call) {
    norm_operands operands = channel_operands(call);
    batch_statistics statistics = statistics_of(call, call.flag("training"));
    moments batch{};
    call.give(engine->op_batch_norm(call, &operands, &statistics, &batch));
    layout nothing = call.shape({0});
    for (const view *moment : {batch.mean, batch.inverse_deviation})
        call.give(statistics.training
                      ? moment
                      : engine->op_empty(call, open_stream(), moment->dtype, &nothing));
}

void batch_norm_backward(Call &call) {
    norm_operands operands = channel_operands(call);
    batch_statistics statistics = statistics_of(call, call.flag("train"));
    moments batch = statistics.training
                        ? moments{call.tensor("save_mean"), call.tensor("save_invstd")}
                        : engine->op_running_moments(call, &statistics);
    Call::require(batch.mean && batch.inverse_deviation);
    give_gradients(call, operands, [&](const view *gradient, norm_gradients *gradients) {
        engine->op_batch_norm_gradients(call, gradient, &operands, statistics.training, &batch,
                                        gradients);
    });
}

} // namespace

void install_norms(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"native_layer_norm", layer_norm},
        {"_fused_rms_norm", rms_norm},
        {"native_layer_norm_backward _fused_rms_norm_backward", layer_norm_backward},
        {"native_group_norm", group_norm, "HxW"},
        {"native_group_norm_backward", group_norm_backward, "HxW"},
        {"native_batch_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats", batch_norm},
        {"native_batch_norm_backward", batch_norm_backward, "save_mean save_invstd"},
    });
    // clang-format on
    install_sync_batch_norm(library);
}

} // namespace anygpu
