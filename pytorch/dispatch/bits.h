// An operator that only moves elements can move those of any dtype, as integers of their size.
#pragma once

#include "pytorch/dispatch/kernel.h"

namespace anygpu {

// As Kernel::try_on_device, for float8 and the unsigned integers that the engine lacks.
bool try_moving_bits(const Kernel &kernel, torch::jit::Stack &stack);

} // namespace anygpu
