// What all of ATen's fused attention operators share.
#pragma once

#include "pytorch/dispatch/call.h"

namespace anygpu {

// Dropout's place in the random sequence, which backward uses again.
class Draw {
  public:
    // Takes the next place, if there is dropout.
    void reserve_for(const attention &operands);
    // Takes the place that `words` gave. The first tensor may hold both.
    void restore(const at::Tensor &first, const at::Tensor &second);
    // The seed and the counter, as a tensor on the CPU, so that backward need not wait to read
    // them.
    at::Tensor words() const;

    const generator source{open_stream(), repeat, this};

  private:
    static void repeat(void *draw, int64_t, uint64_t *seed, uint64_t *first);

    uint64_t seed = 0, first = 0;
};

// Reads the scale and the dropout. The operands are [batch, heads, length, width].
attention attention_of(Call &call, const view *query, const view *key, const view *value,
                       const Draw &draw);

// The gradients of the query, the key, the value and the bias, where they are wanted.
std::array<const view *, 4> attention_gradients_of(Call &call, const attention &operands,
                                                   const view *gradient,
                                                   std::array<bool, 4> wanted);

} // namespace anygpu
