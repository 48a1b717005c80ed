// Attention as one operator. PyTorch's default is some forty, with the weights kept for backward.
#include "pytorch/ops/attention.h"

#include "pytorch/device/generator.h"
#include "pytorch/dispatch/kernel.h"

#include <ATen/ops/empty.h>

namespace anygpu {

void Draw::repeat(void *draw, int64_t, uint64_t *seed, uint64_t *first) {
    *seed = static_cast<Draw *>(draw)->seed;
    *first = static_cast<Draw *>(draw)->first;
}

void Draw::reserve_for(const attention &operands) {
    if (operands.dropout == 0)
        return;
    const int64_t *queries = operands.query->layout.sizes;
    generator sequence = engine_generator({});
    sequence.reserve(sequence.state, queries[0] * queries[1] * queries[2], &seed, &first);
}

void Draw::restore(const at::Tensor &one, const at::Tensor &other) {
    auto word = [](const at::Tensor &words, int64_t position) {
        return static_cast<uint64_t>(
            words.cpu().reshape(-1).view(c10::kLong).select(0, position).item<int64_t>());
    };
    seed = word(one, 0);
    first = one.numel() > 1 ? word(one, 1) : word(other, 0);
}

at::Tensor Draw::words() const {
    at::Tensor both = at::empty({2}, c10::kLong);
    std::memcpy(both.mutable_data_ptr(), std::array{seed, first}.data(), both.nbytes());
    return both;
}

attention attention_of(Call &call, const view *query, const view *key, const view *value,
                       const Draw &draw) {
    double dropout = call.real("dropout_p?");
    Call::require(dropout >= 0 && dropout <= 1, "dropout_p must be from 0 to 1");
    Call::require(query->layout.rank == 4, "the queries have the wrong number of dimensions");
    double scale = call.real("scale", 1 / std::sqrt(query->layout.sizes[3]));
    return {query, key, value, nullptr, scale, dropout, false, &draw.source};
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

attention overrideable_operands(Call &call, const Draw &draw) {
    attention operands =
        attention_of(call, call.tensor("query"), call.tensor("key"), call.tensor("value"), draw);
    operands.bias = call.tensor("attn_bias");
    operands.causal = call.flag("is_causal");
    return operands;
}

void attend(Call &call) {
    Draw draw;
    attention operands = overrideable_operands(call, draw);
    draw.reserve_for(operands);
    // PyTorch's result follows the queries only where their rows are contiguous.
    if (operands.query->layout.strides[3] != 1)
        call.lay_out(Call::CONTIGUOUS);
    engine->op_attention(call, &operands);
    call.give(operands.result);
    call.give(operands.row_statistics);        // in place of the logsumexp
    for (int unused = 0; unused < 2; unused++) // for sequences of uneven length
        call.give(nullptr);
    call.give_value(operands.query->layout.sizes[2]);
    call.give_value(operands.key->layout.sizes[2]);
    call.give_value(draw.words());
    for (int unused = 0; unused < 2; unused++)
        call.give(nullptr);
}

void attend_backward(Call &call) {
    Draw draw;
    attention operands = overrideable_operands(call, draw);
    if (operands.dropout > 0)
        draw.restore(call["philox_seed"].toTensor(), call["philox_offset"].toTensor());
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
