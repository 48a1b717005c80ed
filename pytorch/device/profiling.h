// Collects the devices' kernels and copies, for torch.profiler.
#pragma once

#include <string>

namespace anygpu {

// Wait for the devices after the first of these, and before the second.
void start_profiling();
// A line for each step: its device's index, its category, how many seconds ago it began, how many
// it took, and its name.
std::string stop_profiling();

} // namespace anygpu
