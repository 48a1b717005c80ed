#include "pytorch/dispatch/overlap.h"

#include <ATen/ops/zeros.h>

#include <numeric>

namespace anygpu {
namespace {

struct Addresses {
    explicit Addresses(const at::Tensor &tensor)
        : start(reinterpret_cast<intptr_t>(tensor.const_data_ptr())),
          end(start + tensor.element_size()) {
        for (int64_t d = 0; d < tensor.dim(); d++)
            end += (tensor.size(d) - 1) * tensor.stride(d) * tensor.element_size();
    }

    int64_t start, end;
};

// The tensor's part of `marks`, each of which stands for `unit` bytes.
at::Tensor marks_under(const at::Tensor &tensor, const at::Tensor &marks, int64_t unit,
                       int64_t offset) {
    int64_t units = tensor.element_size() / unit;
    c10::DimVector sizes(tensor.sizes()), strides(tensor.strides());
    for (int64_t &stride : strides)
        stride *= units;
    sizes.push_back(units);
    strides.push_back(1);
    return marks.as_strided(sizes, strides, offset / unit);
}

} // namespace

bool share_memory(const at::Tensor &first, const at::Tensor &second) {
    if (first.numel() == 0 || second.numel() == 0)
        return false;
    Addresses a(first), b(second);
    if (a.end <= b.start || b.end <= a.start)
        return false;
    if (first.is_non_overlapping_and_dense() && second.is_non_overlapping_and_dense())
        return true;
    int64_t start = std::min(a.start, b.start), end = std::max(a.end, b.end);
    int64_t unit =
        std::gcd(std::gcd(first.element_size(), second.element_size()), a.start - b.start);
    at::Tensor marks = at::zeros({(end - start) / unit}, at::kBool);
    marks_under(first, marks, unit, a.start - start).fill_(true);
    return marks_under(second, marks, unit, b.start - start).any().item<bool>();
}

} // namespace anygpu
