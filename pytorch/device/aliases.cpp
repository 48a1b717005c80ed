// Makes "cuda" and "mps" mean this device. Only the operators that take a device have to know, so
// no other call pays for it: a tensor made on either of them is simply ours.
#include "pytorch/device/device.h"
#include "pytorch/device/memory.h"
#include "pytorch/install.h"
#include "pytorch/warnings.h"

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/ops/to_native.h>

namespace anygpu {
namespace {

c10::Device resolved(c10::Device device) {
    if (!device.is_cuda() && !device.is_mps())
        return device;
    return {device_type, checked_index(device.index())};
}

void call_on_our_device(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    bool renamed = false;
    for (size_t i = stack->size() - op.schema().arguments().size(); i < stack->size(); i++) {
        c10::IValue &argument = (*stack)[i];
        if (argument.isDevice() && resolved(argument.toDevice()) != argument.toDevice()) {
            argument = resolved(argument.toDevice());
            renamed = true;
        }
    }
    TORCH_CHECK(
        renamed, "anygpu: ", op.schema().name(),
        " was given a tensor of PyTorch's own GPU device, made before anygpu took over its name");
    op.callBoxed(stack);
}

// Without these overrides of Tensor.to, moving a tensor to where it already is would copy it.
at::Tensor to_device(const at::Tensor &self, c10::Device device, c10::ScalarType type,
                     bool non_blocking, bool copy, std::optional<c10::MemoryFormat> format) {
    return at::native::to(self, resolved(device), type, non_blocking, copy, format);
}

at::Tensor to_options(const at::Tensor &self, std::optional<c10::ScalarType> type,
                      std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                      std::optional<bool> pinned, bool non_blocking, bool copy,
                      std::optional<c10::MemoryFormat> format) {
    return at::native::to(self, type, layout, resolved(device.value_or(self.device())), pinned,
                          non_blocking, copy, format);
}

bool chooses_backend_by_device(const c10::OperatorHandle &op) {
    const std::string &name = op.operator_name().name;
    return op.hasSchema() && name.rfind("aten::", 0) == 0 &&
           op.hasKernelForDispatchKey(c10::DispatchKey::BackendSelect) &&
           name != "aten::is_pinned" && name != "aten::_pin_memory";
}

// Where there is an NVIDIA card, a factory with pin_memory=True asks CUDA whatever the accelerator
// is, which would start a CUDA context.
class PinnedForCuda final : public at::HostAllocator {
  public:
    c10::DataPtr allocate(size_t bytes) override { return pinned_allocator()->allocate(bytes); }
    void copy_data(void *target, const void *source, size_t bytes) const override {
        default_copy_data(target, source, bytes);
    }
    bool record_event(void *, void *, c10::Stream) override { return true; }
    void empty_cache() override {}
    at::HostStats get_stats() override { return {}; }
    void reset_accumulated_stats() override {}
    void reset_peak_stats() override {}
};

} // namespace

void install_aliases() {
    // On a build with a CUDA or MPS of its own, PyTorch would warn that its kernels are replaced.
    Unheard unheard;
    at::setHostAllocator(c10::kCUDA, new PinnedForCuda, UINT8_MAX);
    heed_visible_devices();
    install_guard(c10::kCUDA);
    install_guard(c10::kMPS);
    c10::Dispatcher &dispatcher = c10::Dispatcher::singleton();
    std::vector<c10::OperatorName> names = dispatcher.getAllOpNames();
    std::erase_if(names, [&](const c10::OperatorName &name) {
        return !chooses_backend_by_device(*dispatcher.findOp(name));
    });
    using Key = c10::DispatchKey;
    for (Key key : {Key::CUDA, Key::SparseCUDA, Key::SparseCsrCUDA, Key::MPS, Key::SparseMPS,
                    Key::SparseCsrMPS}) {
        torch::Library &library = library_for(key);
        for (const c10::OperatorName &name : names)
            library.impl(c10::toString(name).c_str(),
                         torch::CppFunction::makeFromBoxedFunction<&call_on_our_device>());
    }
    for (Key key : {Key::PrivateUse1, Key::AutogradPrivateUse1}) {
        torch::Library &library = library_for(key);
        library.impl("to.device", TORCH_FN(to_device));
        library.impl("to.dtype_layout", TORCH_FN(to_options));
    }
}

} // namespace anygpu
