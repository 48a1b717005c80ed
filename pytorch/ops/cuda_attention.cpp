// CUDA's flash, memory-efficient and cuDNN attention, which programs also call by name. All three
// are our one fused attention. They differ in how they lay out operands and name their masks.
#include "pytorch/device/memory.h"
#include "pytorch/dispatch/kernel.h"
#include "pytorch/ops/attention.h"

namespace anygpu {
namespace {

enum Family { FLASH, EFFICIENT, CUDNN };
enum MaskType { UNMASKED, FROM_TOP_LEFT, FROM_BOTTOM_RIGHT }; // as efficient attention numbers them

class NamedAttention {
  public:
    NamedAttention(Call &given, Family named)
        : call(given), family(named), is_outer(call.schema.name().starts_with("aten::_scaled")),
          is_packed(call["query"].toTensor().dim() == 3), limits(read_limits()) {
        Call::require(!call.flag("return_debug_mask?"), "return_debug_mask is not supported");
        Call::require(!call.tensor("alibi_slopes?"), "alibi_slopes is not supported");
        Call::require(!is_packed || limits.query_starts, "packed queries need their starts");
        const view *key = call.tensor("key"), *value = call.tensor("value");
        if (const view *table = call.tensor("block_table?"))
            join_pages(table, key, value);
        operands =
            attention_of(call, arranged(call.tensor("query")), arranged(key), arranged(value));
        operands.bias = call.tensor(family == EFFICIENT && !is_outer ? "bias" : "attn_bias?");
        engine->op_limit_attention(call, &operands, &limits);
        Call::check_status(call.status());
    }

    void forward() {
        const view *key = attend_with_dropout(call, operands);
        call.give(restored(operands.result));
        call.give(logsumexp_to_give());
        if (family == CUDNN || (family == FLASH && is_outer)) {
            call.give(limits.query_starts);
            call.give(limits.key_starts);
            give_longest("max_q?", "max_k?");
        }
        give_random_state(key);
        if (family != EFFICIENT)
            call.give_value(call["query"].toTensor().new_empty({0}));
        else if (!is_outer)
            give_longest("max_seqlen_q", "max_seqlen_k");
    }

    void forward_into_out() {
        attend_with_dropout(call, operands);
        const view *target = call.tensor("out"), *result = restored(operands.result);
        Call::require(sizes_of(target) == sizes_of(result) && target->dtype == result->dtype,
                      "out must have the result's shape and dtype");
        engine->op_copy_into(call, target, result);
        call.give(logsumexp_to_give());
    }

    void backward() {
        restore_dropout(call, operands,
                        call["rng_state?"].isTensor() ? "rng_state" : "philox_seed");
        operands.result = arranged(call.tensor("out"));
        engine->op_attention_restore(call, &operands, logsumexp_from(call.tensor("logsumexp")));
        if (const view *gradient = call.tensor("grad_logsumexp?"))
            operands.logsumexp_gradient = logsumexp_from(gradient);
        std::array wanted{true, true, true, call.flag("bias_requires_grad?")};
        if (const c10::IValue &mask = call["grad_input_mask?"]; mask.isList())
            for (size_t i = 0; i < wanted.size(); i++)
                wanted.at(i) = mask.toBoolList()[i];
        std::array gradients =
            attention_gradients_of(call, operands, arranged(call.tensor(call[0])), wanted);
        for (size_t i = 0; i < call.schema.returns().size(); i++)
            call.give(i < 3 && gradients.at(i) ? restored(gradients.at(i)) : gradients.at(i));
    }

  private:
    const view *starts(const char *name) {
        const view *given = call.tensor(name);
        return given && view_count(given) > 0 ? given : nullptr;
    }

    int64_t setting(const char *name, int64_t otherwise) const {
        return call[name].toOptional<int64_t>().value_or(otherwise);
    }

    attention_window read_limits() {
        bool causal = call.flag("is_causal?");
        int64_t ahead = setting("window_size_right?", UNLIMITED);
        if (family != EFFICIENT)
            return {starts("cum_seq_q?"),
                    starts("cum_seq_k?"),
                    call.tensor("seqused_k?"),
                    UNLIMITED,
                    setting("window_size_left?", UNLIMITED),
                    causal ? 0 : ahead,
                    family == FLASH};
        int64_t mask = setting("custom_mask_type?", causal ? FROM_TOP_LEFT : UNMASKED);
        int64_t window = setting("window_size?", 0); // it counts the diagonal; 0 is unlimited
        Call::require(mask >= UNMASKED && mask <= FROM_BOTTOM_RIGHT, "unknown custom_mask_type");
        Call::require(window <= 0 || mask != UNMASKED, "window_size needs a causal mask");
        const view *query_starts = starts("cu_seqlens_q?");
        Call::require(!query_starts || setting("max_seqlen_q", -1) >= 0,
                      "packed sequences need max_seqlen_q");
        return {query_starts,
                starts("cu_seqlens_k?"),
                call.tensor("seqlen_k?"),
                setting("max_seqlen_q?", UNLIMITED),
                std::max<int64_t>(window, 0) - 1,
                mask == UNMASKED ? UNLIMITED : 0,
                mask == FROM_BOTTOM_RIGHT};
    }

    void join_pages(const view *table, const view *&key, const view *&value) {
        Call::require(is_packed && limits.key_counts && table->layout.rank == 2 &&
                          key->layout.rank == 4,
                      "a block_table needs packed queries, seqused_k, and pages of keys");
        limits.key_starts = engine->op_sequence(
            call, open_stream(), AG_INT64, table->layout.sizes[0] + 1, call.number(0),
            call.number(table->layout.sizes[1] * key->layout.sizes[1]));
        key = engine->op_join_pages(call, key, table, limits.key_counts);
        value = engine->op_join_pages(call, value, table, limits.key_counts);
    }

    bool has_heads_first() const { return !is_packed && (is_outer || family == CUDNN); }

    // Views an operand as [batch, heads, length, width].
    const view *arranged(const view *given) const {
        if (is_packed)
            given = engine->op_unsqueeze(call, given, 0);
        return has_heads_first() ? given : engine->op_transpose(call, given, 1, 2);
    }

    // Efficient attention keeps each position's heads together in memory.
    const view *restored(const view *result) const {
        result = engine->op_transpose(call, result, 1, 2);
        if (family == EFFICIENT)
            result = engine->op_contiguous(call, result);
        return is_packed           ? engine->op_squeeze(call, result, 0)
               : has_heads_first() ? engine->op_transpose(call, result, 1, 2)
                                   : result;
    }

    int64_t query_count() const { return operands.query->layout.sizes[2]; }

    // CUDA gives a seed and an offset, which flash attention keeps in one tensor.
    void give_random_state(const view *key) {
        layout single = call.shape({}), pair = call.shape({2});
        if (family != FLASH) {
            call.give(key);
            call.give(engine->op_empty(call, open_stream(), AG_INT64, &single));
            return;
        }
        const view *state = engine->op_empty(call, open_stream(), AG_INT64, &pair);
        if (operands.dropout > 0)
            engine->op_copy_into(call, state, key);
        Call::check_status(call.status());
        call.give_value(tensor_of(state).view(c10::kUInt64));
        call.give_value(empty_tensor({}, c10::kUInt64, {}));
    }

    void give_longest(const char *of_queries, const char *of_keys) {
        bool are_given = limits.query_starts;
        int64_t keys = operands.key->layout.sizes[2];
        call.give_value(are_given ? setting(of_queries, query_count()) : query_count());
        call.give_value(are_given ? setting(of_keys, keys) : keys);
    }

    // Efficient attention has a row for each sequence and head, in whole blocks.
    const view *padded_logsumexp(const view *logsumexp) {
        constexpr int64_t block = 32;
        const view *filler = call.number(INFINITY);
        layout shape = logsumexp->layout;
        int64_t longest = limits.query_starts ? limits.most_queries : query_count();
        int64_t length =
            call.flag("compute_log_sumexp") ? (longest + block - 1) / block * block : 0;
        if (limits.query_starts) {
            const view *packed =
                engine->op_transpose(call, engine->op_squeeze(call, logsumexp, 0), 0, 1);
            return engine->op_transpose(
                call, engine->op_pad_sequences(call, packed, limits.query_starts, length, filler),
                1, 2);
        }
        shape.sizes[2] = length;
        const view *padded = engine->op_full(call, open_stream(), AG_FLOAT32, &shape, filler);
        if (length > 0)
            engine->op_copy_into(call, engine->op_narrow(call, padded, 2, 0, longest), logsumexp);
        return padded;
    }

    const view *logsumexp_to_give() {
        const view *logsumexp = engine->op_attention_logsumexp(call, &operands);
        return engine->op_contiguous(call, family == EFFICIENT ? padded_logsumexp(logsumexp)
                                           : is_packed ? engine->op_squeeze(call, logsumexp, 0)
                                           : family == CUDNN
                                               ? engine->op_unsqueeze(call, logsumexp, -1)
                                               : logsumexp);
    }

    const view *logsumexp_from(const view *given) const {
        Call::require(given && view_count(given) > 0, "forward did not keep the logsumexp");
        if (family == EFFICIENT && limits.query_starts) {
            const view *packed = engine->op_pack_sequences(
                call, engine->op_transpose(call, given, 1, 2), limits.query_starts, query_count());
            return engine->op_unsqueeze(call, engine->op_transpose(call, packed, 0, 1), 0);
        }
        return family == EFFICIENT       ? engine->op_narrow(call, given, 2, 0, query_count())
               : is_packed               ? engine->op_unsqueeze(call, given, 0)
               : given->layout.rank == 4 ? engine->op_squeeze(call, given, -1)
                                         : given;
    }

    Call &call;
    const Family family;
    const bool is_outer;  // one of the operators that scaled_dot_product_attention calls on CUDA
    const bool is_packed; // [positions, heads, width], with no batch
    attention_window limits;
    attention operands{};
};

Handler named_attention(Family family, void (NamedAttention::*pass)()) {
    return [=](Call &call) { (NamedAttention(call, family).*pass)(); };
}

} // namespace

void install_cuda_attention(torch::Library &library) {
    // These arguments go unread. They tune CUDA's kernels, bound what the starts tell exactly, or
    // matter only to dropout.
    constexpr const char *hints =
        "max_q max_k max_seqlen_k compute_log_sumexp num_splits num_splits_key "
        "shared_storage_dqdkdv rng_state unused philox_seed philox_offset";
    auto add = [&](const char *overloads, Family family, void (NamedAttention::*pass)()) {
        install_rows(library, {{overloads, named_attention(family, pass), hints}});
    };
    // clang-format off
    add("_flash_attention_forward _scaled_dot_product_flash_attention", FLASH, &NamedAttention::forward);
    add("_efficient_attention_forward _scaled_dot_product_efficient_attention", EFFICIENT, &NamedAttention::forward);
    add("_cudnn_attention_forward _scaled_dot_product_cudnn_attention", CUDNN, &NamedAttention::forward);
    add("_flash_attention_backward _scaled_dot_product_flash_attention_backward", FLASH, &NamedAttention::backward);
    add("_efficient_attention_backward _scaled_dot_product_efficient_attention_backward", EFFICIENT, &NamedAttention::backward);
    add("_cudnn_attention_backward _scaled_dot_product_cudnn_attention_backward", CUDNN, &NamedAttention::backward);
    // clang-format on
    for (auto [newer, family] : {std::pair("_flash_attention_forward_no_dropout_inplace", FLASH),
                                 std::pair("_cudnn_attention_forward_no_dropout_inplace", CUDNN)})
        if (find_operator(newer))
            add(newer, family, &NamedAttention::forward_into_out);
}

} // namespace anygpu
