#include "pytorch/dispatch/call.h"

#include "pytorch/device/memory.h"
#include "pytorch/dispatch/encodings.h"
#include "pytorch/dispatch/fallback.h"
#include "pytorch/dispatch/strides.h"

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <ATen/native/TypeProperties.h>
#include <ATen/ops/_local_scalar_dense_native.h>

namespace anygpu {

void report_unknown_schema(const c10::FunctionSchema &schema, const char *fault,
                           std::string_view argument) {
    TORCH_CHECK(false, "anygpu: in this version of PyTorch, ", schema.operator_name(), " ", fault,
                " '", argument, "'; install a newer anygpu or an older PyTorch");
}

Call::Call(const c10::FunctionSchema &called, c10::ArrayRef<c10::IValue> given,
           c10::ArrayRef<int> written, uint64_t needed, const char *name)
    : schema(called), arguments(given), destinations(written), unread(needed), state(name) {
    for (size_t result = 0; result < destinations.size(); result++) {
        const at::Tensor *output = destination(result);
        for (size_t i = 0; output && i < arguments.size(); i++)
            if (arguments[i].isTensor() && arguments[i].toTensor().has_storage() &&
                !is_read_first(schema.arguments()[i]))
                at::assert_no_partial_overlap(*output, arguments[i].toTensor());
    }
}

ag_dtype Call::dtype(c10::ScalarType type) {
    std::optional<ag_dtype> known = engine_dtype(type);
    require(known.has_value(), "it does not take this dtype");
    return *known;
}

layout Call::shape(c10::IntArrayRef sizes) const {
    require(sizes.size() <= MAX_RANK);
    layout result{static_cast<int>(sizes.size()), 0, {}, {}};
    std::copy(sizes.begin(), sizes.end(), result.sizes);
    return result;
}

const view *Call::tensor(const c10::IValue &value) {
    if (value.isNone() || !value.toTensor().defined())
        return nullptr;
    const at::Tensor &given = value.toTensor();
    require(given.device().type() == device_type, "Expected all tensors to be on the same device");
    require(given.dim() <= MAX_RANK, "a tensor has too many dimensions");
    const view *result = view_of(state, given, dtype(given.scalar_type()));
    inputs.push_back(result->storage);
    return result;
}

const view *Call::number(const c10::Scalar &value) {
    static const view blank{VIEW_NUMBER, AG_INT64, nullptr, {}, {}};
    require(!value.isComplex() && value.type() != c10::kUInt64);
    view *result = engine->frame_alias(state, &blank);
    if (value.isFloatingPoint()) {
        result->dtype = dtype(c10::get_default_dtype_as_scalartype());
        result->number.real = value.toDouble();
    } else {
        result->dtype = value.isBoolean() ? AG_BOOL : AG_INT64;
        result->number.integer = value.toLong();
    }
    return result;
}

const view *Call::operand(const c10::IValue &value) {
    if (!value.isTensor())
        return value.isNone() ? nullptr : number(value.toScalar());
    const at::Tensor &given = value.toTensor();
    if (!given.is_cpu() || given.dim() > 0)
        return tensor(value);
    const view *scalar = number(at::native::_local_scalar_dense_cpu(given));
    if (given.unsafeGetTensorImpl()->is_wrapped_number())
        return scalar;
    // Unlike a Python number, a tensor on the CPU has a dtype, which takes part in promotion.
    layout no_dimensions{};
    return engine->op_full(state, open_stream(), dtype(given.scalar_type()), &no_dimensions,
                           scalar);
}

const view *Call::fitting(const view *number, const view *tensor) {
    if (!number || number->kind != VIEW_NUMBER ||
        (holds_floats(tensor) && !std::isfinite(real_value(number))))
        return number;
    double value = real_value(number);
    if (holds_floats(tensor))
        require(std::abs(value) <= largest_float(tensor->dtype));
    constexpr struct {
        ag_dtype dtype;
        double lowest, highest;
    } ranges[] = {{AG_UINT8, 0, UINT8_MAX},
                  {AG_INT8, INT8_MIN, INT8_MAX},
                  {AG_INT16, INT16_MIN, INT16_MAX},
                  {AG_INT32, INT32_MIN, INT32_MAX},
                  {AG_INT64, -0x1p63, 0x1p63}};
    for (const auto &range : ranges)
        require(range.dtype != tensor->dtype || (value >= range.lowest && value <= range.highest));
    return number;
}

const view *Call::value_for(const view *target) {
    const c10::IValue &value = (*this)["value?"];
    if (value.isTensor()) {
        require(value.toTensor().dim() == 0);
        if (!value.toTensor().is_cpu())
            return engine->op_cast(state, tensor(value), target->dtype);
    }
    c10::Scalar scalar = value.isTensor() ? value.toTensor().item()
                         : value.isNone() ? 0
                                          : value.toScalar();
    return fitting(number(target->dtype == AG_BOOL ? c10::Scalar(scalar.toBool()) : scalar),
                   target);
}

ag_reduction Call::reduction() const {
    std::optional<ag_reduction> known = engine_reduction((*this)["reduction"].toInt());
    require(known.has_value());
    return *known;
}

const view *Call::index(const char *name) {
    const view *given = tensor(name);
    require(given->dtype == AG_INT64 || given->dtype == AG_INT32);
    return given;
}

complex_pair Call::parts(const c10::IValue &value, ag_dtype part) {
    if (!value.isTensor() || (value.toTensor().is_cpu() && value.toTensor().dim() == 0)) {
        auto given =
            (value.isTensor() ? value.toTensor().item() : value.toScalar()).toComplexDouble();
        return {number(given.real()), number(given.imag())};
    }
    const at::Tensor &given = value.toTensor();
    require(given.device().type() == device_type && given.dim() <= MAX_RANK &&
            is_decodable(given.scalar_type()));
    complex_pair read = decoded(state, given);
    inputs.push_back(read.real->storage);
    return {engine->op_cast(state, read.real, part),
            read.imaginary ? engine->op_cast(state, read.imaginary, part) : number(0.0)};
}

const at::Tensor *Call::destination(size_t result) const {
    return destinations[result] < 0 ? nullptr : &arguments[destinations[result]].toTensor();
}

const view *Call::target() {
    return destinations.size() == 1 && destinations[0] == 0 && !schema.arguments()[0].is_out()
               ? tensor(arguments[0])
               : nullptr;
}

const view *Call::updated_self() {
    const view *self = tensor("self");
    const at::Tensor *output = destination(0);
    bool in_place = output && output->is_same((*this)["self"].toTensor());
    const view *updated = in_place ? self : engine->op_clone(state, self, self->dtype);
    give(in_place ? nullptr : updated);
    return updated;
}

void Call::check_status(ag_status status) {
    if (status == AG_INVALID_ARGUMENT || status == AG_UNAVAILABLE)
        throw Refusal{ag_error_message()};
    check(status);
}

c10::DimVector Call::operands_strides(c10::IntArrayRef sizes, c10::ScalarType type) const {
    c10::SmallVector<PointwiseOperand, 4> operands;
    at::native::ResultTypeState types{};
    for (size_t i = 0; i < arguments.size(); i++) {
        const c10::Argument &argument = schema.arguments()[i];
        if (arguments[i].isTensor() && arguments[i].toTensor().defined() && !argument.is_out()) {
            operands.push_back({&arguments[i].toTensor(), argument.name() != "condition"});
            types = at::native::update_result_type_state(arguments[i].toTensor(), types);
        } else if (argument.name() == "self" || argument.name() == "other") {
            operands.push_back({nullptr, false}); // any other number is a setting
            types = at::native::update_result_type_state(arguments[i].toScalar(), types);
        }
    }
    c10::ScalarType common = at::native::result_type(types);
    if (c10::isIntegralType(common, true) && c10::isFloatingType(type))
        common = type;
    for (auto &[tensor, is_converted] : operands)
        is_converted = is_converted && tensor->scalar_type() != common;
    if (result_layout == BY_SWAPPED_OPERANDS)
        std::swap(operands[0], operands[1]);
    return pointwise_strides(sizes, operands);
}

c10::DimVector Call::strides_for(c10::IntArrayRef sizes, c10::ScalarType type) const {
    if (result_layout >= BY_OPERANDS && !sizes.empty())
        return operands_strides(sizes, type);
    if (result_layout == LIKE_MODEL && model->sizes() == sizes)
        return strides_like(*model);
    if (result_layout == AS_GIVEN)
        return given_strides;
    if (result_layout == COLUMN_MAJOR) {
        c10::DimVector transposed(sizes);
        std::swap(transposed.back(), transposed[sizes.size() - 2]);
        transposed = strides_in_format(transposed, false);
        std::swap(transposed.back(), transposed[sizes.size() - 2]);
        return transposed;
    }
    return strides_in_format(sizes, result_layout == CHANNELS_LAST);
}

// Recognizes the usual cases in which a result already has PyTorch's strides, without working those
// out.
bool Call::keeps_strides(const view *result) const {
    c10::IntArrayRef sizes = sizes_of(result), strides = strides_of(result);
    auto has_no_size_1 = [&] { return std::find(sizes.begin(), sizes.end(), 1) == sizes.end(); };
    auto all_tensors = [&](auto holds) {
        return std::all_of(arguments.begin(), arguments.end(), [&](const c10::IValue &argument) {
            return !argument.isTensor() || !argument.toTensor().defined() ||
                   argument.toTensor().dim() == 0 || holds(argument.toTensor());
        });
    };
    if (result_layout == ENGINES)
        return has_no_size_1();
    if (result_layout == AS_GIVEN)
        return strides.equals(given_strides);
    if (is_row_major(sizes, strides))
        return result_layout == CONTIGUOUS ||
               (result_layout != CHANNELS_LAST && all_tensors([](const at::Tensor &tensor) {
                    return is_row_major(tensor.sizes(), tensor.strides());
                }));
    return result_layout >= BY_OPERANDS && has_no_size_1() &&
           all_tensors([&](const at::Tensor &tensor) {
               return tensor.strides() == strides && tensor.is_non_overlapping_and_dense();
           });
}

at::Tensor Call::new_tensor(const view *result) {
    if (!keeps_strides(result)) {
        c10::ScalarType type = torch_dtype(result->dtype);
        c10::DimVector strides = strides_for(sizes_of(result), type);
        if (is_laid_out(result->layout, strides)) {
            view *restrided = engine->frame_alias(state, result);
            std::copy(strides.begin(), strides.end(), restrided->layout.strides);
            result = restrided;
        } else if (result_layout != ENGINES) {
            at::Tensor tensor = empty_tensor(sizes_of(result), type, {});
            tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes_of(result), strides);
            engine->op_copy_into(state, view_of(state, tensor, result->dtype), result);
            check(state.status());
            return tensor;
        }
    }
    // An operator with nothing to do hands back its input, but a result must not alias one.
    if (std::find(inputs.begin(), inputs.end(), result->storage) != inputs.end())
        result = engine->op_clone(state, result, result->dtype);
    check(state.status());
    inputs.push_back(result->storage);
    return tensor_of(result);
}

void Call::give_value(c10::IValue value) {
    values.emplace_back(results.size(), std::move(value));
    give(nullptr);
}

void Call::check_destination(size_t result, c10::IntArrayRef sizes, c10::ScalarType type) const {
    const at::Tensor *output = destination(result);
    if (!output)
        return;
    c10::ScalarType own = output->scalar_type();
    require(output->device().type() == device_type &&
            (own == type || (casts && engine_dtype(own) && c10::canCast(type, own))) &&
            (output->sizes() == sizes || schema.arguments()[destinations[result]].is_out()));
    at::assert_no_internal_overlap(*output);
}

void Call::give(complex_pair result, c10::ScalarType type) {
    check_status(state.status());
    c10::DimVector sizes = at::infer_size_dimvector(
        sizes_of(result.real), sizes_of(result.imaginary ? result.imaginary : result.real));
    check_destination(results.size(), sizes, type);
    bool follows_real = result_layout == ENGINES && sizes_of(result.real).equals(sizes);
    encodings.push_back(
        {results.size(), result, type, sizes,
         follows_real ? c10::DimVector(at::infer_dense_strides(sizes, strides_of(result.real)))
                      : strides_for(sizes, type)});
    give(nullptr);
}

// Whether the engine has made a storage that holds just what the tensor would.
bool Call::lies_encoded(const Encoding &result) const {
    const view *real = result.values.real, *imaginary = result.values.imaginary;
    int64_t parts = c10::isComplexType(result.type) ? 2 : 1;
    auto is_part = [&](const view *part, int64_t offset) {
        bool fits = part && part->storage == real->storage && part->layout.offset == offset &&
                    sizes_of(part).equals(result.sizes) &&
                    torch_dtype(part->dtype) == c10::toRealValueType(result.type);
        for (size_t d = 0; fits && d < result.sizes.size(); d++)
            fits = result.sizes[d] == 1 || part->layout.strides[d] == parts * result.strides[d];
        return fits;
    };
    return real->storage && std::count(inputs.begin(), inputs.end(), real->storage) == 0 &&
           is_part(real, 0) && (parts == 1 || is_part(imaginary, 1));
}

at::Tensor Call::encoded(const Encoding &result) {
    const at::Tensor *given = destination(result.position);
    bool takes_storage = !given && lies_encoded(result);
    at::Tensor output =
        given ? *given
              : empty_tensor(takes_storage ? c10::DimVector{0} : result.sizes, result.type, {});
    if (takes_storage) {
        output.unsafeGetTensorImpl()->set_storage_keep_dtype(
            tensor_of(result.values.real).storage());
        inputs.push_back(result.values.real->storage);
    }
    if (!given || at::native::resize_output(output, result.sizes))
        output.unsafeGetTensorImpl()->set_sizes_and_strides(result.sizes, result.strides);
    if (!takes_storage)
        encode(state, output, result.values);
    return output;
}

// A new argument changes nothing at its default. But if the handler looked for a name in vain, this
// may be that one renamed, which was then taken for None or false.
void Call::check_unread() const {
    for (size_t i = 0; unread >> i; i++) {
        const c10::IValue &value = arguments[i];
        if (!(unread >> i & 1) || value.isNone() ||
            (value.isTensor() && !value.toTensor().defined()))
            continue;
        const c10::Argument &argument = schema.arguments()[i];
        bool is_default = !value.isTensor() && argument.default_value() == value;
        if (!is_default || (has_missed && value != false))
            report_unknown_schema(schema, "has the unknown argument", argument.name());
    }
}

Call::Results Call::finish() {
    check_status(state.status());
    check_unread();
    for (size_t i = 0; i < results.size(); i++)
        if (results[i])
            check_destination(i, sizes_of(results[i]), torch_dtype(results[i]->dtype));

    Results given;
    for (size_t i = 0; i < results.size(); i++) {
        const view *result = results[i];
        const at::Tensor *output = destination(i);
        if (output && result) {
            if (at::native::resize_output(*output, sizes_of(result)))
                output->unsafeGetTensorImpl()->set_sizes_and_strides(
                    sizes_of(result), strides_for(sizes_of(result), torch_dtype(result->dtype)));
            engine->op_copy_into(state, view_of(state, *output, dtype(output->scalar_type())),
                                 result);
        }
        given.emplace_back(output ? *output : result ? new_tensor(result) : at::Tensor());
    }
    for (const Encoding &result : encodings)
        given[result.position] = encoded(result);
    check(state.status());
    for (auto &[position, value] : values)
        given[position] = std::move(value);
    return given;
}

} // namespace anygpu
