// Copies to the host that do not wait. A program that forgot to wait for one would read stale
// values, so only code that is known to wait gets them, by turning them on.
#pragma once

#include "pytorch/engine.h"

namespace anygpu {

inline thread_local bool defers_reads = false;

class DeferredRead {
  public:
    DeferredRead(const at::Tensor &target, const at::Tensor &source);
    // Waits for the work up to this read alone, and fills the target.
    void finish();

  private:
    at::Tensor target;
    std::unique_ptr<receipt, void (*)(receipt *)> pending;
};

// False, with nothing done, unless reads are deferred and this one is small and plain.
bool try_deferring_read(const at::Tensor &target, const at::Tensor &source);
// Those that this thread has begun since it last asked.
std::vector<DeferredRead> take_deferred_reads();

} // namespace anygpu
