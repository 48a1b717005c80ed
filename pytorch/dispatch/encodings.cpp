#include "pytorch/dispatch/encodings.h"

#include "pytorch/device/memory.h"

namespace anygpu {
namespace {

std::optional<float8_format> float8_format_of(c10::ScalarType type) {
    switch (type) {
    case c10::kFloat8_e4m3fn: // newer versions of PyTorch saturate, and older ones give NaN
        return float8_format{3, 7, 126, 0, c10::Float8_e4m3fn(1e9F).x, 127};
    case c10::kFloat8_e5m2:
        return float8_format{2, 15, 123, 124, 124, 127};
    case c10::kFloat8_e4m3fnuz:
        return float8_format{3, 8, 127, 0, 128, 128};
    case c10::kFloat8_e5m2fnuz:
        return float8_format{2, 16, 127, 0, 128, 128};
    default:
        return std::nullopt;
    }
}

complex_pair stored_parts(frame *frame, const at::Tensor &tensor) {
    view *real = view_of(
        frame, tensor, engine_dtype(c10::toRealValueType(tensor.scalar_type())).value_or(AG_UINT8));
    if (!tensor.is_complex())
        return {real, nullptr};
    real->layout.offset *= 2;
    for (int d = 0; d < real->layout.rank; d++)
        real->layout.strides[d] *= 2;
    view *imaginary = engine->frame_alias(frame, real);
    imaginary->layout.offset++;
    return {real, imaginary};
}

// Applies a tensor's lazy conjugation and negation. Applying them twice undoes them.
complex_pair with_lazy_signs(frame *frame, const at::Tensor &tensor, complex_pair values) {
    if (tensor.is_neg())
        values.real = engine->op_pointwise(frame, FUNCTION_neg, &values.real);
    if (tensor.is_neg() != tensor.is_conj() && values.imaginary && values.imaginary->storage)
        values.imaginary = engine->op_pointwise(frame, FUNCTION_neg, &values.imaginary);
    return values;
}

} // namespace

bool is_decodable(c10::ScalarType type) {
    return engine_dtype(c10::toRealValueType(type)) || float8_format_of(type);
}

complex_pair decoded(frame *frame, const at::Tensor &tensor) {
    complex_pair values = stored_parts(frame, tensor);
    if (std::optional<float8_format> format = float8_format_of(tensor.scalar_type()))
        values.real = engine->op_decode_float8(frame, values.real, &*format, AG_FLOAT32);
    return with_lazy_signs(frame, tensor, values);
}

void encode(frame *frame, const at::Tensor &tensor, complex_pair values) {
    static const view zero{VIEW_NUMBER, AG_INT64, nullptr, {}, {}};
    complex_pair target = stored_parts(frame, tensor);
    if (tensor.is_neg() && !holds_floats(values.real))
        values.real = engine->op_cast(frame, values.real, target.real->dtype);
    values = with_lazy_signs(frame, tensor, values);
    if (std::optional<float8_format> format = float8_format_of(tensor.scalar_type()))
        values.real = engine->op_encode_float8(frame, values.real, &*format);
    else if (target.real->dtype == AG_BOOL && values.imaginary)
        values.real = engine->op_pointwise(frame, FUNCTION_logical_or,
                                           std::array{values.real, values.imaginary}.data());
    if (target.imaginary && values.imaginary && values.imaginary->storage == target.real->storage)
        values.imaginary = engine->op_clone(frame, values.imaginary, values.imaginary->dtype);
    engine->op_copy_into(frame, target.real, values.real);
    if (target.imaginary)
        engine->op_copy_into(frame, target.imaginary, values.imaginary ? values.imaginary : &zero);
}

void remember_float8_cast(frame *frame, const at::Tensor &target, const at::Tensor &source) {
    bool is_e4m3 = source.scalar_type() == c10::kFloat8_e4m3fn;
    std::optional<ag_dtype> dtype = engine_dtype(target.scalar_type());
    if ((is_e4m3 || source.scalar_type() == c10::kFloat8_e5m2) && dtype && !target.is_neg() &&
        !source.is_neg())
        engine->op_remember_cast(frame, view_of(frame, target, *dtype),
                                 view_of(frame, source, AG_UINT8),
                                 is_e4m3 ? FORMAT_E4M3 : FORMAT_E5M2);
}

} // namespace anygpu
