// The strides that PyTorch gives its results. A program can tell: they decide which views of a
// result exist, and even those of dimensions of size 1 steer the layouts of later results.
#pragma once

#include "pytorch/engine.h"

namespace anygpu {

inline c10::IntArrayRef strides_of(const view *values) {
    return {values->layout.strides, static_cast<size_t>(values->layout.rank)};
}

// Whether it has these strides, but for those that reach no other element.
inline bool is_laid_out(const layout &values, c10::IntArrayRef strides) {
    for (int d = 0; d < values.rank; d++)
        if (values.sizes[d] > 1 && values.strides[d] != strides[d])
            return false;
    return true;
}

// Contiguous, down to the strides of dimensions of size 1.
inline bool is_row_major(c10::IntArrayRef sizes, c10::IntArrayRef strides) {
    int64_t expected = 1;
    for (size_t d = sizes.size(); d-- > 0; expected *= sizes[d])
        if (strides[d] != expected)
            return false;
    return true;
}

// Of a dense tensor. Only four and five dimensions can have channels last.
c10::DimVector strides_in_format(c10::IntArrayRef sizes, bool channels_last);

// As empty_like makes them.
c10::DimVector strides_like(const at::Tensor &model);

struct PointwiseOperand {
    const at::Tensor *tensor; // nullptr for a number
    bool is_converted;        // to another dtype, which PyTorch's CPU does by a dense copy
};

// As PyTorch's TensorIterator makes them, for operands that broadcast to `sizes`.
c10::DimVector pointwise_strides(c10::IntArrayRef sizes, c10::ArrayRef<PointwiseOperand> operands);

// Of what `indices`, one or nullptr for each dimension, pick from `source`.
c10::DimVector indexed_strides(c10::IntArrayRef sizes, const view *source,
                               c10::ArrayRef<const view *> indices);

} // namespace anygpu
