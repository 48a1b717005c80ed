#include "pytorch/device/faults.h"

#include "pytorch/device/memory.h"
#include "pytorch/dispatch/kernel.h"

#include <ATen/ops/ones_like_native.h>

#include <unordered_set>

namespace anygpu {
namespace {

// nullptr unless the tensor is a plain one of ours, with some memory.
storage *storage_of(const c10::TensorImpl &tensor) {
    bool is_plain = tensor.key_set().has(c10::DispatchKey::PrivateUse1) &&
                    !tensor.key_set().has_any(c10::python_ks) && tensor.unsafe_storage();
    return is_plain ? storage_at(tensor.unsafe_storage()
                                     .unsafeGetStorageImpl()
                                     ->_mutable_data_ptr_no_checks()
                                     .get())
                    : nullptr;
}

storage *storage_of(const at::TensorBase &tensor) {
    return storage_of(*tensor.unsafeGetTensorImpl());
}

// Autograd starts each backward pass from one of these. A loss's gradient may not read the loss, so
// this is what makes it rest on the check of the labels.
at::Tensor ones_like(const at::Tensor &self, std::optional<c10::ScalarType> type,
                     std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                     std::optional<bool> pinned, std::optional<c10::MemoryFormat> format) {
    at::Tensor ones = at::native::ones_like(self, type, layout, device, pinned, format);
    if (ones.device() == self.device() && storage_of(ones) && storage_of(self))
        check(engine->storage_inherit_taint(storage_of(ones), storage_of(self)));
    return ones;
}

// The engine keeps a complaint for ever. A program that formats new ones must not fill memory.
const char *lasting(const std::string &complaint) {
    constexpr size_t MOST_COMPLAINTS = 4096;
    static std::mutex lock;
    static auto &known = *new std::unordered_set<std::string>;
    std::lock_guard guard(lock);
    return known.size() < MOST_COMPLAINTS || known.contains(complaint)
               ? known.insert(complaint).first->c_str()
               : "an assertion failed";
}

void assert_on_device(Call &call) {
    const view *condition = call.tensor("self");
    Call::require(view_count(condition) == 1);
    engine->op_assert(call, condition,
                      call["assert_msg?"].isNone()
                          ? "Expected Tensor with single nonzero value, but got zero"
                          : lasting(call["assert_msg"].toStringRef()));
}

} // namespace

bool is_tainted(const c10::TensorImpl &tensor) {
    storage *own = storage_of(tensor);
    return own && engine->storage_is_tainted(own);
}

void begin_update(c10::ArrayRef<c10::TensorImpl *> parameters) {
    engine->update_begin();
    for (const c10::TensorImpl *parameter : parameters)
        if (storage *gradient = storage_of(parameter->grad()))
            check(engine->update_add_gradient(gradient));
}

void guard_if_weights(const at::TensorBase &tensor, const view *values) {
    if (!tensor.requires_grad())
        return;
    const at::TensorBase &whole = tensor.is_view() ? tensor._base() : tensor;
    if (whole.is_leaf() && whole.requires_grad())
        engine->storage_guard(values->storage);
}

bool has_had_fault() {
    bool had = false;
    for (int index = 0; index < MAX_CHOSEN_DEVICES && !had; index++) {
        ag_device *device = device_if_open(index);
        if (device && !engine->stream_is_orphaned(engine->device_stream(device)))
            check(engine->stream_has_had_fault(engine->device_stream(device), &had));
    }
    return had;
}

void install_faults(torch::Library &library) {
    library.impl("ones_like", TORCH_FN(ones_like));
    install_rows(library, {{"_assert_async _assert_async.msg", assert_on_device}});
}

} // namespace anygpu
