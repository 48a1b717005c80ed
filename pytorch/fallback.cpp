#include "fallback.h"

#include "generator.h"
#include "install.h"
#include "transfer.h"

#include <ATen/MemoryOverlap.h>

namespace anygpu {
namespace {

bool is_written(const c10::Argument &argument) {
    return argument.alias_info() && argument.alias_info()->isWrite();
}

// Batch norm updates its running statistics without its schema saying so.
bool may_be_written(const c10::Argument &argument) {
    return is_written(argument) || argument.name() == "running_mean" ||
           argument.name() == "running_var";
}

template <typename Change> c10::IValue with_each_tensor(const c10::IValue &value, Change change) {
    if (value.isTensor())
        return value.toTensor().defined() ? change(value.toTensor()) : value;
    if (!value.isTensorList() && !value.isOptionalTensorList())
        return value;
    c10::impl::GenericList changed(value.toList().elementType());
    for (const c10::IValue &item : value.toListRef())
        changed.push_back(item.isTensor() && item.toTensor().defined() ? change(item.toTensor())
                                                                       : item);
    return changed;
}

// The overrideable convolutions exist for devices like this one; the CPU has the ordinary ones.
c10::OperatorHandle cpu_operator(const c10::OperatorHandle &op, torch::jit::Stack &arguments) {
    const std::string &name = op.schema().name();
    if (name == "aten::convolution_overrideable")
        return *find_operator("convolution");
    if (name != "aten::convolution_backward_overrideable")
        return op;
    constexpr int bias_sizes_position = 3;
    arguments.insert(arguments.begin() + bias_sizes_position,
                     std::vector<int64_t>{arguments[0].toTensor().size(1)});
    return *find_operator("convolution_backward");
}

// The CPU's copies of one call's tensors.
class Mirror {
  public:
    explicit Mirror(const c10::FunctionSchema &called) : schema(called) {}

    c10::IValue argument_for_cpu(const c10::Argument &argument, const c10::IValue &value) {
        if (value.isDevice())
            return c10::Device(c10::kCPU);
        if (argument.name() == "generator")
            return cpu_generator(value);
        // As on other devices, indices may be on the CPU, and so may a scalar that is only read.
        bool any_device = value.isOptionalTensorList();
        return with_each_tensor(value, [&](const at::Tensor &tensor) -> c10::IValue {
            if (tensor.device().type() == device_type)
                return copy_of(tensor, argument);
            TORCH_CHECK(
                tensor.is_cpu() && (any_device || (tensor.dim() == 0 && !is_written(argument))),
                "Expected all tensors to be on the same device, but found at least two devices, ",
                the_device(), " and ", tensor.device(), "! (when checking argument ",
                argument.name(), " of ", schema.name(), ")");
            return tensor;
        });
    }

    // The copies do not overlap, so the CPU's kernel cannot make these checks.
    void check_overlaps() const {
        for (const Pair &written : pairs) {
            if (!written.is_written)
                continue;
            at::assert_no_internal_overlap(written.on_device);
            for (const Pair &other : pairs)
                if (!other.is_read_first)
                    at::assert_no_partial_overlap(written.on_device, other.on_device);
        }
    }

    void write_back() const {
        for (const Pair &pair : pairs) {
            if (!pair.is_written)
                continue;
            if (pair.on_device.sizes() != pair.on_cpu.sizes())
                pair.on_device.resize_(pair.on_cpu.sizes());
            copy_tensor(pair.on_device, pair.on_cpu);
        }
    }

    c10::IValue result_for_device(const c10::Argument &result, const c10::IValue &value) const {
        return with_each_tensor(value, [&](const at::Tensor &tensor) -> c10::IValue {
            for (const Pair &pair : pairs)
                if (is_written(result) && pair.on_cpu.is_same(tensor))
                    return pair.on_device;
            TORCH_CHECK_NOT_IMPLEMENTED(
                !tensor.is_nested() && tensor.layout() == c10::kStrided && !result.alias_info(),
                "anygpu: ", schema.name(), " is not supported; move its input to the CPU");
            return copy_to_device(tensor);
        });
    }

  private:
    struct Pair {
        at::Tensor on_device, on_cpu;
        bool is_written, is_read_first;
    };

    at::Tensor copy_of(const at::Tensor &tensor, const c10::Argument &argument) {
        for (Pair &pair : pairs) {
            if (pair.on_device.is_same(tensor)) {
                pair.is_written |= may_be_written(argument);
                return pair.on_cpu;
            }
        }
        return pairs
            .emplace_back(Pair{tensor, copy_to_cpu(tensor), may_be_written(argument),
                               anygpu::is_read_first(argument)})
            .on_cpu;
    }

    const c10::FunctionSchema &schema;
    std::vector<Pair> pairs;
};

} // namespace

void note_fallback(const std::string &name) {
    ag_status status = engine->fallbacks_note(name.c_str(), {nullptr, FALLBACK_NEW});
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

void fall_back(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    const c10::FunctionSchema &schema = op.schema();
    size_t first = stack->size() - schema.arguments().size();
    Mirror mirror(schema);
    torch::jit::Stack on_cpu;
    for (size_t i = 0; i < schema.arguments().size(); i++)
        on_cpu.push_back(mirror.argument_for_cpu(schema.arguments()[i], (*stack)[first + i]));
    mirror.check_overlaps();
    {
        // The device's autocast has had its say; the CPU's must not add to it.
        c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
        cpu_operator(op, on_cpu)
            .redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &on_cpu);
    }
    note_fallback(schema.name().substr(0, schema.name().find("_overrideable")));
    mirror.write_back();
    stack->resize(first);
    for (size_t i = 0; i < schema.returns().size(); i++)
        stack->push_back(mirror.result_for_device(schema.returns()[i], on_cpu[i]));
}

void install_fallback() {
    check(engine->fallbacks_check_setting()); // a bad setting fails now, not at the first fallback
    library_for(c10::DispatchKey::PrivateUse1, "_")
        .fallback(torch::CppFunction::makeFromBoxedFunction<&fall_back>());
    // PyTorch's kernel for it claims every device, and then refuses ours.
    library_for(c10::DispatchKey::PrivateUse1)
        .impl("mode.values", torch::CppFunction::makeFromBoxedFunction<&fall_back>());
}

} // namespace anygpu
