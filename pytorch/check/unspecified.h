// Where the device may differ from the CPU by more than rounding, and be right.
#pragma once

#include "pytorch/check/reference.h"

namespace anygpu::checking {

// For narrow inputs the norms keep their statistics in float32, as on CUDA.
bool is_wider_by_design(const Reference &call, const at::Tensor &actual,
                        const at::Tensor &expected);

// Removes the outputs that only a device's own backward pass understands.
void forget_workspaces(const Reference &call, Outputs &expected);

// Makes the two alike wherever PyTorch allows the device's choice as well as the CPU's.
void excuse_unspecified(const Reference &call, Outputs &actual, Outputs &expected);

} // namespace anygpu::checking
