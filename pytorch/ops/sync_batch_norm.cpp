// The steps of SyncBatchNorm, whose batch several processes share. Only CUDA has them in PyTorch.
#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

// A vector with a value for each channel. Its dtype may be the input's or a wider one, whatever the
// other vectors have.
const view *for_each_channel(Call &call, const char *name) {
    const at::Tensor &input = call["input"].toTensor();
    const view *given = call.tensor(name);
    Call::require(input.dim() >= 2 && input.is_floating_point(),
                  "the input must be floats, [batch, channels, ...]");
    Call::require(!given || (holds_floats(given) && sizes_of(given).equals({input.size(1)})),
                  "each statistic, weight and bias needs one float for each channel");
    return given;
}

norm_operands shared_operands(Call &call) {
    return {call.tensor("input"), for_each_channel(call, "weight?"),
            for_each_channel(call, "bias?")};
}

moments shared_moments(Call &call) {
    return {for_each_channel(call, "mean"), for_each_channel(call, "invstd")};
}

const view *shared_gradient(Call &call) {
    Call::require(call["grad_out"].toTensor().sizes() == call["input"].toTensor().sizes(),
                  "the gradient must have the input's shape");
    return call.tensor("grad_out");
}

void give_moments(Call &call, moments found) {
    call.give(found.mean);
    call.give(found.inverse_deviation);
}

void own_moments(Call &call) {
    batch_statistics statistics{nullptr, nullptr, true, 0, call.real("eps")};
    give_moments(call, engine->op_batch_moments(call, shared_operands(call).input, &statistics));
}

void join_moments(Call &call) {
    moments parts{call.tensor("mean"), call.tensor("invstd")};
    c10::IntArrayRef sizes = sizes_of(parts.mean);
    Call::require(sizes.size() == 2 && sizes == sizes_of(parts.inverse_deviation) &&
                      holds_floats(parts.mean) && holds_floats(parts.inverse_deviation),
                  "mean and invstd must be floats, [processes, channels]");
    layout each = call.shape({sizes[0]});
    const view *counts =
        call["count?"].isInt()
            ? engine->op_full(call, open_stream(), AG_INT64, &each, call.operand(call["count"]))
            : call.tensor("counts");
    Call::require(sizes_of(counts).equals({sizes[0]}), "each process needs a count");
    batch_statistics statistics{call.tensor("running_mean"), call.tensor("running_var"), true,
                                call.real("momentum"), call.real("eps")};
    for (const view *running : {statistics.running_mean, statistics.running_variance})
        Call::require(!running || (holds_floats(running) && sizes_of(running).equals({sizes[1]})),
                      "each running statistic needs one float for each channel");
    give_moments(call, engine->op_join_moments(call, &parts, counts, &statistics));
}

void normalize_by_moments(Call &call) {
    norm_operands operands = shared_operands(call);
    moments batch = shared_moments(call);
    call.follow_format_of(call["input"].toTensor());
    call.give(engine->op_batch_norm_by(call, &operands, &batch));
}

void sum_own_gradient(Call &call) {
    norm_operands operands = shared_operands(call);
    moments batch = shared_moments(call);
    batch_sums sums = engine->op_batch_sums(call, shared_gradient(call), operands.input, &batch);
    const view *of_weight = engine->op_pointwise(
        call, FUNCTION_mul, std::array{sums.centered, batch.inverse_deviation}.data());
    ag_dtype dtype = (operands.weight ? operands.weight : batch.mean)->dtype;
    for (const view *sum : {sums.plain, sums.centered})
        call.give(call.flag("input_g") ? sum : nullptr);
    call.give(call.flag("weight_g") ? engine->op_cast(call, of_weight, dtype) : nullptr);
    call.give(call.flag("bias_g") ? engine->op_cast(call, sums.plain, dtype) : nullptr);
}

void gradient_from_sums(Call &call) {
    norm_operands operands = shared_operands(call);
    moments batch = shared_moments(call);
    batch_sums sums{for_each_channel(call, "sum_dy"), for_each_channel(call, "sum_dy_xmu")};
    call.follow_format_of(call["input"].toTensor());
    call.give(engine->op_batch_norm_input_gradient(call, shared_gradient(call), &operands, &batch,
                                                   sums, call.tensor("count")));
}

} // namespace

void install_sync_batch_norm(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"batch_norm_stats", own_moments},
        {"batch_norm_gather_stats batch_norm_gather_stats_with_counts", join_moments, "input"},
        {"batch_norm_elemt batch_norm_elemt.out", normalize_by_moments, "eps"},
        {"batch_norm_backward_reduce", sum_own_gradient},
        {"batch_norm_backward_elemt", gradient_from_sums},
    });
    // clang-format on
}

} // namespace anygpu
