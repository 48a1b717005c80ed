// Sparse tensors. Their indices and values are ordinary tensors on the device, which PyTorch's own
// code holds together; whatever computes with them is a fallback.
#pragma once

#include "pytorch/engine.h"

namespace anygpu {

void install_sparse();

inline bool has_sparse_layout(const at::Tensor &tensor) {
    return tensor.key_set().has_any(
        c10::DispatchKeySet({c10::DispatchKey::Sparse, c10::DispatchKey::SparseCsr}));
}

// A sparse tensor's indices and values, or nothing for a dense tensor.
std::vector<at::Tensor> sparse_members(const at::Tensor &tensor);

// Does to `target` what the CPU has done to its copy, which had `former` members before that.
void write_sparse_back(const at::Tensor &target, const at::Tensor &copy,
                       c10::ArrayRef<at::Tensor> former);

} // namespace anygpu
