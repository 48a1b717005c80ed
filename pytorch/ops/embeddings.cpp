// Embeddings, beyond the lookup that index_select serves.
#include "pytorch/dispatch/kernel.h"

#include <ATen/ops/_embedding_bag_sparse_backward.h>

namespace anygpu {
namespace {

void embedding_backward(Call &call) {
    Call::require(!call.flag("scale_grad_by_freq"));
    call.give(engine->op_embedding_gradient(call, call.tensor("grad_output"), call.index("indices"),
                                            call["num_weights"].toInt(),
                                            call["padding_idx"].toInt()));
}

void embedding_renorm(Call &call) {
    const view *table = call.updated_self();
    Call::require(table->layout.rank == 2);
    engine->op_embedding_renorm(call, table, call.index("indices"), call.real("norm_type"),
                                call.real("max_norm"));
}

embedding_bag bags_of(Call &call) {
    constexpr reducer by_mode[] = {REDUCE_SUM, REDUCE_MEAN, REDUCE_MAXIMUM};
    int64_t mode = call["mode"].toInt(), skipped = call["padding_idx"].toInt();
    const view *weights = call.tensor("per_sample_weights?");
    Call::require(mode >= 0 && mode < 3 && (!weights || mode == 0));
    return {by_mode[mode],
            call.index("indices"),
            weights,
            skipped < 0 ? INT64_MIN : skipped,
            call.tensor("offset2bag?"),
            call.tensor("bag_size?"),
            call.tensor("maximum_indices?")};
}

void embedding_bag_forward(Call &call) {
    embedding_bag settings = bags_of(call);
    const view *table = call.tensor("weight"), *offsets = call.index("offsets");
    require_one_dtype({table, settings.weights});
    call.give(engine->op_embedding_bag(
        call, table, offsets, view_count(offsets) - call.flag("include_last_offset"), &settings));
    for (const view *result : {settings.owners, settings.sizes, settings.winners})
        call.give(result);
}

void embedding_bag_backward(Call &call) {
    Call::require(!call.flag("scale_grad_by_freq?"));
    embedding_bag settings = bags_of(call);
    Call::require(call["offset2bag"].toTensor().sizes() == sizes_of(settings.indices));
    if (call.flag("sparse?")) {
        auto given = [&](const char *name) { return call[name].toTensor(); };
        call.give_value(at::_embedding_bag_sparse_backward(
            given("grad"), given("indices"), given("offsets"), given("offset2bag"),
            given("bag_size"), call["num_weights"].toInt(), false, call["mode"].toInt(),
            call["per_sample_weights"].toOptional<at::Tensor>(), call["padding_idx"].toInt()));
        return;
    }
    call.give(call["weight?"].isNone()
                  ? engine->op_embedding_bag_gradient(call, call.tensor("grad"),
                                                      call["num_weights"].toInt(), &settings)
                  : engine->op_embedding_bag_weight_gradient(call, call.tensor("grad"),
                                                             call.tensor("weight"), &settings));
}

} // namespace

void install_embeddings(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"embedding_dense_backward", embedding_backward},
        {"embedding_renorm_", embedding_renorm},
        {"_embedding_bag _embedding_bag_forward_only", embedding_bag_forward, "scale_grad_by_freq sparse"},
        {"_embedding_bag_backward _embedding_bag_per_sample_weights_backward", embedding_bag_backward, "offsets"},
    });
    // clang-format on
}

} // namespace anygpu
