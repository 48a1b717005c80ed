// The arithmetic of sparse tensors that is done on the device.
#pragma once

#include "pytorch/install.h"

namespace anygpu {

// Runs an operator that has a sparse argument, or leaves the stack as it is and returns false.
bool try_sparse_arithmetic(const c10::OperatorHandle &op, torch::jit::Stack *stack);

} // namespace anygpu
