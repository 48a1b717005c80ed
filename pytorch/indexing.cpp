// Operators that pick, join or count elements.
#include "kernel.h"
#include "transfer.h"

namespace anygpu {
namespace {

const view *index_of(Call &call, const char *name) {
    const view *index = call.tensor(name);
    Call::require(index->dtype == AG_INT64 || index->dtype == AG_INT32);
    return index;
}

Handler pick(decltype(op_gather) *bridge::*op) {
    return [=](Call &call) {
        int dimension = call.integer("dim");
        call.give((engine->*op)(call, call.tensor("self"), dimension, index_of(call, "index")));
    };
}

void index_by_tensors(Call &call) {
    const view *source = call.tensor("self"), *indices[MAX_RANK] = {};
    std::vector<at::Tensor> uploaded;
    int dimension = 0;
    for (const c10::IValue &given : call["indices"].toListRef()) {
        bool on_cpu = given.isTensor() && given.toTensor().defined() && given.toTensor().is_cpu();
        const view *index =
            on_cpu ? call.tensor(uploaded.emplace_back(copy_to_device(given.toTensor())))
                   : call.tensor(given);
        bool is_mask = index && index->dtype == AG_BOOL;
        int spanned = is_mask ? index->layout.rank : 1;
        Call::require(spanned > 0 && dimension + spanned <= source->layout.rank);
        Call::require(is_mask ? sizes_of(index) == sizes_of(source).slice(dimension, spanned)
                              : !index || index->dtype == AG_INT64 || index->dtype == AG_INT32);
        if (is_mask)
            engine->op_mask_indices(call, index, indices + dimension);
        else
            indices[dimension] = index;
        dimension += spanned;
    }
    call.give(engine->op_index(call, source, indices));
}

// Past this, the CPU's sorting beats comparing every pair.
constexpr double MOST_COMPARED_PAIRS = 1 << 27;

void is_in(Call &call) {
    const view *elements = call.tensor(call[0]), *candidates = call.operand(call[1]);
    Call::require(elements->dtype != AG_BOOL && candidates->dtype != AG_BOOL &&
                  static_cast<double>(view_count(elements)) *
                          static_cast<double>(view_count(candidates)) <=
                      MOST_COMPARED_PAIRS);
    const view *found = engine->op_is_in(call, elements, candidates);
    if (call.flag("invert"))
        found = engine->op_pointwise(call, FUNCTION_logical_not, &found);
    call.give(engine->op_contiguous(call, found));
}

void embedding_backward(Call &call) {
    Call::require(!call.flag("scale_grad_by_freq"));
    call.give(engine->op_embedding_gradient(call, call.tensor("grad_output"),
                                            index_of(call, "indices"), call["num_weights"].toInt(),
                                            call["padding_idx"].toInt()));
}

void masked_select(Call &call) {
    call.give(engine->op_masked_select(call, call.tensor("self"), call.tensor("mask")));
}

Handler triangle(bool upper) {
    return [=](Call &call) {
        call.give(engine->op_contiguous(call, engine->op_triangle(call, call.tensor("self"),
                                                                  call["diagonal"].toInt(), upper,
                                                                  call.number(false))));
    };
}

ag_dtype joined_dtype(c10::ArrayRef<c10::IValue> tensors) {
    Call::require(!tensors.empty());
    c10::ScalarType type = tensors[0].toTensor().scalar_type();
    for (const c10::IValue &part : tensors)
        type = c10::promoteTypes(type, part.toTensor().scalar_type());
    return Call::dtype(type);
}

void concatenate(Call &call) {
    c10::ArrayRef<c10::IValue> tensors = call["tensors"].toListRef();
    ag_dtype dtype = joined_dtype(tensors);
    bool channels_last = true;
    for (const c10::IValue &part : tensors)
        channels_last &= part.toTensor().suggest_memory_format() == c10::MemoryFormat::ChannelsLast;
    if (channels_last)
        call.follow_format_of(tensors[0].toTensor());

    std::vector<const view *> parts;
    for (const c10::IValue &tensor : tensors) {
        const view *part = call.tensor(tensor);
        if (part->layout.rank != 1 ||
            part->layout.sizes[0] != 0) // PyTorch lets this one join any shape
            parts.push_back(engine->op_cast(call, part, dtype));
    }
    int dimension = call.integer("dim");
    call.give(
        engine->op_concatenate(call, parts.data(), static_cast<int>(parts.size()), dimension));
}

void stack(Call &call) {
    int dimension = call.integer("dim");
    std::vector<const view *> parts;
    ag_dtype dtype = joined_dtype(call["tensors"].toListRef());
    for (const c10::IValue &tensor : call["tensors"].toListRef())
        parts.push_back(engine->op_unsqueeze(
            call, engine->op_cast(call, call.tensor(tensor), dtype), dimension));
    call.give(
        engine->op_concatenate(call, parts.data(), static_cast<int>(parts.size()), dimension));
}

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

} // namespace

void install_indexing(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"gather gather.out", pick(&bridge::op_gather)},
        {"index_select index_select.out", pick(&bridge::op_index_select)},
        {"index.Tensor index.Tensor_out", index_by_tensors},
        {"isin.Tensor_Tensor isin.Tensor_Tensor_out isin.Tensor_Scalar isin.Tensor_Scalar_out", is_in},
        {"embedding_dense_backward", embedding_backward},
        {"masked_select masked_select.out", masked_select},
        {"tril tril_ tril.out", triangle(false)},
        {"triu triu_ triu.out", triangle(true)},
        {"cat cat.out", concatenate},
        {"stack", stack},
        {"arange.start_out", arange},
    });
    // clang-format on
}

} // namespace anygpu
