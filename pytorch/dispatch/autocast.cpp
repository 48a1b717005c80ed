// Autocast, with CUDA's own lists of which operator runs in which precision.
#include "pytorch/install.h"

#include <ATen/autocast_mode.h>

namespace anygpu {
namespace {

enum class Precision { LOWER, FLOAT32, FLOAT32_RESULT, WIDEST, FLOAT32_INSIDE };

class Autocast final : public c10::OperatorKernel {
  public:
    explicit Autocast(Precision chosen) : precision(chosen) {}

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet, torch::jit::Stack *stack) {
        c10::impl::ExcludeDispatchKeyGuard below(c10::DispatchKey::AutocastPrivateUse1);
        const std::vector<c10::Argument> &schema = op.schema().arguments();
        c10::IValue *arguments = &*(stack->end() - static_cast<ptrdiff_t>(schema.size()));
        c10::ScalarType original = precision == Precision::FLOAT32_INSIDE
                                       ? arguments[0].toTensor().scalar_type()
                                       : c10::ScalarType::Undefined;
        c10::ScalarType type =
            precision == Precision::FLOAT32 || precision == Precision::FLOAT32_INSIDE
                ? c10::kFloat
                : at::autocast::get_autocast_dtype(device_type);
        for (size_t i = 0; i < schema.size() && precision == Precision::WIDEST; i++)
            if (arguments[i].isTensor())
                type = at::autocast::prioritize(type, arguments[i].toTensor(), device_type);

        for (size_t i = 0; i < schema.size(); i++) {
            c10::IValue &argument = arguments[i];
            if (precision == Precision::FLOAT32_RESULT) {
                if (argument.isNone() && *schema[i].real_type() == *optional_dtype &&
                    at::autocast::is_eligible(arguments[0].toTensor(), device_type))
                    argument = c10::kFloat;
            } else if (argument.isTensor()) {
                argument = at::autocast::cached_cast(type, argument.toTensor(), device_type);
            } else if (argument.isTensorList()) {
                argument = at::autocast::cached_cast(
                    type, at::TensorList(argument.toTensorVector()), device_type);
            }
        }
        op.callBoxed(stack);
        if (precision == Precision::FLOAT32_INSIDE) {
            c10::IValue &first = torch::jit::peek(*stack, 0, op.schema().returns().size());
            first = first.toTensor().to(original);
        }
    }

  private:
    Precision precision;
    c10::TypePtr optional_dtype = c10::OptionalType::create(c10::ScalarTypeType::get());
};

void refuse_binary_entropy(const c10::OperatorHandle &, torch::jit::Stack *) {
    TORCH_CHECK(false,
                "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to "
                "autocast, since 16 bits cannot hold their gradients; use "
                "binary_cross_entropy_with_logits or BCEWithLogitsLoss, or turn autocast off "
                "around them");
}

torch::CppFunction casting(Precision precision) {
    return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Autocast>(precision));
}

// torchvision gives its rules to a fixed list of devices.
void install_torchvision_autocast() {
    torch::Library &library = library_for(c10::DispatchKey::AutocastPrivateUse1, "torchvision");
    library.impl("nms", casting(Precision::FLOAT32));
    for (const char *name :
         {"deform_conv2d", "roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"})
        library.impl(name, casting(Precision::FLOAT32_INSIDE));
}

} // namespace

void install_autocast() {
    library_for(c10::DispatchKey::AutocastPrivateUse1, "_")
        .fallback(torch::CppFunction::makeFallthrough());
    torch::Library &library = library_for(c10::DispatchKey::AutocastPrivateUse1);
    Precision precision{};
    auto add = [&](const std::string &name, const std::string &overload) {
        library.impl((overload.empty() ? name : name + "." + overload).c_str(), casting(precision));
    };
#define ADD(name, ...) add(#name, #__VA_ARGS__);
    precision = Precision::LOWER;
    AT_FORALL_LOWER_PRECISION_FP(ADD)
    for (const char *name : {"cudnn_convolution", "cudnn_convolution_transpose"})
        add(name, "");
    // CUDA lowers whole recurrent layers, by a rule for cuDNN's operator.
    for (const char *layer : {"lstm", "gru", "rnn_tanh", "rnn_relu"})
        for (const char *overload : {"input", "data"})
            add(layer, overload);
    precision = Precision::FLOAT32;
    if (find_operator("linalg_matrix_sqrth"))
        add("linalg_matrix_sqrth", "");
    AT_FORALL_FP32(ADD)
    ADD(norm, Scalar) ADD(norm, ScalarOpt_dim) precision = Precision::FLOAT32_RESULT;
    AT_FORALL_FP32_SET_OPT_DTYPE(ADD)
    precision = Precision::WIDEST;
    AT_FORALL_PROMOTE(ADD)
#undef ADD
    library.impl("binary_cross_entropy",
                 torch::CppFunction::makeFromBoxedFunction<&refuse_binary_entropy>());
    install_torchvision_autocast();
}

} // namespace anygpu
