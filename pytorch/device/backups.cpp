#include "pytorch/device/backups.h"

#include "pytorch/device/memory.h"
#include "pytorch/device/recordings.h"

#include <ATen/EmptyTensor.h>

namespace anygpu {

class Backup {
  public:
    c10::DimVector sizes, strides;
    c10::ScalarType type;
    std::unique_ptr<backup, decltype(engine->backup_free)> own;
};

Backup *back_up(c10::TensorImpl *address) {
    at::Tensor tensor(
        c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(address));
    if (!is_plain_on_device(tensor) || tensor.is_conj() || tensor.numel() == 0)
        return nullptr;
    OnDevice guard(tensor.device().index());
    if (is_capturing())
        return nullptr;
    Frame frame("backup");
    const view *values = view_of(frame, tensor, AG_UINT8);
    size_t bytes =
        at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize());
    backup *own = nullptr;
    check(engine->backup_create(values->storage, values->layout.offset * tensor.element_size(),
                                static_cast<int64_t>(bytes), &own));
    return new Backup{c10::DimVector(tensor.sizes()),
                      c10::DimVector(tensor.strides()),
                      tensor.scalar_type(),
                      {own, engine->backup_free}};
}

at::Tensor restore(const Backup *kept) {
    int64_t start = 0;
    std::unique_ptr<storage, decltype(engine->storage_release)> holder(
        engine->backup_locate(kept->own.get(), &start), engine->storage_release);
    at::Tensor tensor = tensor_over(holder.get(), kept->type);
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(kept->sizes, kept->strides,
                                                        start / tensor.element_size());
    return tensor;
}

void free_backup(Backup *kept) { delete kept; }

} // namespace anygpu
