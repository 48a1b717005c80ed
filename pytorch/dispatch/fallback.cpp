#include "pytorch/dispatch/fallback.h"

#include "pytorch/device/recordings.h"
#include "pytorch/dispatch/mirror.h"
#include "pytorch/dispatch/widening.h"
#include "pytorch/install.h"

namespace anygpu {

namespace {

// Empty for a tensor of a kind that every operator takes.
std::string unusual_kind(const at::Tensor &tensor) {
    if (tensor.layout() != c10::kStrided)
        return c10::str("a ", tensor.layout(), " tensor of ",
                        c10::getDtypeNames(tensor.scalar_type()).first);
    if (tensor.dim() > MAX_RANK)
        return c10::str("a tensor of ", tensor.dim(), " dimensions");
    return engine_dtype(tensor.scalar_type())
               ? ""
               : c10::str("a tensor of ", c10::getDtypeNames(tensor.scalar_type()).first);
}

std::string cause_of_fallback(const c10::OperatorHandle &op, c10::ArrayRef<c10::IValue> arguments,
                              bool is_served) {
    if (!is_served)
        return "anygpu has no kernel for it";
    std::string given;
    for (size_t i = 0; i < arguments.size(); i++) {
        const c10::IValue &value = arguments[i];
        const c10::Argument &argument = op.schema().arguments()[i];
        if (value.isTensor() && value.toTensor().defined()) {
            const at::Tensor &tensor = value.toTensor();
            if (std::string kind = unusual_kind(tensor); !kind.empty())
                return "it is given " + kind;
            given += c10::str(", ", argument.name(), "=",
                              c10::getDtypeNames(tensor.scalar_type()).first, tensor.sizes());
        } else if (value.isScalar() || value.isIntList() || value.isString()) {
            given += c10::str(", ", argument.name(), "=", value);
        }
    }
    return "anygpu's kernel does not take" + given.erase(0, 1);
}

} // namespace

void note_fallback(const std::string &name, const std::string &cause) {
    ag_status status = engine->fallbacks_note(name.c_str(), {cause.c_str(), FALLBACK_OPERATOR});
    TORCH_CHECK_NOT_IMPLEMENTED(status != AG_UNAVAILABLE, "anygpu: ", ag_error_message());
    check(status);
}

std::string fallback_counts() {
    std::string lines;
    int64_t count = 0;
    for (int position = 0; const char *name = engine->fallbacks_entry(position, &count); position++)
        lines += std::string(name) + " " + std::to_string(count) + "\n";
    return lines;
}

bool holds_on_cpu(c10::function_ref<bool()> question) {
    // No mode, tracer or transform of the program's sees the question.
    c10::impl::ForceDispatchKeyGuard plain(c10::default_included_set, c10::default_excluded_set);
    try {
        return question();
    } catch (const c10::Error &) {
        return false;
    }
}

void fall_back(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    fall_back_to(c10::DispatchKey::CPU, op, stack);
}

void fall_back_to(c10::DispatchKey cpu_key, const c10::OperatorHandle &op,
                  torch::jit::Stack *stack) {
    const c10::FunctionSchema &schema = op.schema();
    TORCH_CHECK_NOT_IMPLEMENTED(
        op.hasComputedKernelForDispatchKey(cpu_key), "anygpu: ", schema.operator_name(),
        " has no kernel for this device, and none for the CPU to fall back on");
    size_t first = stack->size() - schema.arguments().size();
    OnDevice guard(torch::jit::last(*stack, schema.arguments().size()));
    std::string name = schema.name().substr(0, schema.name().find("_overrideable"));
    auto cause = [&] {
        bool is_served = cpu_key != c10::DispatchKey::CPU ||
                         op.hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1);
        return cause_of_fallback(op, torch::jit::last(*stack, schema.arguments().size()),
                                 is_served);
    };
    TORCH_CHECK(!is_capturing(), "anygpu: ", name,
                " cannot be captured. It would run on the CPU, since ", cause());
    Mirror mirror(schema);
    torch::jit::Stack on_cpu;
    for (size_t i = 0; i < schema.arguments().size(); i++)
        on_cpu.push_back(mirror.argument_for_cpu(schema.arguments()[i], (*stack)[first + i]));
    mirror.check_overlaps();
    {
        // The device's autocast has had its say; the CPU's must not add to it.
        c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
        call_widening(cpu_operator(op, on_cpu), cpu_key, on_cpu);
    }
    note_fallback(name, cause());
    mirror.write_back();
    stack->resize(first);
    for (size_t i = 0; i < schema.returns().size(); i++)
        stack->push_back(mirror.result_for_device(schema.returns()[i], on_cpu[i]));
}

void install_fallback() {
    check(engine->fallbacks_start()); // a bad setting fails now, not at the first fallback
    library_for(c10::DispatchKey::PrivateUse1, "_")
        .fallback(torch::CppFunction::makeFromBoxedFunction<&fall_back>());
}

} // namespace anygpu
