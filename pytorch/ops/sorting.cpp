// Sorting, and the operators that rest on it.
#include "pytorch/dispatch/kernel.h"

#include <ATen/native/TypeProperties.h>

namespace anygpu {
namespace {

void give_picked(Call &call, const view *input, const view *positions, bool keeps_dimension) {
    int dimension = call.integer("dim");
    for (const view *result : {engine->op_gather(call, input, dimension, positions), positions})
        call.give(engine->op_contiguous(
            call, keeps_dimension ? result : engine->op_squeeze(call, result, dimension)));
}

void sort(Call &call) {
    const view *order = nullptr;
    const view *sorted = engine->op_sort(call, call.tensor("self"), call.integer("dim"),
                                         call.flag("descending"), &order);
    call.give(engine->op_contiguous(call, sorted));
    call.give(engine->op_contiguous(call, order));
}

void topk(Call &call) {
    const view *input = call.tensor("self");
    Call::require(input->dtype != AG_BOOL);
    give_picked(call, input,
                engine->op_topk_positions(call, input, call.integer("dim"), call["k"].toInt(),
                                          call.flag("largest")),
                true);
}

void kthvalue(Call &call) {
    const view *input = call.tensor("self");
    give_picked(
        call, input,
        engine->op_kthvalue_position(call, input, call.integer("dim"), call["k"].toInt() - 1),
        call.flag("keepdim"));
}

Handler median(bool skips_nan) {
    return [=](Call &call) {
        const view *input = call.tensor("self");
        if (call["dim?"].isInt()) {
            give_picked(call, input,
                        engine->op_median_position(call, input, call.integer("dim"), skips_nan),
                        call.flag("keepdim"));
            return;
        }
        call.give(engine->op_median(call, input, skips_nan));
    };
}

void mode(Call &call) {
    const view *input = call.tensor("self");
    give_picked(call, input, engine->op_mode_position(call, input, call.integer("dim")),
                call.flag("keepdim"));
}

void give_places(Call &call, const view *sorted, bool after) {
    const c10::IValue &sought = call["self"];
    at::native::ResultTypeState types{};
    types = at::native::update_result_type_state(
        call[call["boundaries?"].isNone() ? 0 : 1].toTensor(), types);
    types = sought.isTensor() ? at::native::update_result_type_state(sought.toTensor(), types)
                              : at::native::update_result_type_state(sought.toScalar(), types);
    ag_dtype dtype = Call::dtype(at::native::result_type(types));
    const view *values = call.operand(sought);
    layout no_dimensions{};
    values = values->storage ? engine->op_cast(call, values, dtype)
                             : engine->op_full(call, open_stream(), dtype, &no_dimensions, values);
    const view *places =
        engine->op_search_sorted(call, engine->op_cast(call, sorted, dtype), values, after);
    call.give(engine->op_contiguous(
        call, engine->op_cast(call, places, call.flag("out_int32") ? AG_INT32 : AG_INT64)));
}

void searchsorted(Call &call) {
    const view *sorted = call.tensor("sorted_sequence"), *sorter = call.tensor("sorter");
    std::string side =
        call["side"].toOptional<std::string>().value_or(call.flag("right") ? "right" : "left");
    Call::require(side == "right" || (side == "left" && !call.flag("right")));
    Call::require(!sorter || (sorter->dtype == AG_INT64 && sizes_of(sorter) == sizes_of(sorted)));
    give_places(call, sorter ? engine->op_gather(call, sorted, -1, sorter) : sorted,
                side == "right");
}

void bucketize(Call &call) {
    const view *boundaries = call.tensor("boundaries");
    Call::require(boundaries->layout.rank == 1);
    give_places(call, boundaries, call.flag("right"));
}

Handler unique(bool sorts) {
    return [=](Call &call) {
        const view *input = call.tensor("self");
        bool is_whole = call["dim?"].isNone();
        const bool wanted[] = {call.flag("return_inverse"), call.flag("return_counts?")};
        struct unique found =
            engine->op_unique(call, is_whole ? engine->op_flatten(call, input) : input,
                              is_whole ? 0 : call.integer("dim"), sorts, wanted);
        call.give(found.values);
        call.give(is_whole && wanted[0] ? engine->op_reshape(call, found.inverse, &input->layout)
                                        : found.inverse);
        if (call.schema.returns().size() > 2)
            call.give(found.counts);
    };
}

void is_in(Call &call) {
    const view *elements = call.operand(call[0]), *candidates = call.operand(call[1]);
    Call::require(elements->dtype != AG_BOOL && candidates->dtype != AG_BOOL);
    const view *found = engine->op_isin(call, elements, candidates);
    if (call.flag("invert"))
        found = engine->op_pointwise(call, FUNCTION_logical_not, &found);
    call.give(engine->op_contiguous(call, found));
}

void bincount(Call &call) {
    const view *values = call.tensor("self"),
               *weights = view_count(values) ? call.tensor("weights") : nullptr;
    if (weights && weights->dtype != AG_FLOAT32)
        weights = engine->op_cast(call, weights, AG_FLOAT64);
    call.give(engine->op_bincount(call, values, weights, call["minlength"].toInt()));
}

void histc(Call &call) {
    const view *values = call.tensor("self");
    int64_t bins = call["bins"].toInt();
    if (holds_floats(values)) {
        call.give(engine->op_histogram(call, values, bins, call.real("min"), call.real("max")));
        return;
    }
    // PyTorch's CPU has no histc of integers, so a fallback could not give these errors.
    int64_t low = call["min"].toScalar().toLong(), high = call["max"].toScalar().toLong();
    TORCH_CHECK(bins > 0, "torch.histc: bins must be > 0");
    TORCH_CHECK(low <= high, "torch.histc: max must be larger than min");
    call.give(engine->op_integer_histogram(call, values, bins, low, high));
}

} // namespace

void install_sorting(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"sort.values_stable", sort, "stable"},
        {"topk.values", topk, "sorted"},
        {"kthvalue.values", kthvalue},
        {"median median.dim_values", median(false)},
        {"nanmedian nanmedian.dim_values", median(true)},
        {"mode mode.values", mode},
        {"searchsorted.Tensor searchsorted.Tensor_out searchsorted.Scalar searchsorted.Scalar_out", searchsorted},
        {"bucketize.Tensor bucketize.Tensor_out bucketize.Scalar", bucketize},
        {"_unique _unique2 unique_dim", unique(true), "sorted"},
        {"unique_consecutive unique_dim_consecutive", unique(false)},
        {"isin.Tensor_Tensor isin.Tensor_Tensor_out isin.Tensor_Scalar isin.Tensor_Scalar_out", is_in, "assume_unique"},
        {"isin.Scalar_Tensor_out", is_in, "assume_unique"},
        {"bincount", bincount, "weights"},
        {"histc histc.out", histc},
    });
    // clang-format on
}

} // namespace anygpu
