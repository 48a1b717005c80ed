// Operators that are answered with other ATen operators, above autograd as well as below it.
#include "pytorch/install.h"

namespace anygpu {
namespace {

// PyTorch's own answer leaves this device out. Module.to would then make new parameters, which
// unties shared weights and strands an optimizer that was made earlier.
bool has_compatible_shallow_copy_type(const at::Tensor &self, const at::Tensor &from) {
    auto is_dense = [](const at::Tensor &tensor) {
        return (tensor.is_cpu() || tensor.device().type() == device_type) &&
               tensor.layout() == c10::kStrided && !tensor.is_quantized() && !tensor.is_nested() &&
               !tensor.key_set().has(c10::DispatchKey::Python);
    };
    return (is_dense(self) && is_dense(from)) ||
           self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from.key_set());
}

} // namespace

void install_composites(torch::Library &library) {
    library.impl("_has_compatible_shallow_copy_type", TORCH_FN(has_compatible_shallow_copy_type));
    install_recurrent(library);
    install_linear(library);
    install_cross_entropy(library);
    install_cuda_composites(library);
}

} // namespace anygpu
