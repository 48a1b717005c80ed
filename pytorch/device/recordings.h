// The engine's recordings, over PyTorch's tensors and generators.
#pragma once

#include "pytorch/engine.h"

namespace anygpu {

class Recording;
using Tensors = c10::ArrayRef<c10::TensorImpl *>;

// Whether this thread is capturing on the current device.
bool is_capturing();
void begin_capture();
// Each replay is given other `inputs`, and makes new `outputs`. Both are empty for a CUDA graph.
Recording *end_capture(Tensors inputs, Tensors outputs);
void free_recording(Recording *recording);

// During a capture, these keep what its replays will read.
void keep_for_replays(const at::Generator &generator);
// As on CUDA, the upload just made is of whatever the pinned tensor holds at each replay.
void upload_at_replays(const at::Tensor &pinned);

// All that a recording relies on in its inputs: their layouts and alignments, and how they share
// their memory. Nothing is written if one is more than its values, as under vmap.
void write_signature(Tensors inputs, std::vector<int64_t> &words);

// A replay takes two calls, so that Python can let go of the inputs between them. Each is then
// freed after its last use.
void bind_replay(Recording *recording, Tensors inputs);
std::vector<at::Tensor> run_replay();

} // namespace anygpu
