#include "pytorch/device/device.h"

#include "pytorch/device/deferred_reads.h"
#include "pytorch/device/generator.h"
#include "pytorch/device/memory.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/AutogradState.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <chrono>

namespace anygpu {
namespace {

using Clock = std::chrono::steady_clock;

void wait_for(c10::DeviceIndex index) {
    OnDevice guard(index);
    check(ag_wait(open_device()));
}

// Autograd asks before its first pass, and must not fail for want of a GPU that it may not need.
c10::DeviceIndex count_or_one() noexcept {
    try {
        return static_cast<c10::DeviceIndex>(std::max(device_count(), 1));
    } catch (const std::exception &) {
        return 1;
    }
}

struct Event {
    c10::DeviceIndex index;
    Clock::time_point time;
    std::vector<DeferredRead> reads; // if it has any, they are all that it stands for
};

thread_local c10::StreamId current_streams[MAX_CHOSEN_DEVICES];

class Guard final : public c10::impl::DeviceGuardImplInterface {
  public:
    explicit Guard(c10::DeviceType type) : own(type) {}

    c10::DeviceType type() const override { return own; }
    c10::DeviceIndex deviceCount() const noexcept override { return count_or_one(); }
    c10::Device getDevice() const override { return {own, current_index}; }
    void setDevice(c10::Device device) const override {
        current_index = checked_index(device.index());
    }
    void uncheckedSetDevice(c10::Device device) const noexcept override {
        current_index = device.has_index() ? device.index() : current_index;
    }
    void synchronizeDevice(const c10::DeviceIndex index) const override { wait_for(index); }

    c10::Device exchangeDevice(c10::Device device) const override {
        return {own, std::exchange(current_index, checked_index(device.index()))};
    }

    c10::Stream getStream(c10::Device device) const override {
        return numbered(device, current_streams[checked_index(device.index())]);
    }
    c10::Stream getDefaultStream(c10::Device device) const override { return numbered(device, 0); }
    c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override {
        return getNewStream(device, 0);
    }
    void synchronizeStream(const c10::Stream &stream) const override {
        wait_for(stream.device_index());
    }

    c10::Stream getNewStream(c10::Device device, int) const override {
        static std::atomic<c10::StreamId> made;
        return numbered(device, ++made);
    }

    c10::Stream exchangeStream(c10::Stream stream) const override {
        c10::StreamId &current = current_streams[checked_index(stream.device_index())];
        return numbered(stream.device(), std::exchange(current, stream.id()));
    }

    // Queued work may not have been started, so a poll that did not wait could stay false for ever.
    bool queryStream(const c10::Stream &stream) const override {
        synchronizeStream(stream);
        return true;
    }

    bool queryEvent(void *event) const override {
        synchronizeEvent(event);
        return true;
    }

    // An event that is to be timed waits for the device, and reads the host's clock.
    void record(void **event, const c10::Stream &stream, const c10::DeviceIndex,
                const c10::EventFlag flag) const override {
        constexpr int TIMING = 1; // a value of its own in older releases, and a bit in newer ones
        if (static_cast<int>(flag) & TIMING) {
            OnDevice guard(stream.device_index());
            finish_queue();
        }
        if (!*event)
            *event = new Event;
        *static_cast<Event *>(*event) = {stream.device_index(), Clock::now(),
                                         take_deferred_reads()};
    }

    double elapsedTime(void *start, void *end, const c10::DeviceIndex) const override {
        return std::chrono::duration<double, std::milli>(static_cast<Event *>(end)->time -
                                                         static_cast<Event *>(start)->time)
            .count();
    }

    // Data passes between devices only by copies, which wait for their source.
    void block(void *, const c10::Stream &) const override {}
    void synchronizeEvent(void *event) const override {
        auto *recorded = static_cast<Event *>(event);
        if (recorded && recorded->reads.empty())
            wait_for(recorded->index);
        else if (recorded)
            std::ranges::for_each(recorded->reads, &DeferredRead::finish);
    }
    void destroyEvent(void *event, const c10::DeviceIndex) const noexcept override {
        delete static_cast<Event *>(event);
    }

  private:
    c10::Stream numbered(c10::Device device, c10::StreamId id) const {
        return c10::Stream(c10::Stream::UNSAFE, {own, checked_index(device.index())}, id);
    }

    c10::DeviceType own;
};

class Hooks final : public at::PrivateUse1HooksInterface {
  public:
    bool isBuilt() const override { return true; }
    bool isAvailable() const override { return true; }
    c10::DeviceIndex deviceCount() const override { return count_or_one(); }
    c10::DeviceIndex getCurrentDevice() const override { return current_index; }
    void setCurrentDevice(c10::DeviceIndex index) const override { exchangeDevice(index); }
    c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
        return std::exchange(current_index, checked_index(index));
    }
    c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
        return exchangeDevice(index);
    }

    bool hasPrimaryContext(c10::DeviceIndex index) const override {
        return index == current_index ||
               (index >= 0 && index < MAX_CHOSEN_DEVICES && device_if_open(index));
    }
    at::Device getDeviceFromPtr(void *address) const override { return device_at(address); }
    const at::Generator &getDefaultGenerator(c10::DeviceIndex index) const override {
        return default_generator(checked_index(index));
    }
    at::Generator getNewGenerator(c10::DeviceIndex index) const override {
        return new_generator(checked_index(index));
    }
    bool isPinnedPtr(const void *data) const override { return is_pinned(data); }
    c10::Allocator *getPinnedMemoryAllocator() const override { return pinned_allocator(); }
    void resizePrivateUse1Bytes(const c10::Storage &storage, size_t bytes) const override {
        resize_storage(storage, bytes);
    }
};

} // namespace

void install_hooks() {
    at::RegisterPrivateUse1HooksInterface(new Hooks);
    // Operators only queue work, so a thread of its own gains backward nothing, and the hand-over
    // was a third of a small training step. The setting is this thread's; others keep the default.
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

void install_guard(c10::DeviceType type) {
    c10::impl::device_guard_impl_registry[static_cast<size_t>(type)].store(new Guard(type));
}

} // namespace anygpu
