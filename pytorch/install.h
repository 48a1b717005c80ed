// Each file's registrations with PyTorch's dispatcher. None happens merely by loading the shim.
#pragma once

#include "pytorch/engine.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace anygpu {

// The library for a dispatch key. It is never destroyed, so its kernels stay for as long as tensors
// do.
inline torch::Library &library_for(c10::DispatchKey key, const char *space = "aten") {
    return *new torch::Library(torch::Library::IMPL, space, key, __FILE__, __LINE__);
}

// The operator named, say, "add.Tensor", or nothing if this version of PyTorch lacks it.
inline std::optional<c10::OperatorHandle> find_operator(const std::string &name) {
    size_t dot = name.find('.');
    return c10::Dispatcher::singleton().findSchema(
        {"aten::" + name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1)});
}

void install_tensors(torch::Library &library);
void install_factories(torch::Library &library);
void install_pointwise(torch::Library &library);
void install_special(torch::Library &library);
void install_activations(torch::Library &library);
void install_reductions(torch::Library &library);
void install_sorting(torch::Library &library);
void install_indexing(torch::Library &library);
void install_ranges(torch::Library &library);
void install_reordering(torch::Library &library);
void install_distances(torch::Library &library);
void install_products(torch::Library &library);
void install_sparse_conversions(torch::Library &library);
void install_linalg(torch::Library &library);
void install_packed(torch::Library &library);
void install_fake_quantize(torch::Library &library);
void install_embeddings(torch::Library &library);
void install_pooling(torch::Library &library);
void install_interpolate(torch::Library &library);
void install_norms(torch::Library &library);
void install_sync_batch_norm(torch::Library &library);
void install_losses(torch::Library &library);
void install_random(torch::Library &library);
void install_attention(torch::Library &library);
void install_attention_choice(torch::Library &library);
void install_cuda_attention(torch::Library &library);
void install_nested(torch::Library &library);
void install_optimizers(torch::Library &library);
void install_complex(torch::Library &library); // after the operators that it extends
void install_foreach(torch::Library &library); // after the operators that it loops over
void install_recurrent(torch::Library &library);
void install_linear(torch::Library &library);
void install_cross_entropy(torch::Library &library);
void install_composites(torch::Library &library);
void install_cuda_composites(torch::Library &library);
void install_faults(torch::Library &library);
void install_fallback();
void install_autocast();
void install_collectives();
void install_torchvision();
void install_aliases();

} // namespace anygpu
