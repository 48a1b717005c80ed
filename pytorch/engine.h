// The engine, as the shim sees it.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

extern "C" {
#include "bridge/bridge.h"
}
#undef BOOLEAN
#undef FAIL
#undef INTEGER
#undef OP
#undef REAL
#undef SIZES
#undef TRY

namespace anygpu {

constexpr c10::DeviceType device_type = c10::DeviceType::PrivateUse1;

extern const bridge *engine;

// Throws PyTorch's exception for a status, with the engine's message.
void check(ag_status status);

// All of the shim works on the thread's current device, which each entry point sets by an OnDevice.
inline thread_local c10::DeviceIndex current_index = 0;
inline c10::Device the_device() { return {device_type, current_index}; }

// The number of devices that the program may see. This opens the engine's first device, unless all
// are hidden.
int device_count();
// From now on CUDA_VISIBLE_DEVICES picks and orders the devices.
void heed_visible_devices();
// After this call, the engine's notices about its choice of device are handed to Python when the
// first device opens.
void announce_first_device();
// Checks a device's index, in which -1 stands for the current device. Throws if there is no such
// device.
c10::DeviceIndex checked_index(c10::DeviceIndex index);

// open_device and open_stream open the current device on first use.
ag_device *open_device();
stream *open_stream();
// Ends an operator. A compiled graph holds the flushes of its first run, so that its operators fuse
// as they will in a replay, and need no more memory.
void flush_if_due(stream *queue = open_stream());
inline thread_local bool holds_flushes = false;
// Waits for the queued work. Faults are left for the program's own reads and waits to report.
void finish_queue();
// The device's memory when it was opened, whatever budget has been set since.
int64_t total_memory();
// The device, or nullptr if it has not been opened.
ag_device *device_if_open(int index);
bool has_lost_gpu_to_fork();

class OnDevice {
  public:
    explicit OnDevice(c10::DeviceIndex index) : OnDevice() { current_index = checked_index(index); }
    // Makes the tensor's device current, if it is one of ours.
    explicit OnDevice(const at::TensorBase &tensor) : OnDevice() { follow(tensor); }
    // Makes current the first of our devices among an operator's arguments.
    explicit OnDevice(c10::ArrayRef<c10::IValue> arguments) : OnDevice() { follow(arguments); }
    OnDevice(const OnDevice &) = delete;
    OnDevice &operator=(const OnDevice &) = delete;
    ~OnDevice() {
        current_index = previous;
        outermost = outermost == this ? nullptr : outermost;
    }

    // The device that the program itself has made current.
    static c10::DeviceIndex index_outside() {
        return outermost ? outermost->previous : current_index;
    }

  private:
    // The other constructors delegate to this one, so that the destructor runs even if they throw.
    OnDevice() { outermost = outermost ? outermost : this; }

    static bool follow(const at::TensorBase &tensor);
    static bool follow(c10::ArrayRef<c10::IValue> arguments);

    static inline thread_local const OnDevice *outermost;
    c10::DeviceIndex previous = current_index;
};

// An engine frame that closes itself.
class Frame {
  public:
    explicit Frame(const char *name) { frame_open(&state, name); }
    Frame(const Frame &) = delete;
    Frame &operator=(const Frame &) = delete;
    ~Frame() { engine->frame_close(&state); }
    operator frame *() { return &state; }
    ag_status status() const { return state.status; }

  private:
    frame state;
};

inline c10::IntArrayRef sizes_of(const view *values) {
    return {values->layout.sizes, static_cast<size_t>(values->layout.rank)};
}

// The engine's dtype, or nothing for the dtypes that the engine can only store: complex, float8 and
// wide unsigned ones.
std::optional<ag_dtype> engine_dtype(c10::ScalarType type);
c10::ScalarType torch_dtype(ag_dtype dtype);
inline bool holds_floats(const view *values) {
    return c10::isFloatingType(torch_dtype(values->dtype));
}
inline double real_value(const view *number) {
    return holds_floats(number) ? number->number.real : static_cast<double>(number->number.integer);
}
inline double largest_float(ag_dtype dtype) { return engine->dtype_row_of(dtype)->largest; }
// The engine's reduction for the number by which PyTorch names a loss's reduction.
std::optional<ag_reduction> engine_reduction(int64_t number);

} // namespace anygpu
