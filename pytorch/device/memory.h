// PyTorch's storages over the engine's. A data pointer is an opaque range of addresses that names
// an engine storage: offsets and overlap checks work on it, and it must never be dereferenced.
#pragma once

#include "pytorch/engine.h"

namespace anygpu {

void install_allocator();
c10::Allocator *pinned_allocator();
// pin and unpin return whether they changed anything.
bool pin(const void *data, size_t bytes);
bool unpin(const void *data);
bool is_pinned(const void *data);
c10::Device device_at(const void *address);
// The engine storage that an address names, or nullptr for an address that is not ours.
storage *storage_at(const void *address);
// Throws unless the tensor is on the current device.
void check_is_here(const at::TensorBase &tensor);

at::Tensor empty_tensor(c10::IntArrayRef sizes, c10::ScalarType type,
                        std::optional<c10::MemoryFormat> format);

// A new tensor that shares a storage, and has no elements yet.
at::Tensor tensor_over(storage *shared, c10::ScalarType type);
// A new tensor that shares the view's storage.
at::Tensor tensor_of(const view *values);

// The view of a device tensor's elements as `dtype`, whose size must be that of the tensor's.
view *view_of(frame *frame, const at::TensorBase &tensor, ag_dtype dtype);

// Resizes a storage, and keeps as much of its contents as fits.
void resize_storage(const c10::Storage &storage, size_t bytes);

// Whether a kernel above autograd may hand it straight to the engine: no layer between wants it.
bool is_plain_on_device(const at::Tensor &tensor);

} // namespace anygpu
