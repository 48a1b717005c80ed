#include "pytorch/dispatch/kernel.h"

#include "pytorch/check/check.h"
#include "pytorch/device/recordings.h"
#include "pytorch/dispatch/bits.h"
#include "pytorch/dispatch/fallback.h"

#include <sstream>
#include <unordered_map>

namespace anygpu {
namespace {

auto &kernels = *new std::unordered_map<std::string, Kernel>;

// NOLINTNEXTLINE(misc-no-recursion): lists hold no lists
bool has_complex_operand(c10::ArrayRef<c10::IValue> arguments) {
    for (const c10::IValue &argument : arguments)
        if (argument.isTensor()       ? argument.toTensor().is_complex()
            : argument.isTensorList() ? has_complex_operand(argument.toListRef())
                                      : argument.isComplexDouble())
            return true;
    return false;
}

[[noreturn]] void report_refusal(const std::string &name, Call::Refusal refusal) {
    std::string_view reason = refusal.reason
                                  ? refusal.reason
                                  : "the shapes or dtypes of its arguments do not fit together";
    TORCH_CHECK(false, "anygpu: ", reason.starts_with(name) ? "" : name + ": ", reason);
}

class Dispatched final : public c10::OperatorKernel {
  public:
    explicit Dispatched(const Kernel &serving) : kernel(serving) {}

    void operator()(const c10::OperatorHandle &, c10::DispatchKeySet, torch::jit::Stack *stack) {
        kernel.run(stack);
    }

  private:
    const Kernel &kernel;
};

} // namespace

Kernel::Kernel(c10::OperatorHandle served, Handler serving, const char *ignored)
    : op(std::move(served)), handler(std::move(serving)),
      name(op.schema().name().substr(op.schema().name().rfind(':') + 1)) {
    const std::vector<c10::Argument> &arguments = op.schema().arguments();
    for (const c10::Argument &result : op.schema().returns()) {
        destinations.push_back(-1);
        for (size_t i = 0; result.alias_info() && i < arguments.size(); i++)
            if (arguments[i].alias_info() &&
                arguments[i].alias_info()->beforeSets() == result.alias_info()->beforeSets())
                destinations.back() = static_cast<int>(i);
    }
    std::string spaced = c10::str(" ", ignored, " ");
    for (size_t i = 0; i < arguments.size(); i++)
        if (std::count(destinations.begin(), destinations.end(), static_cast<int>(i)) == 0 &&
            spaced.find(" " + arguments[i].name() + " ") == std::string::npos)
            needed |= uint64_t{1} << i;
}

const Kernel &Kernel::named(const std::string &overload) { return kernels.at(overload); }

const Kernel &Kernel::named(const c10::FunctionSchema &schema) {
    return named(c10::toString(schema.operator_name()).substr(strlen("aten::")));
}

void Kernel::run(torch::jit::Stack *stack) const {
    OnDevice guard(torch::jit::last(*stack, op.schema().arguments().size()));
    if (Call::Refusal refusal;
        !try_on_device(*stack, &refusal) && !try_moving_bits(*this, *stack)) {
        if (!op.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU) ||
            (refusal.reason && is_capturing()))
            report_refusal(name, refusal);
        fall_back(op, stack);
    }
    flush_if_due();
}

bool Kernel::try_on_device(torch::jit::Stack &stack, Call::Refusal *refusal) const {
    open_device();
    size_t count = op.schema().arguments().size();
    std::optional<CheckedCall> checked;
    if (is_checking && !is_capturing())
        checked.emplace(op.schema(), torch::jit::last(stack, count));
    try {
        Call call(op.schema(), torch::jit::last(stack, count), destinations, needed, name.c_str());
        call.lay_out(result_layout);
        (complex_handler && has_complex_operand(call.arguments) ? complex_handler : handler)(call);
        Call::Results results = call.finish();
        torch::jit::drop(stack, count);
        for (c10::IValue &result : results)
            stack.push_back(std::move(result));
    } catch (const Call::Refusal &given) {
        if (refusal)
            *refusal = given;
        return false;
    }
    if (checked)
        checked->finish(torch::jit::last(stack, destinations.size()));
    return true;
}

void install_rows(torch::Library &library, std::initializer_list<Row> rows, Call::Layout layout) {
    for (const Row &row : rows) {
        std::istringstream overloads(row.overloads);
        for (std::string overload; overloads >> overload;) {
            std::optional<c10::OperatorHandle> op = find_operator(overload);
            TORCH_CHECK(op, "anygpu: this version of PyTorch has no operator ", overload);
            Kernel &kernel =
                kernels.try_emplace(overload, *op, row.handler, row.ignored).first->second;
            kernel.result_layout = layout;
            library.impl(overload.c_str(), torch::CppFunction::makeFromBoxedFunctor(
                                               std::make_unique<Dispatched>(kernel)));
        }
    }
}

void add_complex_rows(std::initializer_list<Row> rows) {
    std::unordered_map<std::string, const Handler *> handlers;
    for (const Row &row : rows) {
        std::istringstream names(row.overloads);
        for (std::string name; names >> name;)
            handlers[name] = handlers[name + "_"] = &row.handler;
    }
    for (auto &[overload, kernel] : kernels)
        if (auto found = handlers.find(overload.substr(0, overload.find('.')));
            found != handlers.end())
            kernel.complex_handler = *found->second;
}

} // namespace anygpu
