// Products with quantized weights: ATen's own, and two operators of ours that the hooks for other
// libraries call.
#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

// The engine takes the bytes of any tensor that has them in order.
const view *bytes_of(Call &call, const char *name) {
    at::Tensor codes = call[name].toTensor().contiguous().view(-1);
    return call.tensor(call.hold(codes.view(at::kByte)));
}

packed weight_given(Call &call) {
    return {engine->op_format_named(call, call["format"].toStringRef().c_str()),
            call["rows"].toInt(),
            call["columns"].toInt(),
            bytes_of(call, "codes"),
            call.tensor("scales"),
            call["group"].toInt()};
}

void unpack(Call &call) {
    packed weight = weight_given(call);
    call.give(engine->op_unpack(call, &weight, Call::dtype(call["dtype"].toScalarType())));
}

void packed_linear(Call &call) {
    packed weight = weight_given(call);
    call.give(engine->op_packed_linear(call, call.tensor("input"), &weight, call.tensor("bias")));
}

void int8_product(Call &call) {
    const at::Tensor &codes = call["mat2"].toTensor();
    const view *input = call.tensor("self"), *scales = call.tensor("scales");
    Call::require(input->layout.rank == 2 && codes.dim() == 2 && scales->layout.rank == 1 &&
                  codes.scalar_type() == at::kChar && codes.is_contiguous());
    packed weight = {FORMAT_INT8, codes.size(0), codes.size(1), bytes_of(call, "mat2"),
                     scales,      codes.size(1)};
    call.give(engine->op_packed_linear(call, input, &weight, nullptr));
}

void integer_product(Call &call) {
    call.give(engine->op_int8_matmul(call, call.tensor("self"), call.tensor("mat2")));
}

} // namespace

void install_packed(torch::Library &library) {
    using torch::CppFunction;
    install_rows(library,
                 {{"_weight_int8pack_mm", int8_product}, {"_int_mm _int_mm.out", integer_product}});

    const std::string weight =
        "str format, int rows, int columns, Tensor codes, Tensor? scales, int group";
    auto *own =
        new torch::Library(torch::Library::FRAGMENT, "anygpu", std::nullopt, __FILE__, __LINE__);
    own->def(("unpack(" + weight + ", ScalarType dtype) -> Tensor").c_str());
    own->def(("packed_linear(Tensor input, " + weight + ", Tensor? bias) -> Tensor").c_str());
    torch::Library &served = library_for(c10::DispatchKey::PrivateUse1, "anygpu");
    served.impl("unpack", CppFunction::makeFromBoxedFunction<&serve<unpack>>());
    served.impl("packed_linear", CppFunction::makeFromBoxedFunction<&serve<packed_linear>>());
}

} // namespace anygpu
