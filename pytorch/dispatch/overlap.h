#pragma once

#include "pytorch/engine.h"

namespace anygpu {

// Whether two tensors have a byte in common. Unlike ATen's test, it is exact for any strides.
bool share_memory(const at::Tensor &first, const at::Tensor &second);

} // namespace anygpu
