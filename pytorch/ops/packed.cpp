// Products with quantized weights: ATen's own, bitsandbytes', and two operators of ours that the
// hooks for other libraries call.
#include "pytorch/dispatch/kernel.h"

#include <ATen/Dispatch_v2.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/mm.h>

namespace anygpu {
namespace {

// The engine takes the bytes of any tensor that has them in order.
const view *bytes_of(Call &call, const char *name) {
    const at::Tensor &codes = call[name].toTensor();
    return codes.scalar_type() == at::kByte
               ? call.tensor(name)
               : call.tensor(call.hold(codes.contiguous().view(-1).view(at::kByte)));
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

// Each matrix has one scale, or one for each row of the result or each column. float16 holds every
// float8. As on CUDA, a float8 result saturates, and the scale that is given for it is not used.
at::Tensor float8_product(const at::Tensor &left, const at::Tensor &right,
                          const at::Tensor &left_scales, const at::Tensor &right_scales,
                          const std::optional<at::Tensor> &bias, const std::optional<at::Tensor> &,
                          std::optional<c10::ScalarType> dtype, bool) {
    TORCH_CHECK(left.dim() == 2 && right.dim() == 2 && c10::isFloat8Type(left.scalar_type()) &&
                    c10::isFloat8Type(right.scalar_type()),
                "_scaled_mm multiplies two float8 matrices");
    auto fits = [](const at::Tensor &scales, c10::IntArrayRef sizes) {
        return scales.scalar_type() == at::kFloat &&
               (scales.numel() == 1 || scales.sizes() == sizes);
    };
    TORCH_CHECK(fits(left_scales, {left.size(0), 1}) && fits(right_scales, {1, right.size(1)}),
                "_scaled_mm takes float32 scales on anygpu, one for a matrix or for each of its "
                "lines, not ",
                left_scales.sizes(), " and ", right_scales.sizes());
    TORCH_CHECK(!bias || bias->numel() == right.size(1), "_scaled_mm needs a bias of ",
                right.size(1), " elements");
    at::Tensor result = at::mm(left.to(at::kHalf), right.to(at::kHalf), at::kFloat)
                            .mul(left_scales.reshape({-1, 1}))
                            .mul(right_scales.reshape({1, -1}));
    if (bias)
        result = result.add(bias->reshape(-1));
    c10::ScalarType type = dtype.value_or(left.scalar_type());
    if (c10::isFloat8Type(type)) {
        double largest = AT_DISPATCH_V2(
            type, "_scaled_mm", [] { return double(std::numeric_limits<scalar_t>::max()); },
            AT_EXPAND(AT_FLOAT8_TYPES));
        result = result.clamp(-largest, largest);
    }
    return result.to(type);
}

// ---- int4, laid out as on CUDA, since checkpoints keep it so.
//
// A tile has 8 rows, and `spans` times 32 columns. Four lanes share a row, and each has a word for
// each span. That holds two neighbours from each of the span's octets, 16 bits apart.
enum { TILE_ROWS = 8, LANES = 4, OCTETS = 4, SPAN_BYTES = LANES * OCTETS };

at::Tensor octet_shifts(const at::Tensor &beside) {
    return at::arange(0, 4 * OCTETS, 4, beside.options().dtype(at::kInt)).unsqueeze(1);
}

at::Tensor to_int4_tiles(const at::Tensor &bytes, int64_t inner_tiles) {
    TORCH_CHECK(bytes.dim() == 2 && bytes.scalar_type() == at::kByte,
                "_convert_weight_to_int4pack takes a matrix of uint8");
    TORCH_CHECK(inner_tiles == 2 || inner_tiles == 4 || inner_tiles == 8,
                "innerKTiles must be 2, 4 or 8, not ", inner_tiles);
    int64_t spans = inner_tiles / 2, width = spans * SPAN_BYTES;
    int64_t down = (bytes.size(0) + TILE_ROWS - 1) / TILE_ROWS;
    int64_t across = (bytes.size(1) + width - 1) / width;
    at::Tensor pairs = at::constant_pad_nd(bytes, {0, across * width - bytes.size(1), 0,
                                                   down * TILE_ROWS - bytes.size(0)})
                           .reshape({down, TILE_ROWS, across, spans, OCTETS, LANES})
                           .to(at::kInt);
    at::Tensor apart = pairs.bitwise_right_shift(4).add(pairs.bitwise_and(15), 1 << 16);
    return apart.bitwise_left_shift(octet_shifts(bytes))
        .sum(4, false, at::kInt)
        .permute({0, 2, 1, 4, 3})
        .reshape({down, across, TILE_ROWS * LANES, spans})
        .contiguous();
}

at::Tensor from_int4_tiles(const at::Tensor &tiles) {
    at::Tensor apart = tiles.unflatten(2, {TILE_ROWS, 1, LANES})
                           .permute({0, 2, 1, 5, 3, 4})
                           .bitwise_right_shift(octet_shifts(tiles));
    return apart.bitwise_right_shift(16)
        .bitwise_and(15)
        .add(apart.bitwise_and(15), 16)
        .to(at::kByte, false, false, c10::MemoryFormat::Contiguous);
}

void int4_product(Call &call) {
    const at::Tensor &tiles = call["mat2"].toTensor(), &pairs = call["qScaleAndZeros"].toTensor();
    const view *input = call.tensor("self");
    Call::require(input->layout.rank == 2 && tiles.dim() == 4 && tiles.scalar_type() == at::kInt &&
                      tiles.size(2) == TILE_ROWS * LANES,
                  "it multiplies a matrix by a result of _convert_weight_to_int4pack");
    int64_t rows = tiles.size(0) * TILE_ROWS, group = call["qGroupSize"].toInt();
    int64_t columns = tiles.size(1) * tiles.size(3) * SPAN_BYTES * 2;
    Call::require(group > 0 && columns % group == 0 &&
                      pairs.sizes() == c10::IntArrayRef{columns / group, rows, 2},
                  "the scales and zeros must have the shape [groups in a row, rows, 2]");
    packed weight = {FORMAT_INT4,
                     rows,
                     columns,
                     call.tensor(call.hold(from_int4_tiles(tiles))),
                     call.tensor(call.hold(pairs.transpose(0, 1))),
                     group};
    call.give(engine->op_packed_linear(call, input, &weight, nullptr));
}

// ---- bitsandbytes. A model calls this for each layer and token, so it is not left to Python.

void product_4bit(Call &call) {
    at::DimVector shape = call["shapeB"].toDimVector();
    packed weight = {engine->op_format_named(call, call["quant_type"].toStringRef().c_str()),
                     shape[0],
                     shape[1],
                     bytes_of(call, "B"),
                     call.tensor("absmax"),
                     call["blocksize"].toInt()};
    const view *table = call.tensor("absmax_code"), *offset = call.tensor("absmax_offset");
    if (const view *codes = call.tensor("absmax_8bit")) {
        weight.nested[0] = table, weight.nested[1] = weight.scales, weight.nested[2] = offset;
        weight.scales = codes;
    }
    call.give(engine->op_packed_linear(call, call.tensor("A"), &weight, call.tensor("bias")));
}

// The library's own kernel takes ragged rows, and bytes that are padded to fill another dtype.
void product_4bit_or_default(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    c10::ArrayRef<c10::IValue> given = torch::jit::last(*stack, op.schema().arguments().size());
    const at::Tensor &codes = given[1].toTensor();
    at::DimVector shape = given[2].toDimVector();
    if (shape.size() == 2 && shape[1] % SHORT_BUNDLE == 0 &&
        shape[0] * (shape[1] / 2) % codes.element_size() == 0 &&
        given[0].toTensor().scalar_type() != at::kDouble)
        serve<product_4bit>(op, stack);
    else
        op.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, *stack);
}

} // namespace

void install_packed(torch::Library &library) {
    using torch::CppFunction;
    install_rows(library, {{"_weight_int8pack_mm", int8_product},
                           {"_weight_int4pack_mm", int4_product},
                           {"_int_mm _int_mm.out", integer_product}});
    library.impl("_convert_weight_to_int4pack", TORCH_FN(to_int4_tiles));
    library.impl("_scaled_mm", TORCH_FN(float8_product));
    library_for(c10::DispatchKey::PrivateUse1, "bitsandbytes")
        .impl("gemm_4bit", CppFunction::makeFromBoxedFunction<&product_4bit_or_default>());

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
