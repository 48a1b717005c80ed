// Whether scaled_dot_product_attention is fused, or is PyTorch's composition.
#include "pytorch/install.h"
#include "pytorch/ops/attention.h"

#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>

namespace anygpu {
namespace {

// Neither subclasses nor forward derivatives have rules for the fused operators.
bool is_ordinary(const at::Tensor &tensor) {
    return !tensor.is_nested() && !tensor._fw_grad(0).defined() &&
           (fuses_traced_attention ||
            !tensor.key_set().has_any(
                c10::DispatchKeySet({c10::DispatchKey::Python, c10::DispatchKey::Functionalize})));
}

// vmap and grad have no rules for the fused operators either.
bool is_transformed() {
    return c10::impl::tls_is_dispatch_key_included(
               c10::DispatchKey::FuncTorchDynamicLayerBackMode) ||
           c10::impl::tls_is_dispatch_key_included(
               c10::DispatchKey::FuncTorchDynamicLayerFrontMode);
}

// Each of CUDA's fused kernels stands for ours. A program turns off flash and efficient attention
// to get second derivatives, and on CUDA that works in float32, which cuDNN does not take.
bool wants_fused(const at::Tensor &query) {
    at::Context &settings = at::globalContext();
    if (!settings.userEnabledMathSDP())
        return true;
    return settings.sDPPriorityOrder()[0] != at::SDPBackend::math &&
           (settings.userEnabledFlashSDP() || settings.userEnabledMemEfficientSDP() ||
            (settings.userEnabledCuDNNSDP() && c10::isReducedFloatingType(query.scalar_type())));
}

// The reason why attention over these operands cannot be fused, or nullptr.
const char *obstacle_to_fusing(const at::Tensor &query, const at::Tensor &key,
                               const at::Tensor &value, const at::Tensor &mask, bool causal,
                               bool grouped) {
    if (query.scalar_type() != c10::kFloat && !c10::isReducedFloatingType(query.scalar_type()))
        return "its dtype is not float32, float16 or bfloat16";
    for (const at::Tensor *tensor : {&query, &key, &value}) {
        if (tensor->dim() != 4 || tensor->sym_numel() == 0 ||
            tensor->sym_size(0) != query.sym_size(0))
            return "its operands are not [batch, heads, length, width], with one batch size";
    }
    if (query.sym_size(3) != key.sym_size(3) || key.sym_size(1) != value.sym_size(1) ||
        key.sym_size(2) != value.sym_size(2) ||
        (grouped ? query.sym_size(1) % key.sym_size(1) != 0 : query.sym_size(1) != key.sym_size(1)))
        return "the sizes of its operands differ";
    if (mask.defined() &&
        (causal || mask.device() != query.device() ||
         !at::is_expandable_to(mask.sym_sizes(), {query.sym_size(0), query.sym_size(1),
                                                  query.sym_size(2), key.sym_size(2)})))
        return "its mask does not fit";
    return nullptr;
}

// The overrideable operators have no CPU kernel, so whatever is unusual takes the composition.
int64_t choose_attention(const at::Tensor &query, const at::Tensor &key, const at::Tensor &value,
                         const std::optional<at::Tensor> &given_mask, double dropout, bool causal,
                         std::optional<double>, bool grouped) {
    constexpr auto composed = static_cast<int64_t>(at::SDPBackend::math);
    at::Tensor mask = given_mask.value_or(at::Tensor());
    bool may_compose = at::globalContext().userEnabledMathSDP();
    // A mask's gradient is as large as the scores, so fusing saves little there.
    if (!wants_fused(query) || is_transformed() || !is_ordinary(query) || !is_ordinary(key) ||
        !is_ordinary(value) || !(dropout >= 0 && dropout <= 1) ||
        (mask.defined() && (!is_ordinary(mask) || (mask.requires_grad() && may_compose))))
        return composed;
    const char *obstacle = obstacle_to_fusing(query, key, value, mask, causal, grouped);
    if (obstacle && !may_compose) {
        TORCH_WARN("anygpu: this attention stores its scores, though a fused one was asked for, "
                   "because ",
                   obstacle);
    }
    return obstacle ? composed : static_cast<int64_t>(at::SDPBackend::overrideable);
}

} // namespace

void install_attention_choice(torch::Library &library) {
    at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);
    library.impl("_fused_sdp_choice", TORCH_FN(choose_attention));
}

} // namespace anygpu
