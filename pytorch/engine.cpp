#include "engine.h"

#include "interrupts.h"

#include <cfloat>

namespace anygpu {
namespace {

constexpr std::pair<c10::ScalarType, ag_dtype> dtype_pairs[] = {
    {c10::kFloat, AG_FLOAT32}, {c10::kLong, AG_INT64},        {c10::kBool, AG_BOOL},
    {c10::kHalf, AG_FLOAT16},  {c10::kBFloat16, AG_BFLOAT16}, {c10::kDouble, AG_FLOAT64},
    {c10::kInt, AG_INT32},     {c10::kByte, AG_UINT8},        {c10::kChar, AG_INT8},
    {c10::kShort, AG_INT16}};

std::atomic<ag_device *> opened_device;

} // namespace

const bridge *engine = nullptr;

bool has_lost_gpu_to_fork() {
    return opened_device && engine->stream_is_orphaned(engine->device_stream(opened_device));
}

ag_device *open_device() {
    if (!opened_device) {
        ag_device *device = ag_default_device();
        TORCH_CHECK(device, "anygpu: ", ag_error_message());
        watch_for_interrupts(); // not before, since the self-test waits under a lock
        opened_device = device;
    }
    return opened_device;
}

stream *open_stream() { return engine->device_stream(open_device()); }

void check(ag_status status) {
    if (status == AG_INTERRUPTED)
        rethrow_interrupt();
    TORCH_CHECK_WITH(OutOfMemoryError, status != AG_OUT_OF_MEMORY, "anygpu: ", ag_error_message());
    TORCH_CHECK_INDEX(status != AG_BAD_INDEX, "anygpu: ", ag_error_message());
    TORCH_CHECK(status == AG_OK, "anygpu: ", ag_error_message());
}

void check_device_index(c10::Device device) {
    TORCH_CHECK(device.index() <= 0, "anygpu: there is one device in a process, so ", device,
                " does not exist; ANYGPU_DEVICE chooses which");
}

std::optional<ag_dtype> engine_dtype(c10::ScalarType type) {
    for (auto [theirs, ours] : dtype_pairs)
        if (theirs == type)
            return ours;
    return std::nullopt;
}

c10::ScalarType torch_dtype(ag_dtype dtype) {
    for (auto [theirs, ours] : dtype_pairs)
        if (ours == dtype)
            return theirs;
    return c10::ScalarType::Undefined;
}

double largest_float(ag_dtype dtype) {
    return dtype == AG_FLOAT16    ? 65504
           : dtype == AG_BFLOAT16 ? 0x1.fep127
           : dtype == AG_FLOAT32  ? FLT_MAX
                                  : DBL_MAX;
}

std::optional<ag_reduction> engine_reduction(int64_t number) {
    constexpr ag_reduction by_number[] = {AG_NO_REDUCTION, AG_MEAN, AG_SUM};
    return number >= 0 && number < 3 ? std::optional(by_number[number]) : std::nullopt;
}

} // namespace anygpu
