// Operators that are answered with other ATen operators, above autograd as well as below it.
#include "pytorch/install.h"

namespace anygpu {
namespace {

using OptionalTensor = std::optional<at::Tensor>;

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

std::vector<at::Tensor> split_gates(const at::Tensor &gates, const OptionalTensor &bias,
                                    int64_t count) {
    return (bias && bias->defined() ? gates.add(*bias) : gates).chunk(count, 1);
}

// Recurrent layers call these two on any accelerator, and the CPU has neither to fall back on. The
// last result is a workspace for a fused backward pass, which these do not need.
std::tuple<at::Tensor, at::Tensor, at::Tensor>
lstm_cell(const at::Tensor &input_gates, const at::Tensor &hidden_gates, const at::Tensor &cell,
          const OptionalTensor &input_bias, const OptionalTensor &hidden_bias) {
    at::Tensor sum = input_gates.add(hidden_gates);
    std::vector<at::Tensor> gates = split_gates(
        hidden_bias && hidden_bias->defined() ? sum.add(*hidden_bias) : sum, input_bias, 4);
    at::Tensor next = gates[1].sigmoid().mul(cell).add(gates[0].sigmoid().mul(gates[2].tanh()));
    return {gates[3].sigmoid().mul(next.tanh()), next, cell.new_empty({0})};
}

std::tuple<at::Tensor, at::Tensor>
gru_cell(const at::Tensor &input_gates, const at::Tensor &hidden_gates, const at::Tensor &hidden,
         const OptionalTensor &input_bias, const OptionalTensor &hidden_bias) {
    std::vector<at::Tensor> from_input = split_gates(input_gates, input_bias, 3);
    std::vector<at::Tensor> from_hidden = split_gates(hidden_gates, hidden_bias, 3);
    at::Tensor reset = from_input[0].add(from_hidden[0]).sigmoid();
    at::Tensor update = from_input[1].add(from_hidden[1]).sigmoid();
    at::Tensor candidate = from_input[2].add(from_hidden[2].mul(reset)).tanh();
    return {hidden.sub(candidate).mul(update).add(candidate), hidden.new_empty({0})};
}

} // namespace

void install_composites(torch::Library &library) {
    library.impl("_has_compatible_shallow_copy_type", TORCH_FN(has_compatible_shallow_copy_type));
    library.impl("_thnn_fused_lstm_cell", TORCH_FN(lstm_cell));
    library.impl("_thnn_fused_gru_cell", TORCH_FN(gru_cell));
    install_linear(library);
    install_cross_entropy(library);
    install_cuda_composites(library);
}

} // namespace anygpu
