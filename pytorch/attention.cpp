// Attention as one operator. PyTorch's default is some forty, with the weights kept for backward.
#include "generator.h"
#include "kernel.h"

extern "C" {
#include "ir/attention.h"
}

#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/scalar_tensor.h>

namespace anygpu {
namespace {

// Neither tracing for torch.compile nor forward derivatives have rules for the fused operators.
bool is_ordinary(const at::Tensor &tensor) {
    return !tensor.is_nested() && !tensor._fw_grad(0).defined() &&
           !tensor.key_set().has_any(
               c10::DispatchKeySet({c10::DispatchKey::Python, c10::DispatchKey::Functionalize}));
}

// The overrideable operators have no CPU kernel, so whatever is unusual takes the default.
int64_t choose_attention(const at::Tensor &query, const at::Tensor &key, const at::Tensor &value,
                         const std::optional<at::Tensor> &mask, double dropout, bool causal,
                         std::optional<double>, bool grouped) {
    bool masked = mask && mask->defined();
    bool suits =
        at::globalContext().userEnabledOverrideableSDP() && dropout >= 0 && dropout <= 1 &&
        (query.scalar_type() == c10::kFloat || c10::isReducedFloatingType(query.scalar_type()));
    // vmap and grad have no rules for them either.
    suits =
        suits &&
        !c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerBackMode) &&
        !c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerFrontMode);
    for (const at::Tensor *tensor : {&query, &key, &value})
        suits = suits && is_ordinary(*tensor) && tensor->dim() == 4 && tensor->numel() > 0 &&
                tensor->size(0) == query.size(0) && tensor->size(3) <= MAX_HEAD_WIDTH;
    suits = suits && query.size(3) == key.size(3) &&
            key.sizes().slice(1, 2) == value.sizes().slice(1, 2) &&
            (grouped ? query.size(1) % key.size(1) == 0 : query.size(1) == key.size(1));
    if (suits && masked)
        suits = !causal && is_ordinary(*mask) && !mask->requires_grad() &&
                mask->device() == query.device() &&
                at::is_expandable_to(mask->sizes(),
                                     {query.size(0), query.size(1), query.size(2), key.size(2)});
    return static_cast<int64_t>(suits ? at::SDPBackend::overrideable : at::SDPBackend::math);
}

// Dropout's place in the random sequence, which backward uses again.
struct Draw {
    uint64_t seed = 0, first = 0;

    static void repeat(void *draw, int64_t, uint64_t *seed, uint64_t *first) {
        *seed = static_cast<Draw *>(draw)->seed;
        *first = static_cast<Draw *>(draw)->first;
    }
};

attention attention_of(Call &call, const generator *source) {
    const view *query = call.tensor("query");
    double scale =
        call["scale"].isNone() ? 1 / std::sqrt(query->layout.sizes[3]) : call["scale"].toDouble();
    return {query, call.tensor("key"),           call.tensor("value"),   call.tensor("attn_bias"),
            scale, call["dropout_p"].toDouble(), call.flag("is_causal"), source};
}

void attend(Call &call) {
    Draw draw;
    generator repeating{open_stream(), Draw::repeat, &draw};
    attention operands = attention_of(call, &repeating);
    const int64_t *queries = operands.query->layout.sizes, keys = operands.key->layout.sizes[2];
    if (operands.dropout > 0) {
        generator source = engine_generator({});
        source.reserve(source.state, queries[0] * queries[1] * queries[2], &draw.seed, &draw.first);
    }
    // PyTorch's result follows the queries only where their rows are contiguous.
    if (operands.query->layout.strides[3] != 1)
        call.lay_out(Call::CONTIGUOUS);
    engine->op_attention(call, &operands);
    call.give(operands.result);
    call.give(operands.statistics);            // in the place of the logarithms of the totals
    for (int unused = 0; unused < 2; unused++) // for sequences of uneven length
        call.give(nullptr);
    call.give_value(queries[2]);
    call.give_value(keys);
    for (uint64_t word : {draw.seed, draw.first})
        call.give_value(at::scalar_tensor(static_cast<int64_t>(word), c10::kLong));
    call.give(nullptr);
}

void attend_backward(Call &call) {
    Draw draw{static_cast<uint64_t>(call["philox_seed"].toTensor().item<int64_t>()),
              static_cast<uint64_t>(call["philox_offset"].toTensor().item<int64_t>())};
    generator repeating{open_stream(), Draw::repeat, &draw};
    attention operands = attention_of(call, &repeating);
    operands.result = call.tensor("out");
    operands.statistics = call.tensor("logsumexp");
    c10::List<bool> mask = call["grad_input_mask"].toBoolList();
    bool wanted[] = {mask[0], mask[1], mask[2]};
    const view *gradients[4] = {};
    engine->op_attention_gradients(call, &operands, call.tensor("grad_out"), wanted, gradients);
    for (const view *gradient : gradients)
        call.give(gradient);
}

} // namespace

void install_attention(torch::Library &library) {
    at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);
    install_rows(library,
                 {{"_scaled_dot_product_fused_attention_overrideable", attend, "return_debug_mask"},
                  {"_scaled_dot_product_fused_attention_overrideable_backward", attend_backward,
                   "cum_seq_q cum_seq_k max_q max_k"}});
}

} // namespace anygpu
