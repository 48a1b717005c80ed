#pragma once

#include "pytorch/engine.h"

namespace anygpu {

// copy_ between the device and the CPU, or within the device, for every dtype.
void copy_tensor(const at::Tensor &target, const at::Tensor &source);

// copy_to_cpu and copy_to_device keep the strides of a dense tensor.
at::Tensor copy_to_cpu(const at::Tensor &source);
at::Tensor copy_to_device(const at::Tensor &source);

} // namespace anygpu
