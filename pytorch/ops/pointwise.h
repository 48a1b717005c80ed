// Handlers that apply one of the engine's scalar functions.
#pragma once

#include "pytorch/dispatch/kernel.h"

namespace anygpu {

using Operands = std::array<const view *, MAX_INPUTS>;

// What PyTorch's operator takes, where that is less than the engine's function does.
enum Takes { ANYTHING, NUMBERS, FLOATS };

void give_pointwise(Call &call, function function, const Operands &operands);

// The function of the operator's first `arity` arguments.
Handler map(function function, int arity, Takes takes = ANYTHING);

} // namespace anygpu
