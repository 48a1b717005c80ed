// Tensors that are made from a rule.
#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

void arange(Call &call) {
    c10::Scalar start = call["start"].toScalar(), end = call["end"].toScalar(),
                step = call["step"].toScalar();
    ag_dtype dtype = Call::dtype(call["out"].toTensor().scalar_type());
    bool whole = start.isIntegral(false) && end.isIntegral(false) && step.isIntegral(false);
    double steps = (end.toDouble() - start.toDouble()) / step.toDouble();
    // Past 2^52 the count could not be trusted.
    Call::require(dtype != AG_BOOL && (whole || c10::isFloatingType(torch_dtype(dtype))) &&
                  steps >= 0 && steps < 0x1p52 && std::abs(start.toDouble()) < 0x1p52 &&
                  std::abs(end.toDouble()) < 0x1p52);
    call.give(engine->op_sequence(call, open_stream(), dtype,
                                  static_cast<int64_t>(std::ceil(steps)), call.number(start),
                                  call.number(step)));
}

ag_dtype dtype_of_out(Call &call) { return Call::dtype(call["out"].toTensor().scalar_type()); }

void linspace(Call &call) {
    ag_dtype dtype = dtype_of_out(call);
    Call::require(dtype != AG_BOOL && !call["start"].isComplexDouble() &&
                  !call["end"].isComplexDouble());
    const view *base = call.operand(call["base?"]);
    auto end = [&](const char *name) {
        return c10::isFloatingType(torch_dtype(dtype)) ? call.real(name)
                                                       : std::trunc(call.real(name));
    };
    call.give(engine->op_linspace(call, open_stream(), dtype, call["steps"].toInt(), end("start"),
                                  end("end"), base));
}

void eye(Call &call) {
    int64_t rows = call["n"].toInt();
    call.give(engine->op_eye(call, open_stream(), dtype_of_out(call), rows,
                             call["m?"].toOptional<int64_t>().value_or(rows)));
}

Handler triangle_indices(bool upper) {
    return [=](Call &call) {
        layout shape = call.shape({call["row"].toInt(), call["col"].toInt()});
        ag_dtype dtype =
            Call::dtype(call["dtype"].toOptional<c10::ScalarType>().value_or(c10::kLong));
        Call::require(shape.sizes[0] >= 0 && shape.sizes[1] >= 0 && dtype != AG_BOOL);
        call.give(engine->op_triangular_indices(call, open_stream(), dtype, &shape,
                                                call["offset"].toInt(), upper));
    };
}

} // namespace

void install_ranges(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"arange.start_out", arange},
        {"linspace.out logspace.out", linspace},
        {"eye.out eye.m_out", eye},
        {"tril_indices", triangle_indices(false), "layout device pin_memory"},
        {"triu_indices", triangle_indices(true), "layout device pin_memory"},
    });
    // clang-format on
}

} // namespace anygpu
