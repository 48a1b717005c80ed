#include "pytorch/dispatch/strides.h"

#include <ATen/ExpandUtils.h>

namespace anygpu {
namespace {

layout layout_of(c10::IntArrayRef sizes, c10::IntArrayRef strides) {
    layout result;
    result.rank = static_cast<int>(sizes.size());
    std::copy(sizes.begin(), sizes.end(), result.sizes);
    std::copy(strides.begin(), strides.end(), result.strides);
    return result;
}

// Dense operands of one shape and one layout pass that on, without their dimensions being sorted.
std::optional<c10::DimVector> shared_strides(c10::IntArrayRef sizes, c10::ArrayRef<layout> operands,
                                             bool is_first_dense) {
    auto all = [&](auto holds) { return std::all_of(operands.begin(), operands.end(), holds); };
    if (!all([&](const layout &operand) {
            return sizes.equals({operand.sizes, static_cast<size_t>(operand.rank)});
        }))
        return std::nullopt;
    for (bool channels_last : {false, sizes.size() == 4})
        if (c10::DimVector strides = strides_in_format(sizes, channels_last);
            all([&](const layout &operand) { return is_laid_out(operand, strides); }))
            return strides;
    c10::IntArrayRef first(operands[0].strides, sizes.size());
    if (all([&](const layout &operand) {
            return std::equal(first.begin(), first.end(), operand.strides);
        }) &&
        is_first_dense)
        return c10::DimVector(first);
    return std::nullopt;
}

c10::DimVector dense_among(c10::IntArrayRef sizes, c10::ArrayRef<layout> operands) {
    c10::SmallVector<const layout *, 4> models;
    for (const layout &each : operands)
        models.push_back(&each);
    layout result = layout_of(sizes, {});
    engine->layout_make_dense_among(&result, models.data(), static_cast<int>(models.size()));
    return {result.strides, result.strides + result.rank};
}

} // namespace

c10::DimVector strides_in_format(c10::IntArrayRef sizes, bool channels_last) {
    channels_last &= sizes.size() == 4 || sizes.size() == 5;
    c10::DimVector strides(sizes.size());
    int64_t stride = 1;
    auto nest = [&](size_t d) {
        strides[d] = stride;
        stride *= std::max<int64_t>(sizes[d], 1);
    };
    if (channels_last)
        nest(1);
    for (size_t d = sizes.size(); d-- > 0;)
        if (!channels_last || d != 1)
            nest(d);
    return strides;
}

c10::DimVector strides_like(const at::Tensor &model) {
    if (model.is_non_overlapping_and_dense())
        return c10::DimVector(model.strides());
    return c10::DimVector(at::infer_dense_strides(model.sizes(), model.strides()));
}

c10::DimVector pointwise_strides(c10::IntArrayRef sizes, c10::ArrayRef<PointwiseOperand> operands) {
    c10::SmallVector<layout, 4> layouts;
    for (auto [tensor, is_converted] : operands)
        layouts.push_back(!tensor        ? layout_of({}, {})
                          : is_converted ? layout_of(tensor->sizes(), strides_like(*tensor))
                                         : layout_of(tensor->sizes(), tensor->strides()));
    auto [first, is_copied] = operands[0];
    bool is_first_dense = is_copied || (first && first->is_non_overlapping_and_dense());
    if (std::optional<c10::DimVector> shared = shared_strides(sizes, layouts, is_first_dense))
        return *shared;
    return dense_among(sizes, layouts);
}

// PyTorch spreads the source and each index over the result, and treats them as pointwise operands.
c10::DimVector indexed_strides(c10::IntArrayRef sizes, const view *source,
                               c10::ArrayRef<const view *> indices) {
    c10::DimVector indexed, kept_strides;
    for (int d = 0; d < source->layout.rank; d++)
        indices[d] ? indexed.push_back(d) : kept_strides.push_back(source->layout.strides[d]);
    bool are_adjacent = indexed.back() - indexed.front() < static_cast<int64_t>(indexed.size());
    int64_t first = are_adjacent ? indexed.front() : 0;
    auto index_rank = static_cast<int64_t>(sizes.size() - kept_strides.size());
    kept_strides.insert(kept_strides.begin() + first, index_rank, 0);

    c10::SmallVector<layout, 4> operands{layout_of(sizes, kept_strides)};
    for (int64_t d : indexed) {
        const layout &index = indices[d]->layout;
        c10::DimVector strides(sizes.size(), 0);
        for (int64_t own = 0, place = first + index_rank - index.rank; own < index.rank; own++)
            strides[place + own] = index.sizes[own] == sizes[place + own] ? index.strides[own] : 0;
        operands.push_back(layout_of(sizes, strides));
    }
    return dense_among(sizes, operands);
}

} // namespace anygpu
