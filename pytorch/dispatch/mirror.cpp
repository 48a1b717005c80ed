#include "pytorch/dispatch/mirror.h"

#include "pytorch/device/generator.h"
#include "pytorch/device/transfer.h"
#include "pytorch/dispatch/fallback.h"
#include "pytorch/dispatch/sparse.h"
#include "pytorch/dispatch/strides.h"
#include "pytorch/install.h"

#include <ATen/MemoryOverlap.h>

namespace anygpu {

// NOLINTNEXTLINE(misc-no-recursion): lists of lists at most
c10::IValue with_each_tensor(const c10::IValue &value,
                             c10::function_ref<at::Tensor(const at::Tensor &)> change) {
    if (value.isTensor())
        return value.toTensor().defined() ? change(value.toTensor()) : value;
    if (!value.isList())
        return value;
    c10::impl::GenericList items(value.toList().elementType());
    for (const c10::IValue &item : value.toListRef())
        items.push_back(with_each_tensor(item, change));
    return items;
}

c10::OperatorHandle cpu_operator(const c10::OperatorHandle &op, torch::jit::Stack &arguments) {
    const std::string &name = op.schema().name();
    if (name == "aten::convolution_overrideable")
        return *find_operator("convolution");
    if (name != "aten::convolution_backward_overrideable")
        return op;
    constexpr int bias_sizes_position = 3;
    arguments.insert(arguments.begin() + bias_sizes_position,
                     std::vector<int64_t>{arguments[0].toTensor().size(1)});
    return *find_operator("convolution_backward");
}

c10::IValue Mirror::argument_for_cpu(const c10::Argument &argument, const c10::IValue &value) {
    if (value.isDevice())
        return c10::Device(c10::kCPU);
    if (*argument.type() == *c10::getTypePtr<std::optional<at::Generator>>())
        return cpu_generator(value);
    // As on other devices, indices may be on the CPU, and so may a scalar that is only read.
    bool any_device = value.isOptionalTensorList();
    return with_each_tensor(value, [&](const at::Tensor &tensor) {
        if (tensor.device() == the_device())
            return copy_of(tensor, argument);
        TORCH_CHECK(
            tensor.is_cpu() && (any_device || (tensor.dim() == 0 && !is_written(argument))),
            "Expected all tensors to be on the same device, but found at least two devices, ",
            the_device(), " and ", tensor.device(), "! (when checking argument ", argument.name(),
            " of ", schema.name(), ")");
        return tensor;
    });
}

at::Tensor Mirror::copy_of(const at::Tensor &tensor, const c10::Argument &argument) {
    for (Pair &pair : pairs) {
        if (pair.on_device.is_same(tensor)) {
            pair.is_written |= may_be_written(argument);
            return pair.on_cpu;
        }
    }
    at::Tensor copy = has_sparse_layout(tensor) ? tensor.cpu() : copy_to_cpu(tensor);
    // This kernel records where the extremes were only if it expects a backward pass.
    if (schema.name() == "aten::_sparse_mm_reduce_impl")
        copy.set_requires_grad(tensor.requires_grad());
    pairs.push_back(
        {tensor, copy, sparse_members(copy), may_be_written(argument), is_read_first(argument)});
    return copy;
}

void Mirror::check_overlaps() const {
    for (const Pair &written : pairs) {
        if (!written.is_written || has_sparse_layout(written.on_device))
            continue;
        at::assert_no_internal_overlap(written.on_device);
        for (const Pair &other : pairs)
            if (!other.is_read_first && !has_sparse_layout(other.on_device))
                at::assert_no_partial_overlap(written.on_device, other.on_device);
    }
}

void Mirror::write_back() const {
    for (const Pair &pair : pairs) {
        if (!pair.is_written)
            continue;
        if (has_sparse_layout(pair.on_device)) {
            write_sparse_back(pair.on_device, pair.on_cpu, pair.members);
            continue;
        }
        if (pair.on_device.sizes() != pair.on_cpu.sizes()) {
            pair.on_device.resize_(pair.on_cpu.sizes());
            pair.on_device.unsafeGetTensorImpl()->set_sizes_and_strides(pair.on_cpu.sizes(),
                                                                        strides_like(pair.on_cpu));
        }
        copy_tensor(pair.on_device, pair.on_cpu);
    }
}

c10::IValue Mirror::result_for_device(const c10::Argument &result, const c10::IValue &value) const {
    return with_each_tensor(value, [&](const at::Tensor &tensor) {
        for (const Pair &pair : pairs)
            if (is_written(result) && pair.on_cpu.is_same(tensor))
                return pair.on_device;
        TORCH_CHECK_NOT_IMPLEMENTED(
            !tensor.is_nested() && !tensor.is_mkldnn() && !result.alias_info(),
            "anygpu: ", schema.name(), " is not supported; move its input to the CPU");
        return has_sparse_layout(tensor) ? tensor.to(the_device()) : copy_to_device(tensor);
    });
}

} // namespace anygpu
