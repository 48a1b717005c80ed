// Tensors whose memory does not hold their values as the engine would: complex and float8 ones, and
// those that are lazily conjugated or negated.
#pragma once

#include "pytorch/engine.h"

namespace anygpu {

// Whether `decoded` can read this dtype. That includes the engine's own dtypes.
bool is_decodable(c10::ScalarType type);

// The imaginary part of a real tensor is nullptr.
complex_pair decoded(frame *frame, const at::Tensor &tensor);
// Converts as PyTorch's copy does. The values may share the tensor's memory.
void encode(frame *frame, const at::Tensor &tensor, complex_pair values);
// After a copy. If it was one from float8, a product may read the source in place of the target.
void remember_float8_cast(frame *frame, const at::Tensor &target, const at::Tensor &source);

} // namespace anygpu
