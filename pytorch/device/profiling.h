// Collects the devices' kernels and copies, for torch.profiler.
#pragma once

#include <string>

namespace anygpu {

// The caller waits for the devices after start_profiling, and again before stop_profiling.
void start_profiling();
// A line for each step: its device's index, its category, how many seconds ago it began, how many
// it took, and its name.
std::string stop_profiling();

} // namespace anygpu
