// Making, viewing, resizing and reading tensors. Views are PyTorch's own code, so they alias
// exactly as on any other device.
#include "pytorch/check/check.h"
#include "pytorch/device/deferred_reads.h"
#include "pytorch/device/memory.h"
#include "pytorch/device/recordings.h"
#include "pytorch/device/transfer.h"
#include "pytorch/install.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/ResizeCommon.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/_to_copy_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/clone_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>

namespace anygpu {
namespace {

c10::DeviceIndex index_for(std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                           std::optional<bool> pinned) {
    TORCH_CHECK(layout.value_or(c10::kStrided) == c10::kStrided, "anygpu: tensors must be strided");
    TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
    return device.value_or(the_device()).index();
}

// In deterministic mode, new memory holds NaN or the largest integer.
bool fills_new_memory() {
    const at::Context &settings = at::globalContext();
    return settings.deterministicAlgorithms() && settings.deterministicFillUninitializedMemory();
}

at::Tensor filled_if_asked(at::Tensor made) {
    if (fills_new_memory())
        at::native::fill_empty_deterministic_(made);
    return made;
}

at::Tensor with_strides(c10::IntArrayRef sizes, c10::IntArrayRef strides, c10::ScalarType type) {
    return at::detail::empty_strided_generic(sizes, strides, c10::GetAllocator(device_type),
                                             c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                             type);
}

at::Tensor empty(c10::IntArrayRef sizes, std::optional<c10::ScalarType> type,
                 std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                 std::optional<bool> pinned, std::optional<c10::MemoryFormat> format) {
    OnDevice guard(index_for(layout, device, pinned));
    return filled_if_asked(empty_tensor(sizes, c10::dtype_or_default(type), format));
}

at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                         std::optional<c10::ScalarType> type, std::optional<c10::Layout> layout,
                         std::optional<c10::Device> device, std::optional<bool> pinned) {
    OnDevice guard(index_for(layout, device, pinned));
    return filled_if_asked(with_strides(sizes, strides, c10::dtype_or_default(type)));
}

struct NoMemory final : c10::Allocator {
    c10::DataPtr allocate(size_t) override { return {nullptr, the_device()}; }
    void copy_data(void *, const void *, size_t) const override {}
};

// Autograd's zeros, which have no memory. PyTorch's own would be dispatched as the CPU's.
at::Tensor zero_tensor(c10::IntArrayRef sizes, std::optional<c10::ScalarType> type,
                       std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                       std::optional<bool> pinned) {
    static auto *const allocator = new NoMemory;
    OnDevice guard(index_for(layout, device, pinned));
    return at::detail::empty_generic(
        sizes, allocator,
        c10::DispatchKeySet({c10::DispatchKey::PrivateUse1, c10::DispatchKey::ZeroTensor}),
        c10::dtype_or_default(type), std::nullopt);
}

void grow_storage_to_fit(const at::Tensor &tensor) {
    size_t bytes = at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                                    tensor.element_size(), tensor.storage_offset());
    if (tensor.numel() > 0 && bytes > tensor.storage().nbytes())
        resize_storage(tensor.storage(), bytes);
}

const at::Tensor &resize(const at::Tensor &self, c10::IntArrayRef sizes,
                         std::optional<c10::MemoryFormat> format) {
    at::detail::check_size_nonnegative(sizes);
    TORCH_CHECK(format != c10::MemoryFormat::Preserve, "Unsupported memory format Preserve");
    if (self.sizes() != sizes) {
        size_t bytes = at::detail::computeStorageNbytesContiguous(sizes, self.element_size(),
                                                                  self.storage_offset());
        size_t former_bytes = self.storage().nbytes();
        if (c10::multiply_integers(sizes) > 0 && bytes > former_bytes)
            resize_storage(self.storage(), bytes);
        self.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
        if (fills_new_memory())
            at::native::fill_resize_deterministic_(self, static_cast<int64_t>(former_bytes));
    }
    if (format)
        self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
    return self;
}

at::Tensor &set_to_storage(at::Tensor &self, c10::Storage storage, int64_t offset,
                           c10::IntArrayRef sizes, c10::IntArrayRef strides) {
    at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides);
    c10::TensorImpl *tensor = self.unsafeGetTensorImpl();
    tensor->set_storage_offset(offset);
    if (strides.data())
        tensor->set_sizes_and_strides(sizes, strides);
    else
        tensor->set_sizes_contiguous(sizes);
    grow_storage_to_fit(self);
    return self;
}

at::Tensor &set_to_nothing(at::Tensor &self) {
    OnDevice guard(self);
    return set_to_storage(self, empty_tensor({0}, self.scalar_type(), {}).storage(), 0, {0}, {1});
}

// Not _copy_from, which PyTorch calls only after resolving a conjugate, by a copy.
at::Tensor &copy(at::Tensor &self, const at::Tensor &source, bool non_blocking) {
    OnDevice guard(self);
    if (non_blocking && try_deferring_read(self, source))
        return self;
    // A download cannot be checked, since it is how the check reads the device.
    std::optional<CheckedCall> checked;
    if (is_checking && !self.is_cpu())
        checked.emplace(find_operator("copy_")->schema(), torch::jit::Stack{self, source, false});
    copy_tensor(self, source);
    if (checked)
        checked->finish({self});
    return self;
}

// PyTorch's own conversion and clone dispatch twice more, to make a tensor and to copy into it.
// Autocast converts before and after most operators, so the plain case is served here.
std::optional<at::Tensor> try_dense_copy(const at::Tensor &self, c10::ScalarType type,
                                         std::optional<c10::MemoryFormat> format) {
    std::optional<ag_dtype> from = engine_dtype(self.scalar_type()), to = engine_dtype(type);
    bool contiguous = format == c10::MemoryFormat::Contiguous;
    bool preserved = format.value_or(c10::MemoryFormat::Preserve) == c10::MemoryFormat::Preserve &&
                     self.is_non_overlapping_and_dense();
    if (!from || !to || !(contiguous || preserved) || self.dim() >= MAX_RANK || self.is_neg() ||
        self._is_zerotensor())
        return std::nullopt;
    OnDevice guard(self);
    stream *queue = open_stream();
    at::Tensor copy = contiguous ? empty_tensor(self.sizes(), type, format)
                                 : with_strides(self.sizes(), self.strides(), type);
    Frame frame("copy_");
    engine->op_copy_into(frame, view_of(frame, copy, *to), view_of(frame, self, *from));
    if (frame.status() == AG_UNAVAILABLE)
        return std::nullopt;
    check(frame.status());
    flush_if_due(queue);
    if (is_checking)
        check_call("_to_copy", {self, type, {}, {}, {}, false, format}, {copy});
    return copy;
}

at::Tensor to_copy(const at::Tensor &self, std::optional<c10::ScalarType> type,
                   std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                   std::optional<bool> pinned, bool non_blocking,
                   std::optional<c10::MemoryFormat> format) {
    bool stays = self.device().type() == device_type &&
                 layout.value_or(c10::kStrided) == c10::kStrided &&
                 device.value_or(self.device()) == self.device() && !pinned.value_or(false);
    std::optional<at::Tensor> copy =
        stays ? try_dense_copy(self, type.value_or(self.scalar_type()), format) : std::nullopt;
    return copy ? *std::move(copy)
                : at::native::_to_copy(self, type, layout, device, pinned, non_blocking, format);
}

at::Tensor clone(const at::Tensor &self, std::optional<c10::MemoryFormat> format) {
    std::optional<at::Tensor> copy = try_dense_copy(self, self.scalar_type(), format);
    return copy ? *std::move(copy) : at::native::clone(self, format);
}

at::Scalar item(const at::Tensor &self) {
    TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
    OnDevice guard(self);
    TORCH_CHECK(!is_capturing(),
                "anygpu: item: it reads a tensor, which has no values during a capture");
    return copy_to_cpu(self.numel() == 1 ? self : self.as_strided({}, {})).item();
}

// Copy-on-write would go unnoticed, since nothing asks for a pointer to write through.
at::Tensor lazy_clone(const at::Tensor &self) { return self.clone(); }

// Every stream is the same queue.
void record_stream(at::Tensor &, c10::Stream) {}

} // namespace

void install_factories(torch::Library &library) {
    library.impl("empty.memory_format", TORCH_FN(empty));
    library.impl("empty_strided", TORCH_FN(empty_strided));
}

void install_tensors(torch::Library &library) {
    library.impl("_efficientzerotensor", TORCH_FN(zero_tensor));
    library.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
    library.impl("view", TORCH_FN(at::native::view));
    library.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
    library.impl("unfold", TORCH_FN(at::native::unfold));
    library.impl("view_as_real", TORCH_FN(at::native::view_as_real));
    library.impl("view_as_complex", TORCH_FN(at::native::view_as_complex));
    library.impl("is_set_to", TORCH_FN(at::native::is_set_to));
    library.impl("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));
    library.impl("set_.source_Storage", TORCH_FN(at::native::set_));
    library.impl("set_.source_Storage_storage_offset", TORCH_FN(set_to_storage));
    library.impl("set_", TORCH_FN(set_to_nothing));
    library.impl("resize_", TORCH_FN(resize));
    library.impl("copy_", TORCH_FN(copy));
    library.impl("_to_copy", TORCH_FN(to_copy));
    library.impl("clone", TORCH_FN(clone));
    library.impl("_local_scalar_dense", TORCH_FN(item));
    library.impl("_lazy_clone", TORCH_FN(lazy_clone));
    library.impl("record_stream", TORCH_FN(record_stream));
}

} // namespace anygpu
