#ifndef ANYGPU_WITHOUT_DISTRIBUTED
#include "pytorch/device/exchange.h"

#include "pytorch/device/transfer.h"
#include "pytorch/dispatch/overlap.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>

namespace anygpu {
namespace {

using Exchanges = std::vector<c10::intrusive_ptr<Exchange>>;

// The exchanges that have not landed, oldest first. The program need not keep its handles.
struct InFlight {
    Exchanges list() {
        std::lock_guard guard(lock);
        return exchanges;
    }

    // The caller also holds the exchange, so it is not freed under this lock: freeing its tensors
    // may take Python's lock.
    void remove(const Exchange *exchange) {
        std::lock_guard guard(lock);
        std::erase_if(exchanges, [&](const auto &each) { return each.get() == exchange; });
    }

    std::mutex lock;
    Exchanges exchanges;
    std::atomic<uint64_t> started = 0;
};

// The list of exchanges in flight is never destroyed, since gloo's threads may outlast the static
// destructors.
InFlight &in_flight() {
    static auto *all = new InFlight;
    return *all;
}

at::Tensor empty_on_host(const at::Tensor &tensor) {
    return at::empty(tensor.sizes(), tensor.options().device(c10::kCPU));
}

bool is_same_view(const at::Tensor &a, const at::Tensor &b) {
    return a.const_data_ptr() == b.const_data_ptr() && a.scalar_type() == b.scalar_type() &&
           a.sizes() == b.sizes() && a.strides() == b.strides();
}

} // namespace

bool Exchange::writes_to(const at::Tensor &tensor) const {
    return std::any_of(on_device.begin(), on_device.end(),
                       [&](const at::Tensor &written) { return share_memory(written, tensor); });
}

void Exchange::await_writers(const at::Tensor &tensor) {
    for (const auto &other : in_flight().list())
        if (other->lane->group.expired() && !other->future)
            in_flight().remove(other.get()); // its message may never come
        else if (other->writes_to(tensor))
            other->await_landing();
}

at::Tensor Exchange::input(const at::Tensor &tensor) {
    await_writers(tensor);
    at::Tensor host = empty_on_host(tensor);
    copy_tensor(host, tensor);
    return host;
}

at::Tensor Exchange::output(const at::Tensor &tensor, bool is_overwritten) {
    if (is_overwritten)
        await_writers(tensor);
    on_host.push_back(is_overwritten ? empty_on_host(tensor) : input(tensor));
    on_device.push_back(tensor);
    return on_host.back();
}

// Gloo fills a lane's receives in order, so several into one tensor share its copy. Waiting instead
// would keep this rank from the sends that its peer may need first.
at::Tensor Exchange::receiver(const at::Tensor &tensor) {
    Exchanges others = in_flight().list();
    auto last = std::find_if(others.rbegin(), others.rend(),
                             [&](const auto &other) { return other->writes_to(tensor); });
    if (last == others.rend() || (*last)->lane != lane ||
        !is_same_view((*last)->on_device[0], tensor))
        return output(tensor, false);
    on_host = (*last)->on_host;
    on_device = {tensor};
    return on_host[0];
}

void Exchange::start(c10::function_ref<c10::intrusive_ptr<c10d::Work>()> launch) {
    earlier = in_flight().started;
    inner = launch();
    c10::intrusive_ptr<c10::ivalue::Future> of_host;
    try {
        of_host = inner->getFuture();
        future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    } catch (const c10::Error &) {
        future = nullptr;
    }
    auto self = c10::intrusive_ptr<Exchange>::reclaim_copy(this);
    if (lane) {
        std::lock_guard guard(in_flight().lock);
        number = ++in_flight().started;
        in_flight().exchanges.push_back(self);
    }
    if (of_host)
        of_host->addCallback(
            [self](c10::ivalue::Future &done) { self->land(done.exception_ptr()); });
}

bool Exchange::wait(std::chrono::milliseconds timeout) {
    if (future)
        inner->wait(timeout); // which also waits for the future's callbacks
    else
        drive(timeout);
    return Work::wait(timeout);
}

c10::intrusive_ptr<c10::ivalue::Future> Exchange::getFuture() {
    TORCH_CHECK(future, "anygpu: gloo has no future for this operation; call wait()");
    return future;
}

// NOLINTBEGIN(misc-no-recursion): the oldest lands first, so it goes one level deep

// Gloo's work is waited for only once, since a second wait for a receive would be for another
// message.
void Exchange::drive(std::chrono::milliseconds timeout) {
    if (is_driven.exchange(true))
        return;
    std::exception_ptr error;
    try {
        // Gloo may write to the copies here, on a thread that is not in their inference mode.
        at::AutoDispatchBelowADInplaceOrView guard;
        inner->wait(timeout);
    } catch (...) {
        error = std::current_exception();
    }
    land(error);
}

// A failure is not thrown here: as with gloo, it belongs to the exchange's own handle.
void Exchange::await_landing() {
    if (!future)
        drive(kNoTimeout);
    std::unique_lock guard(mutex_);
    cv_.wait(guard, [&] { return completed_; });
}

void Exchange::upload() {
    for (const auto &other : in_flight().list())
        if (other->number <= earlier && other->lane == lane)
            other->await_landing();
    for (size_t i = 0; i < on_host.size(); i++)
        copy_tensor(on_device[i], on_host[i]);
}

void Exchange::land(std::exception_ptr error) {
    try {
        if (!error)
            upload();
    } catch (...) {
        error = std::current_exception();
    }
    finish(error);
    in_flight().remove(this);
    if (future && error)
        future->setError(error);
    else if (future)
        future->markCompleted(c10::IValue(on_device));
}

// NOLINTEND(misc-no-recursion)

} // namespace anygpu
#endif
