// What PyTorch's CPU computes for a call, also where it has no kernel of that name.
#pragma once

#include "pytorch/check/reference.h"

namespace anygpu::checking {

// Runs the call on the CPU. This writes to the call's arguments, and throws if the CPU refuses
// them.
torch::jit::Stack results_on_cpu(const Reference &call);

} // namespace anygpu::checking
