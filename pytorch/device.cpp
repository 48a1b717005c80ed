#include "device.h"

#include "generator.h"
#include "memory.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/AutogradState.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <chrono>

namespace anygpu {
namespace {

using Clock = std::chrono::steady_clock;

void wait_for_device() { check(ag_wait(open_device())); }

thread_local c10::StreamId current_stream = 0;

class Guard final : public c10::impl::DeviceGuardImplInterface {
  public:
    explicit Guard(c10::DeviceType own_type) : own(own_type, 0) {}

    c10::DeviceType type() const override { return own.type(); }
    c10::DeviceIndex deviceCount() const noexcept override { return 1; }
    c10::Device getDevice() const override { return own; }
    void setDevice(c10::Device device) const override { check_device_index(device); }
    void uncheckedSetDevice(c10::Device) const noexcept override {}
    void synchronizeDevice(const c10::DeviceIndex) const override { wait_for_device(); }

    c10::Device exchangeDevice(c10::Device device) const override {
        check_device_index(device);
        return own;
    }

    c10::Stream getStream(c10::Device) const override { return numbered(current_stream); }
    c10::Stream getDefaultStream(c10::Device) const override { return numbered(0); }
    c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override {
        return getNewStream(device, 0);
    }
    void synchronizeStream(const c10::Stream &) const override { wait_for_device(); }

    c10::Stream getNewStream(c10::Device, int) const override {
        static std::atomic<c10::StreamId> made;
        return numbered(++made);
    }

    c10::Stream exchangeStream(c10::Stream stream) const override {
        return numbered(std::exchange(current_stream, stream.id()));
    }

    // Queued work may not have been started, so a poll that did not wait could stay false for ever.
    bool queryStream(const c10::Stream &) const override {
        wait_for_device();
        return true;
    }

    bool queryEvent(void *) const override {
        wait_for_device();
        return true;
    }

    // An event that is to be timed waits for the device, and reads the host's clock.
    void record(void **event, const c10::Stream &, const c10::DeviceIndex,
                const c10::EventFlag flag) const override {
        if (flag == c10::EventFlag::BACKEND_DEFAULT)
            wait_for_device();
        if (!*event)
            *event = new Clock::time_point;
        *static_cast<Clock::time_point *>(*event) = Clock::now();
    }

    double elapsedTime(void *start, void *end, const c10::DeviceIndex) const override {
        return std::chrono::duration<double, std::milli>(*static_cast<Clock::time_point *>(end) -
                                                         *static_cast<Clock::time_point *>(start))
            .count();
    }

    void block(void *, const c10::Stream &) const override {}
    void synchronizeEvent(void *) const override { wait_for_device(); }
    void destroyEvent(void *event, const c10::DeviceIndex) const noexcept override {
        delete static_cast<Clock::time_point *>(event);
    }

  private:
    c10::Stream numbered(c10::StreamId id) const {
        return c10::Stream(c10::Stream::UNSAFE, own, id);
    }

    c10::Device own;
};

class Hooks final : public at::PrivateUse1HooksInterface {
  public:
    bool isBuilt() const override { return true; }
    bool isAvailable() const override { return true; }
    c10::DeviceIndex deviceCount() const override { return 1; }
    c10::DeviceIndex getCurrentDevice() const override { return 0; }
    void setCurrentDevice(c10::DeviceIndex index) const override {
        check_device_index({device_type, index});
    }
    c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
        return maybeExchangeDevice(index);
    }

    c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
        setCurrentDevice(index);
        return 0;
    }

    bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
    at::Device getDeviceFromPtr(void *) const override { return the_device(); }
    const at::Generator &getDefaultGenerator(c10::DeviceIndex) const override {
        return default_generator();
    }
    at::Generator getNewGenerator(c10::DeviceIndex) const override { return new_generator(); }
    bool isPinnedPtr(const void *data) const override { return is_pinned(data); }
    c10::Allocator *getPinnedMemoryAllocator() const override { return pinned_allocator(); }
    void resizePrivateUse1Bytes(const c10::Storage &storage, size_t bytes) const override {
        resize_storage(storage, bytes);
    }
};

} // namespace

void install_hooks() {
    at::RegisterPrivateUse1HooksInterface(new Hooks);
    // With one device, a thread of its own gains backward nothing, and the hand-over was a third of
    // a small training step. The setting is this thread's; others keep the default.
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

void install_guard(c10::DeviceType type) {
    c10::impl::device_guard_impl_registry[static_cast<size_t>(type)].store(new Guard(type));
}

} // namespace anygpu
