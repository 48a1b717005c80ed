#include "pytorch/device/deferred_reads.h"

#include "pytorch/device/memory.h"

namespace anygpu {
namespace {

thread_local std::vector<DeferredRead> begun_reads;

} // namespace

DeferredRead::DeferredRead(const at::Tensor &destination, const at::Tensor &source)
    : target(destination), pending(nullptr, engine->stream_abandon_read) {
    OnDevice guard(source);
    Frame frame("copy_");
    pending.reset(
        engine->op_begin_read(frame, view_of(frame, source, *engine_dtype(source.scalar_type()))));
    check(frame.status());
}

void DeferredRead::finish() {
    if (pending)
        check(engine->stream_end_read(pending.release(), target.mutable_data_ptr()));
}

bool try_deferring_read(const at::Tensor &target, const at::Tensor &source) {
    if (!defers_reads || !target.is_cpu() || !is_plain_on_device(source) ||
        !target.is_contiguous() || target.sizes() != source.sizes() ||
        target.dtype() != source.dtype() || !engine_dtype(source.scalar_type()) ||
        source.numel() == 0 || source.nbytes() > LARGEST_RECEIPT)
        return false;
    begun_reads.emplace_back(target, source);
    return true;
}

std::vector<DeferredRead> take_deferred_reads() { return std::exchange(begun_reads, {}); }

} // namespace anygpu
