// Operators that read or write elements by an index or a mask.
#include "pytorch/device/transfer.h"
#include "pytorch/dispatch/kernel.h"
#include "pytorch/dispatch/strides.h"

#include <c10/core/WrapDimMinimal.h>

namespace anygpu {
namespace {

Handler pick(decltype(op_gather) *bridge::*op) {
    return [=](Call &call) {
        int dimension = call.integer("dim");
        const view *index =
            call["index"].toTensor().numel() ? call.index("index") : call.tensor("index");
        call.give((engine->*op)(call, call.tensor("self"), dimension, index));
    };
}

using Indices = std::array<const view *, MAX_RANK>;

// As on other devices, an index may be on the CPU.
const view *uploaded_index(Call &call, const c10::IValue &given) {
    bool on_cpu = given.isTensor() && given.toTensor().defined() && given.toTensor().is_cpu();
    const view *index =
        on_cpu ? call.tensor(call.hold(copy_to_device(given.toTensor()))) : call.tensor(given);
    return index && index->dtype == AG_UINT8 ? engine->op_cast(call, index, AG_BOOL) : index;
}

Indices indices_into(Call &call, const view *tensor) {
    Indices indices{};
    int dimension = 0;
    for (const c10::IValue &given : call["indices"].toListRef()) {
        const view *index = uploaded_index(call, given);
        bool is_mask = index && index->dtype == AG_BOOL;
        int spanned = is_mask ? index->layout.rank : 1;
        Call::require(spanned > 0 && dimension + spanned <= tensor->layout.rank);
        Call::require(is_mask ? sizes_of(index) == sizes_of(tensor).slice(dimension, spanned)
                              : !index || index->dtype == AG_INT64 || index->dtype == AG_INT32);
        if (is_mask)
            engine->op_mask_indices(call, index, &indices.at(dimension));
        else
            indices.at(dimension) = index;
        dimension += spanned;
    }
    return indices;
}

// x[mask], where the mask has an element for each of x's, needs no indices.
bool try_masked_select(Call &call, const view *source) {
    c10::ArrayRef<c10::IValue> indices = call["indices"].toListRef();
    if (indices.size() != 1 || !indices[0].isTensor() || source->layout.rank == 0)
        return false;
    const at::Tensor &mask = indices[0].toTensor();
    if (!mask.defined() || mask.scalar_type() != at::kBool || mask.sizes() != sizes_of(source))
        return false;
    call.give(engine->op_masked_select(call, source, uploaded_index(call, indices[0])));
    return true;
}

void index_by_tensors(Call &call) {
    const view *source = call.tensor("self");
    if (try_masked_select(call, source))
        return;
    Indices indices = indices_into(call, source);
    const view *picked = engine->op_index(call, source, indices.data());
    if (call.status() == AG_OK)
        call.lay_out(indexed_strides(sizes_of(picked), source, indices));
    call.give(picked);
}

function accumulation(Call &call) { return call.flag("accumulate") ? FUNCTION_add : FUNCTION_copy; }

// x[mask] = value needs no wait for the count of true elements.
bool try_masked_fill(Call &call, const view *target, const view *value) {
    c10::ArrayRef<c10::IValue> indices = call["indices"].toListRef();
    const view *mask = indices.size() == 1 && value->layout.rank == 0 && !call.flag("accumulate")
                           ? uploaded_index(call, indices[0])
                           : nullptr;
    int trailing = mask ? target->layout.rank - mask->layout.rank : -1;
    if (trailing < 0 || mask->dtype != AG_BOOL ||
        sizes_of(mask) != sizes_of(target).slice(0, mask->layout.rank))
        return false;
    engine->op_pointwise_into(
        call, target, FUNCTION_where,
        std::array{engine->op_with_trailing(call, mask, trailing), value, target}.data());
    return true;
}

void index_put(Call &call) {
    const at::Tensor &given = call["values"].toTensor();
    const view *target = call.updated_self();
    const view *values = given.is_cpu() && given.numel() == 1
                             ? call.tensor(call.hold(copy_to_device(given)))
                             : call.tensor("values");
    require_one_dtype({target, values});
    if (!try_masked_fill(call, target, values))
        engine->op_index_put(call, accumulation(call), target, indices_into(call, target).data(),
                             values);
}

void take(Call &call) {
    const view *index = call.tensor("index");
    Call::require(index->dtype == AG_INT64);
    call.give(engine->op_take(call, call.tensor("self"), index));
}

void put(Call &call) {
    const view *target = call.updated_self(), *index = call.tensor("index"),
               *source = call.tensor("source");
    Call::require(index->dtype == AG_INT64 && source->dtype == target->dtype &&
                  view_count(index) == view_count(source));
    engine->op_put(call, accumulation(call), target, index, source);
}

// A tensor with no dimensions is scattered as a vector.
const view *with_a_dimension(Call &call, const view *values) {
    return values->storage && values->layout.rank == 0 ? engine->op_unsqueeze(call, values, 0)
                                                       : values;
}

void index_fill(Call &call) {
    const view *target = with_a_dimension(call, call.updated_self());
    Indices indices{};
    const view *&index = indices.at(c10::maybe_wrap_dim(call["dim"].toInt(), target->layout.rank));
    index = call.tensor("index");
    Call::require(index->dtype == AG_INT64 && index->layout.rank <= 1);
    engine->op_index_put(call, FUNCTION_copy, target, indices.data(), call.value_for(target));
}

reducer named_reducer(std::string_view name) {
    constexpr std::pair<std::string_view, reducer> reducers[] = {
        {"sum", REDUCE_SUM},          {"add", REDUCE_SUM},   {"prod", REDUCE_PRODUCT},
        {"multiply", REDUCE_PRODUCT}, {"mean", REDUCE_MEAN}, {"amax", REDUCE_MAXIMUM},
        {"amin", REDUCE_MINIMUM}};
    for (auto [known, meant] : reducers)
        if (known == name)
            return meant;
    throw Call::Refusal{};
}

// `combine` applies if the operator names no reduction.
void scatter_into_self(Call &call, function combine, const view *index, const view *values) {
    const view *target = with_a_dimension(call, call.updated_self());
    Call::require(!values->storage || values->dtype == target->dtype);
    int dimension = call.integer("dim");
    if (call["reduce?"].isNone())
        engine->op_scatter(call, combine, target, dimension, index, values);
    else
        engine->op_scatter_reduce(call, named_reducer(call["reduce"].toStringRef()),
                                  call["include_self?"].isNone() || call.flag("include_self"),
                                  target, dimension, index, values);
}

Handler scatter(function combine) {
    return [=](Call &call) {
        if (call["index"].toTensor().numel() == 0) {
            call.updated_self();
            call.ignore_the_rest();
            return;
        }
        const view *index = with_a_dimension(call, call.index("index"));
        if (call["src?"].isNone()) {
            scatter_into_self(call, combine, index, call.value_for(call.tensor("self")));
            return;
        }
        view *values = engine->frame_alias(call, with_a_dimension(call, call.tensor("src")));
        Call::require(values->layout.rank == index->layout.rank);
        for (int d = 0; d < index->layout.rank; d++) {
            Call::require(index->layout.sizes[d] <= values->layout.sizes[d]);
            values->layout.sizes[d] = index->layout.sizes[d];
        }
        scatter_into_self(call, combine, index, values);
    };
}

Handler scatter_slices(function combine) {
    return [=](Call &call) {
        const view *values = with_a_dimension(call, call.tensor("source"));
        const view *index = engine->op_spread_index(
            call, call.index("index"), &with_a_dimension(call, call.tensor("self"))->layout,
            call.integer("dim"));
        Call::require(sizes_of(index) == sizes_of(values));
        if (call.real("alpha?", 1) != 1) {
            c10::Scalar alpha = call["alpha"].toScalar();
            values = engine->op_pointwise(
                call, FUNCTION_mul,
                std::array{values,
                           call.number(values->dtype == AG_BOOL ? c10::Scalar(alpha.toBool())
                                       : holds_floats(values)   ? alpha
                                                                : alpha.toLong())}
                    .data());
        }
        scatter_into_self(call, combine, index, values);
    };
}

void masked_select(Call &call) {
    call.give(engine->op_masked_select(call, call.tensor("self"), call.tensor("mask")));
}

void masked_scatter(Call &call) {
    const view *target = call.target(), *source = call.tensor("source");
    require_one_dtype({target, source});
    call.give(engine->op_masked_scatter(call, target, call.tensor("mask"), source));
}

void nonzero(Call &call) {
    bool is_static = call["size?"].isInt();
    Call::require(!is_static || call["size"].toInt() >= 0);
    call.give(engine->op_nonzero(call, call.tensor("self"),
                                 is_static ? call["size"].toInt() : int64_t{ALL_THAT_ARE_TRUE},
                                 is_static ? call["fill_value"].toInt() : 0));
}

Handler triangle(bool upper) {
    return [=](Call &call) {
        call.give(engine->op_contiguous(call, engine->op_triangular(call, call.tensor("self"),
                                                                    call["diagonal"].toInt(), upper,
                                                                    call.number(false))));
    };
}

} // namespace

void install_indexing(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"gather gather.out", pick(&bridge::op_gather), "sparse_grad"},
        {"index_select index_select.out", pick(&bridge::op_index_select)},
        {"index.Tensor index.Tensor_out", index_by_tensors},
        {"take take.out", take},
        {"_index_put_impl_", index_put, "unsafe"},
        {"put_", put},
        {"index_fill_.int_Scalar index_fill_.int_Tensor", index_fill},
        {"scatter.src_out scatter.value_out", scatter(FUNCTION_copy)},
        {"scatter_add.out scatter.reduce_out scatter.value_reduce_out scatter_reduce.two_out", scatter(FUNCTION_add)},
        {"index_copy.out", scatter_slices(FUNCTION_copy)},
        {"index_add.out index_reduce.out", scatter_slices(FUNCTION_add)},
        {"masked_select masked_select.out", masked_select},
        {"masked_scatter_", masked_scatter},
        {"nonzero nonzero.out nonzero_static nonzero_static.out", nonzero},
        {"tril tril_ tril.out", triangle(false)},
        {"triu triu_ triu.out", triangle(true)},
    });
    // clang-format on
}

} // namespace anygpu
