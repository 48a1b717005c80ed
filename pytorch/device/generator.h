// PyTorch's generators for the device: a seed, and a count of the numbers drawn.
#pragma once

#include "pytorch/engine.h"

#include <ATen/core/Generator.h>

namespace anygpu {

at::Generator new_generator(c10::DeviceIndex index);
const at::Generator &default_generator(c10::DeviceIndex index);

// `given` is an operator's argument: a generator of this device, or None.
generator engine_generator(const c10::IValue &given);
// For a fallback: a CPU generator whose seed is drawn from that one.
at::Generator cpu_generator(const c10::IValue &given);

} // namespace anygpu
