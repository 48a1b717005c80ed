// The value that a tensor has now, which is copied only if the tensor is later written.
#pragma once

#include "pytorch/engine.h"

namespace anygpu {

class Backup;

// Null where only a clone will do: in a capture, or for a tensor that is empty or not plain.
Backup *back_up(c10::TensorImpl *tensor);
at::Tensor restore(const Backup *kept);
void free_backup(Backup *kept);

} // namespace anygpu
