#include "pytorch/device/transfer.h"

#include "pytorch/device/memory.h"
#include "pytorch/device/recordings.h"
#include "pytorch/dispatch/encodings.h"
#include "pytorch/dispatch/fallback.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <numeric>

namespace anygpu {
namespace {

bool is_plain(const at::Tensor &tensor) { return !tensor.is_conj() && !tensor.is_neg(); }

// Views both tensors with as few dimensions as their strides allow.
void merge_dimensions(at::Tensor &target, at::Tensor &source) {
    c10::DimVector sizes, target_strides, source_strides;
    c10::DimVector order(target.dim());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int64_t d, int64_t e) { return target.stride(d) > target.stride(e); });
    for (int64_t d : order) {
        int64_t size = target.size(d);
        if (size == 1)
            continue;
        if (!sizes.empty() && target_strides.back() == target.stride(d) * size &&
            source_strides.back() == source.stride(d) * size) {
            size *= sizes.pop_back_val();
            target_strides.pop_back();
            source_strides.pop_back();
        }
        sizes.push_back(size);
        target_strides.push_back(target.stride(d));
        source_strides.push_back(source.stride(d));
    }
    target = target.as_strided(sizes, target_strides);
    source = source.as_strided(sizes, source_strides);
}

// A dtype that the engine lacks is moved as integers of its size.
const view *elements_of(frame *frame, const at::Tensor &tensor) {
    if (std::optional<ag_dtype> dtype = engine_dtype(tensor.scalar_type()))
        return view_of(frame, tensor, *dtype);
    int64_t bytes = tensor.element_size();
    view *bits = view_of(frame, tensor,
                         bytes == 1   ? AG_UINT8
                         : bytes == 2 ? AG_INT16
                         : bytes == 4 ? AG_INT32
                                      : AG_INT64);
    if (bytes == 16) {
        layout &pairs = bits->layout;
        pairs.offset *= 2;
        for (int d = 0; d < pairs.rank; d++)
            pairs.strides[d] *= 2;
        pairs.sizes[pairs.rank] = 2;
        pairs.strides[pairs.rank++] = 1;
    }
    return bits;
}

// The device's memory under a lazily conjugated or negated tensor holds the other sign.
at::Tensor host_twin(const at::Tensor &on_device) {
    at::Tensor twin = at::empty(on_device.sizes(), on_device.options().device(c10::kCPU));
    twin._set_conj(on_device.is_conj());
    twin._set_neg(on_device.is_neg());
    return twin;
}

bool is_twin(const at::Tensor &host, const at::Tensor &on_device) {
    return host.scalar_type() == on_device.scalar_type() && host.sizes() == on_device.sizes() &&
           host.is_contiguous() && is_plain(host) && is_plain(on_device);
}

void upload(const at::Tensor &target, const at::Tensor &source) {
    at::Tensor host = is_twin(source, target) ? source : host_twin(target).copy_(source);
    Frame frame("copy_");
    const view *destination = elements_of(frame, target);
    const view *staged =
        target.is_contiguous()
            ? destination
            : engine->op_empty(frame, open_stream(), destination->dtype, &destination->layout);
    engine->op_upload_into(frame, staged, host.const_data_ptr());
    if (frame.status() == AG_OK && is_capturing() && is_pinned(host.const_data_ptr()))
        upload_at_replays(host);
    if (staged != destination)
        engine->op_copy_into(frame, destination, staged);
    check(frame.status());
}

void download(const at::Tensor &target, const at::Tensor &source) {
    at::Tensor host = is_twin(target, source) ? target : host_twin(source);
    Frame frame("copy_");
    engine->op_to_host(frame, host.mutable_data_ptr(), elements_of(frame, source));
    check(frame.status());
    if (!host.is_same(target))
        target.copy_(host);
}

bool try_copy_on_device(const at::Tensor &target, const at::Tensor &source) {
    Frame frame("copy_");
    if (target.scalar_type() == source.scalar_type() && target.is_conj() == source.is_conj() &&
        target.is_neg() == source.is_neg())
        engine->op_copy_into(frame, elements_of(frame, target), elements_of(frame, source));
    else if (is_decodable(target.scalar_type()) && is_decodable(source.scalar_type()))
        encode(frame, target, decoded(frame, source));
    else
        return false;
    remember_float8_cast(frame, target, source);
    if (frame.status() == AG_UNAVAILABLE)
        return false;
    check(frame.status());
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): each level has one dimension fewer
void copy_same_shape(const at::Tensor &target, const at::Tensor &source) {
    if (target.dim() >= MAX_RANK) { // more than the engine takes, so it goes a slice at a time
        for (int64_t position = 0; position < target.size(0); position++)
            copy_same_shape(target.select(0, position), source.select(0, position));
    } else if (target.is_cpu()) {
        download(target, source);
    } else if (source.is_cpu()) {
        upload(target, source);
    } else if (!try_copy_on_device(target, source)) {
        note_fallback("aten::copy_",
                      c10::str("it casts ", source.scalar_type(), " to ", target.scalar_type()));
        at::Tensor host = host_twin(source);
        download(host, source);
        upload(target, host);
    }
}

} // namespace

void copy_tensor(const at::Tensor &target, const at::Tensor &source) {
    auto is_foreign = [](const at::Tensor &tensor) {
        return !tensor.is_cpu() && tensor.device().type() != device_type;
    };
    bool crosses = !target.is_cpu() && !source.is_cpu() && target.device() != source.device();
    if (crosses || is_foreign(target) || is_foreign(source)) {
        target.copy_(source.cpu());
        return;
    }
    OnDevice guard(target.is_cpu() ? source : target);
    stream *queue = open_stream();
    at::Tensor to = target,
               from = source.sizes() == target.sizes() ? source : source.expand(target.sizes());
    if (to.numel() == 0)
        return;
    if (source._is_zerotensor()) { // it has no memory
        to.zero_();
        return;
    }
    at::assert_no_internal_overlap(to);
    at::assert_no_partial_overlap(to, source);
    if (to.dim() >= MAX_RANK)
        merge_dimensions(to, from);
    copy_same_shape(to, from);
    flush_if_due(queue);
}

at::Tensor copy_to_cpu(const at::Tensor &source) {
    at::Tensor copy = at::empty_like(source, source.options().device(c10::kCPU));
    copy_tensor(copy, source);
    return copy;
}

at::Tensor copy_to_device(const at::Tensor &source) {
    at::Tensor copy = at::empty_like(source, source.options().device(the_device()));
    copy_tensor(copy, source);
    return copy;
}

} // namespace anygpu
