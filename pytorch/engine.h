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
inline c10::Device the_device() { return {device_type, 0}; }

extern const bridge *engine;

// These open the device on first use.
ag_device *open_device();
stream *open_stream();
bool has_lost_gpu_to_fork();

// Throws PyTorch's exception for a status, with the engine's message.
void check(ag_status status);
void check_device_index(c10::Device device);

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

// Nothing, for the dtypes that the engine can only hold: complex, float8, wide unsigned.
std::optional<ag_dtype> engine_dtype(c10::ScalarType type);
c10::ScalarType torch_dtype(ag_dtype dtype);
inline bool holds_floats(const view *values) {
    return c10::isFloatingType(torch_dtype(values->dtype));
}
inline double real_value(const view *number) {
    return holds_floats(number) ? number->number.real : static_cast<double>(number->number.integer);
}
double largest_float(ag_dtype dtype);
// From the number by which PyTorch names a loss's reduction.
std::optional<ag_reduction> engine_reduction(int64_t number);

} // namespace anygpu
