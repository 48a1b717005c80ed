#include "pytorch/check/check.h"

#include "pytorch/check/tolerances.h"
#include "pytorch/check/unspecified.h"
#include "pytorch/device/transfer.h"
#include "pytorch/dispatch/mirror.h"
#include "pytorch/install.h"
#include "pytorch/warnings.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include <iomanip>
#include <map>

namespace anygpu::checking {
namespace {

LineFinder find_line = nullptr;

struct Tally {
    std::mutex mutex;
    std::map<std::string, int64_t> counts;
};
Tally &tally = *new Tally;

// Returns whether this is the operator's first such outcome.
bool record(const char *outcome, const c10::FunctionSchema &schema) {
    std::lock_guard guard(tally.mutex);
    return ++tally.counts[c10::str(outcome, " ", schema.name())] == 1;
}

// The check's own operators are not the program's: nothing records, casts or hears them.
struct Aside {
    at::AutoDispatchBelowADInplaceOrView no_autograd;
    c10::impl::ExcludeDispatchKeyGuard no_autocast{c10::autocast_dispatch_keyset};
    Unheard unheard;
};

at::Tensor on_host(const at::Tensor &tensor) {
    return tensor.is_cpu() ? tensor : copy_to_cpu(tensor);
}

// ---- The report

std::string text_of(const at::Tensor &tensor) {
    if (!tensor.defined())
        return "None";
    return c10::str(c10::getDtypeNames(tensor.scalar_type()).first, tensor.sizes(),
                    tensor.is_contiguous() ? "" : c10::str(" by strides ", tensor.strides()));
}

std::string text_of(const c10::IValue &value) {
    constexpr size_t most_items = 4;
    auto item_text = [](const c10::IValue &item) {
        return item.isTensor() ? text_of(item.toTensor()) : c10::str(item);
    };
    if (!value.isList())
        return item_text(value);
    c10::ArrayRef<c10::IValue> items = value.toListRef();
    size_t shown = value.isIntList() ? items.size() : std::min(items.size(), most_items);
    std::string text = "[";
    for (size_t i = 0; i < shown; i++)
        text += (i ? ", " : "") + item_text(items[i]);
    return text + (shown < items.size() ? ", ...]" : "]");
}

std::string element_text(const at::Tensor &tensor, int64_t position) {
    c10::Scalar value = tensor.reshape(-1).select(0, position).item();
    std::ostringstream text;
    text << std::setprecision(c10::toRealValueType(tensor.scalar_type()) == c10::kDouble ? 17 : 9);
    if (value.isComplex())
        text << value.toComplexDouble();
    else if (value.isFloatingPoint())
        text << value.toDouble();
    else
        text << value.toLong();
    return text.str();
}

std::string text_of(const Output &actual, const Disagreement &found) {
    c10::DimVector index(actual.tensor.dim());
    for (int64_t d = actual.tensor.dim() - 1, rest = found.position; d >= 0; d--) {
        index[d] = rest % actual.tensor.size(d);
        rest /= actual.tensor.size(d);
    }
    return c10::str(actual.name, ", ", text_of(actual.tensor), ", differs in ", found.count, " of ",
                    actual.tensor.numel(), " elements; the worst is at ", c10::IntArrayRef(index),
                    ": ", element_text(actual.tensor, found.position), " here, ",
                    element_text(found.expected, found.position), " on the CPU");
}

void report(const c10::FunctionSchema &schema, const torch::jit::Stack &arguments,
            const std::string &difference) {
    record("disagreed", schema);
    std::string given;
    for (size_t i = 0; i < arguments.size(); i++)
        if (!arguments[i].isNone())
            given += c10::str(given.empty() ? "" : ", ", schema.arguments()[i].name(), "=",
                              text_of(arguments[i]));
    char line[1024] = "";
    find_line(line, sizeof line);
    TORCH_CHECK(false, "anygpu: ", schema.operator_name(), " disagrees with PyTorch's CPU\n  at ",
                line, "\n  given ", given, "\n  ", difference, "\n  on ",
                ag_device_description(open_device()), " by the ", ag_device_route(open_device()),
                " route");
}

// ---- The comparison

// Describes an output whose shape or dtype differs from the CPU's, if there is one.
std::optional<std::string> difference_in_form(const Reference &reference, const Outputs &actual,
                                              const Outputs &expected, bool compares_dtypes) {
    for (size_t i = 0; i < actual.size(); i++) {
        const at::Tensor &ours = actual[i].tensor, &theirs = expected[i].tensor;
        if (!ours.defined() || !theirs.defined())
            continue;
        bool fits = !compares_dtypes || ours.scalar_type() == theirs.scalar_type() ||
                    is_wider_by_design(reference, ours, theirs);
        if (!fits || ours.sizes() != theirs.sizes())
            return c10::str(actual[i].name, " is ", text_of(ours), " here, ", text_of(theirs),
                            " on the CPU");
    }
    return std::nullopt;
}

std::optional<std::string> difference_in_values(const Reference &reference, Outputs &actual,
                                                Outputs &expected) {
    excuse_unspecified(reference, actual, expected);
    std::optional<Disagreement> found = first_disagreement(reference, actual, expected);
    return found ? std::optional(text_of(actual[found->output], *found)) : std::nullopt;
}

} // namespace
} // namespace anygpu::checking

namespace anygpu {

void start_checking(LineFinder finder) {
    checking::find_line = finder;
    is_checking = true;
}

std::string check_counts() {
    std::lock_guard guard(checking::tally.mutex);
    std::string lines;
    for (const auto &[outcome_and_name, count] : checking::tally.counts)
        lines += c10::str(outcome_and_name, " ", count, "\n");
    return lines;
}

CheckedCall::CheckedCall(const c10::FunctionSchema &called, c10::ArrayRef<c10::IValue> arguments)
    : schema(called), on_device(arguments.vec()) {
    checking::Aside aside;
    for (const c10::IValue &argument : arguments)
        on_cpu.push_back(with_each_tensor(argument, checking::on_host));
}

void CheckedCall::finish(c10::ArrayRef<c10::IValue> results) const {
    using namespace checking;
    Aside aside;
    Outputs actual = outputs_of(schema, on_device, results);
    for (Output &output : actual)
        output.tensor = output.tensor.defined() ? on_host(output.tensor) : at::Tensor();

    // The CPU lacks some operators for narrow floats, and refuses some mixtures of dtypes.
    Reference reference(schema, on_cpu);
    std::optional<Outputs> expected = reference.as_given();
    bool has_same_dtypes = expected.has_value();
    if (!expected)
        expected = reference.in_float64();
    if (!expected || expected->size() != actual.size()) {
        if (record("uncompared", schema))
            std::fprintf(stderr,
                         "anygpu: %s is not checked, since PyTorch's CPU cannot repeat it\n",
                         schema.name().c_str());
        return;
    }

    forget_workspaces(reference, *expected);
    std::optional<std::string> difference =
        difference_in_form(reference, actual, *expected, has_same_dtypes);
    if (!difference && !reference.is_random())
        difference = difference_in_values(reference, actual, *expected);
    if (difference)
        report(schema, on_device, *difference);
    record(reference.is_random() ? "random" : "agreed", schema);
}

void check_call(const char *overload, c10::ArrayRef<c10::IValue> arguments,
                c10::ArrayRef<c10::IValue> results) {
    CheckedCall(find_operator(overload)->schema(), arguments).finish(results);
}

} // namespace anygpu
