// What all of ATen's fused attention operators share.
#pragma once

#include "pytorch/dispatch/call.h"

namespace anygpu {

// Set while our own back end for torch.compile traces. Others may not know the fused operators.
inline thread_local bool fuses_traced_attention = false;

// Reads the scale and the dropout. The operands are [batch, heads, length, width].
attention attention_of(Call &call, const view *query, const view *key, const view *value);

// Draws the key of the dropout, and attends. The result is a key to give to backward, dropout or
// not.
const view *attend_with_dropout(Call &call, attention &operands);
// Takes back that key, which is the first element of an argument.
void restore_dropout(Call &call, attention &operands, const char *name);

// The gradients of the query, the key, the value and the bias, where they are wanted.
std::array<const view *, 4> attention_gradients_of(Call &call, const attention &operands,
                                                   const view *gradient,
                                                   std::array<bool, 4> wanted);

} // namespace anygpu
