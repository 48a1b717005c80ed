#include "pytorch/engine.h"

#include "pytorch/device/interpreter.h"

namespace anygpu {
namespace {

constexpr std::pair<c10::ScalarType, ag_dtype> dtype_pairs[] = {
    {c10::kFloat, AG_FLOAT32}, {c10::kLong, AG_INT64},        {c10::kBool, AG_BOOL},
    {c10::kHalf, AG_FLOAT16},  {c10::kBFloat16, AG_BFLOAT16}, {c10::kDouble, AG_FLOAT64},
    {c10::kInt, AG_INT32},     {c10::kByte, AG_UINT8},        {c10::kChar, AG_INT8},
    {c10::kShort, AG_INT16}};

} // namespace

const bridge *engine = nullptr;

void check(ag_status status) {
    if (status == AG_OK)
        return;
    if (status == AG_INTERRUPTED)
        rethrow_interrupt();
    std::string message = c10::str("anygpu: ", ag_error_message());
    TORCH_CHECK_WITH(OutOfMemoryError, status != AG_OUT_OF_MEMORY, message);
    // A bad index is reported late. Inside __getitem__, Python would take an IndexError for the end
    // of the data.
    TORCH_CHECK_INDEX(status != AG_BAD_INDEX || is_inside_getitem(), message);
    TORCH_CHECK(false, message);
}

void flush_if_due(stream *queue) {
    if (!holds_flushes)
        check(engine->stream_flush_if_due(queue));
}

void finish_queue() { check(engine->stream_finish(open_stream())); }

bool OnDevice::follow(const at::TensorBase &tensor) {
    if (!tensor.defined() || tensor.device().type() != device_type)
        return false;
    current_index = tensor.device().index();
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): lists are shallow
bool OnDevice::follow(c10::ArrayRef<c10::IValue> arguments) {
    for (const c10::IValue &argument : arguments) {
        if (argument.isDevice() && argument.toDevice().type() == device_type) {
            current_index = checked_index(argument.toDevice().index());
            return true;
        }
        if (argument.isTensor() ? follow(argument.toTensor())
                                : argument.isList() && follow(argument.toListRef()))
            return true;
    }
    return false;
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

std::optional<ag_reduction> engine_reduction(int64_t number) {
    constexpr ag_reduction by_number[] = {AG_NO_REDUCTION, AG_MEAN, AG_SUM};
    return number >= 0 && number < 3 ? std::optional(by_number[number]) : std::nullopt;
}

} // namespace anygpu
