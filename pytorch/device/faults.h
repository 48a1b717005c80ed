// Where PyTorch needs to know that a result may rest on a bad index or value; see stream/taint.h.
#pragma once

#include "pytorch/engine.h"

namespace anygpu {

bool is_tainted(const c10::TensorImpl &tensor);

// Begins an optimizer's step over these parameters; see stream/guards.h.
void begin_update(c10::ArrayRef<c10::TensorImpl *> parameters);

// Guards the tensor's storage if it is a parameter's. `values` is its view.
void guard_if_weights(const at::TensorBase &tensor, const view *values);

// Whether any device has met a fault.
bool has_had_fault();

} // namespace anygpu
