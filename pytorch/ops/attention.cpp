// Attention as one operator. PyTorch's default is some forty, with the weights kept for backward.
#include "pytorch/ops/attention.h"

#include "pytorch/device/generator.h"
#include "pytorch/dispatch/kernel.h"

namespace anygpu {

const view *attend_with_dropout(Call &call, attention &operands) {
    layout no_dimensions{};
    generator sequence = engine_generator({});
    operands.dropout_key = operands.dropout > 0
                               ? engine->op_random_key(call, &sequence)
                               : engine->op_empty(call, open_stream(), AG_INT64, &no_dimensions);
    engine->op_attention(call, &operands);
    return operands.dropout_key;
}

void restore_dropout(Call &call, attention &operands, const char *name) {
    if (operands.dropout > 0)
        operands.dropout_key = call.tensor(call.hold(
            call[name].toTensor().to(the_device()).reshape(-1).view(c10::kLong).select(0, 0)));
}

attention attention_of(Call &call, const view *query, const view *key, const view *value) {
    double dropout = call.real("dropout_p?");
    Call::require(dropout >= 0 && dropout <= 1, "dropout_p must be from 0 to 1");
    Call::require(query->layout.rank == 4, "the queries have the wrong number of dimensions");
    double scale = call.real("scale", 1 / std::sqrt(query->layout.sizes[3]));
    return {query, key, value, nullptr, scale, dropout};
}

std::array<const view *, 4> attention_gradients_of(Call &call, const attention &operands,
                                                   const view *gradient,
                                                   std::array<bool, 4> wanted) {
    std::array<const view *, 4> gradients{};
    engine->op_attention_gradients(call, &operands, gradient, wanted.data(), gradients.data());
    if (wanted[3] && operands.bias)
        gradients[3] = engine->op_attention_bias_gradient(call, &operands, gradient);
    return gradients;
}

namespace {

attention overrideable_operands(Call &call) {
    attention operands =
        attention_of(call, call.tensor("query"), call.tensor("key"), call.tensor("value"));
    operands.bias = call.tensor("attn_bias");
    operands.causal = call.flag("is_causal");
    return operands;
}

void attend(Call &call) {
    attention operands = overrideable_operands(call);
    // PyTorch's result follows the queries only where their rows are contiguous.
    if (operands.query->layout.strides[3] != 1)
        call.lay_out(Call::CONTIGUOUS);
    const view *key = attend_with_dropout(call, operands);
    call.give(operands.result);
    call.give(operands.row_statistics);        // in place of the logsumexp
    for (int unused = 0; unused < 2; unused++) // for sequences of uneven length
        call.give(nullptr);
    call.give_value(operands.query->layout.sizes[2]);
    call.give_value(operands.key->layout.sizes[2]);
    call.give(key);
    call.give(engine->op_empty(call, open_stream(), AG_INT64, &key->layout)); // an offset, unused
    call.give(nullptr);
}

void attend_backward(Call &call) {
    attention operands = overrideable_operands(call);
    restore_dropout(call, operands, "philox_seed");
    operands.result = call.tensor("out");
    operands.row_statistics = call.tensor("logsumexp");
    c10::List<bool> mask = call["grad_input_mask"].toBoolList();
    for (const view *gradient : attention_gradients_of(call, operands, call.tensor("grad_out"),
                                                       {mask[0], mask[1], mask[2], mask[3]}))
        call.give(gradient);
}

} // namespace

void install_attention(torch::Library &library) {
    install_rows(library,
                 {{"_scaled_dot_product_fused_attention_overrideable", attend, "return_debug_mask"},
                  {"_scaled_dot_product_fused_attention_overrideable_backward", attend_backward,
                   "cum_seq_q cum_seq_k max_q max_k philox_seed philox_offset"}});
    install_attention_choice(library);
    install_cuda_attention(library);
}

} // namespace anygpu
