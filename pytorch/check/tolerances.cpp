#include "pytorch/check/tolerances.h"

#include "pytorch/dispatch/mirror.h"
#include "pytorch/install.h"

#include <ATen/CPUGeneratorImpl.h>

#include <limits>

namespace anygpu::checking {
namespace {

// One disturbance may happen to leave an element where it was. That so many all do is very rare.
constexpr int DISTURBANCES = 16;

enum class Arithmetic {
    none,       // elements are moved, picked or converted
    elementary, // one function of each element, which is accurate wherever it is small too
    formula,    // any other function of each element, whose terms may cancel
    sums,
};

Arithmetic arithmetic_of(const Reference &call) {
    // clang-format off
    if (call.is_any_of({"copy", "_to_copy", "fill", "zero", "masked_fill", "where", "neg", "relu",
                        "cat", "stack", "flip", "roll", "tril", "triu", "gather", "index",
                        "index_select", "masked_select", "max", "min", "amax", "amin", "sort",
                        "topk", "kthvalue", "median", "nanmedian", "mode",
                        "max_pool2d_with_indices"}))
        return Arithmetic::none;
    if (call.is_any_of({"mul", "div", "reciprocal", "sqrt", "rsqrt", "pow", "exp", "exp2", "expm1",
                        "log", "log2", "log10", "log1p", "sin", "cos", "tanh", "erf", "sigmoid"}))
        return Arithmetic::elementary;
    // clang-format on
    // PyTorch's tags are missing from some in-place and out= forms.
    for (auto op : {c10::Dispatcher::singleton().findSchema(call.schema.operator_name()),
                    find_operator(call.name)})
        if (op && op->hasTag(at::Tag::pointwise))
            return Arithmetic::formula;
    return Arithmetic::sums;
}

bool is_factorization(const Reference &call) {
    return call.is_any_of({"linalg_cholesky_ex", "linalg_lu_factor_ex", "geqrf", "linalg_qr",
                           "_linalg_eigh", "_linalg_svd", "linalg_lstsq"});
}

bool is_double(c10::ScalarType type) { return c10::toRealValueType(type) == c10::kDouble; }

// The distance from 1 to the next number of this dtype.
double spacing(c10::ScalarType type) {
    c10::ScalarType real = c10::toRealValueType(type);
    return real == c10::kHalf       ? 0x1p-10
           : real == c10::kBFloat16 ? 0x1p-7
           : real == c10::kDouble   ? std::numeric_limits<double>::epsilon()
                                    : std::numeric_limits<float>::epsilon();
}

// Narrow floats are computed in float32, and only rounded to their own dtype.
double working_spacing(c10::ScalarType type) {
    return is_double(type) ? std::numeric_limits<double>::epsilon()
                           : std::numeric_limits<float>::epsilon();
}

double relative_leeway(Arithmetic arithmetic, c10::ScalarType type) {
    if (arithmetic == Arithmetic::none)
        return 0;
    double units = arithmetic == Arithmetic::sums ? 256 : 16;
    return std::max(units * working_spacing(type), 2 * spacing(type));
}

// GPUs may flush what is subnormal in float32. Those of float16 are kept, and evenly spaced.
double absolute_leeway(const Reference &call, Arithmetic arithmetic, c10::ScalarType type,
                       const at::Tensor &expected) {
    // A weight that should be next to nothing keeps the whole rounding error of its coordinate. A
    // factorization is as exact as its largest elements are.
    if ((call.name.starts_with("grid_sampler") || is_factorization(call)) && expected.numel() > 0)
        return 256 * working_spacing(type) * expected.abs().nan_to_num_(0, 0).max().item<double>();
    // The logarithm of a sum near one keeps the whole error of that sum, however small it is
    // itself.
    if (call.is_any_of({"_log_softmax", "fused_cross_entropy", "logsumexp", "_logcumsumexp",
                        "binary_cross_entropy", "binary_cross_entropy_with_logits",
                        "soft_margin_loss"}))
        return 16 * working_spacing(type);
    if (type == c10::kHalf && arithmetic != Arithmetic::none)
        return 0x1p-24;
    return is_double(type) ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
}

// The tensor as a vector, in a dtype that every operator takes.
at::Tensor flat(const at::Tensor &tensor) {
    c10::ScalarType type = tensor.scalar_type();
    return tensor.reshape(-1).to(is_inexact(type) ? at_precision(type, c10::kDouble) : c10::kLong);
}

// Zero between equal infinities and between NaNs; infinite between either and anything else.
at::Tensor distance(const at::Tensor &ours, const at::Tensor &theirs) {
    at::Tensor gap = ours.sub(theirs).abs();
    at::Tensor alike = ours.is_complex()
                           ? ours.isfinite().logical_or(theirs.isfinite()).logical_not()
                           : ours.eq(theirs).logical_or(ours.isnan().logical_and(theirs.isnan()));
    return gap.nan_to_num_(INFINITY, INFINITY).masked_fill_(alike, 0);
}

// The elements of one output that nothing has cleared yet.
class Suspects {
  public:
    Suspects(const Reference &call, Arithmetic arithmetic, const at::Tensor &actual,
             const at::Tensor &expected)
        : type(actual.scalar_type()), relative(relative_leeway(arithmetic, type)),
          absolute(absolute_leeway(call, arithmetic, type, expected)), judge(expected) {
        positions = actual.ne(expected).reshape(-1).nonzero().squeeze(1);
        if (!remain())
            return;
        values = picked(actual);
        if (arithmetic == Arithmetic::formula && call.arguments[0].isTensor())
            allow_for_terms_like(call.arguments[0].toTensor());
        clear_near(expected);
    }

    bool remain() const { return positions.numel() > 0; }
    bool may_be_rounding() const { return remain() && is_inexact(type); }

    // Makes `precise` the reference that the remaining elements are measured against.
    void appeal_to(const at::Tensor &precise) {
        if (!may_be_rounding() || !is_comparable(precise))
            return;
        judge = precise;
        clear_near(precise.to(type));
        clear_near(precise);
    }

    void allow_for(const at::Tensor &disturbed) {
        if (!may_be_rounding() || !is_comparable(disturbed))
            return;
        at::Tensor expected = picked(judge);
        clear_within(expected, picked(disturbed).sub(expected).abs().nan_to_num_(0, 0));
    }

    Disagreement worst(size_t output) const {
        at::Tensor expected = picked(judge);
        at::Tensor gaps = is_inexact(type)
                              ? distance(values, expected)
                              : values.to(c10::kDouble).sub(expected.to(c10::kDouble)).abs();
        int64_t position = positions.select(0, gaps.argmax().item<int64_t>()).item<int64_t>();
        return {output, positions.numel(), position, judge};
    }

  private:
    bool is_comparable(const at::Tensor &other) const {
        return other.defined() && other.sizes() == judge.sizes();
    }

    at::Tensor picked(const at::Tensor &all) const { return flat(all).index_select(0, positions); }

    // The terms that cancel are about as large as the first operand: the input, or the gradient.
    void allow_for_terms_like(const at::Tensor &operand) {
        if (!may_be_rounding() || !is_inexact(operand.scalar_type()))
            return;
        double share = 4 * working_spacing(type);
        clear_within(picked(judge),
                     picked(operand.expand_as(judge)).abs().nan_to_num_(0, 0).mul(share));
    }

    void clear_near(const at::Tensor &expected) {
        if (may_be_rounding())
            clear_within(picked(expected), {});
    }

    void clear_within(const at::Tensor &expected, const at::Tensor &extra) {
        at::Tensor leeway = expected.abs().nan_to_num_(0, 0).mul_(relative).add_(absolute);
        at::Tensor beyond =
            distance(values, expected).gt(extra.defined() ? leeway.add(extra) : leeway);
        positions = positions.masked_select(beyond);
        values = values.masked_select(beyond);
    }

    c10::ScalarType type;
    double relative, absolute;
    at::Tensor judge, positions, values;
};

// By how much of itself an input may be shrunk: the call rounds as its narrowest float does.
double disturbance(const Reference &call, Arithmetic arithmetic, const Outputs &actual) {
    double share = 0;
    auto consider = [&](const at::Tensor &tensor) {
        if (tensor.defined() && is_inexact(tensor.scalar_type()))
            share = std::max(share, 2 * relative_leeway(arithmetic, tensor.scalar_type()));
        return tensor;
    };
    for (const c10::IValue &argument : call.arguments)
        with_each_tensor(argument, consider);
    for (const Output &output : actual)
        consider(output.tensor);
    return share;
}

} // namespace

std::optional<Disagreement> first_disagreement(const Reference &call, const Outputs &actual,
                                               const Outputs &expected) {
    Arithmetic arithmetic = arithmetic_of(call);
    // Complex products and quotients are sums of two terms.
    if (arithmetic == Arithmetic::elementary && actual[0].tensor.is_complex())
        arithmetic = Arithmetic::formula;
    std::vector<std::pair<size_t, Suspects>> outputs;
    for (size_t i = 0; i < actual.size(); i++)
        if (actual[i].tensor.defined() && expected[i].tensor.defined())
            outputs.emplace_back(i,
                                 Suspects(call, arithmetic, actual[i].tensor, expected[i].tensor));
    auto is_open = [&] {
        return std::any_of(outputs.begin(), outputs.end(),
                           [](const auto &output) { return output.second.may_be_rounding(); });
    };

    if (std::optional<Outputs> precise = is_open() ? call.in_float64() : std::nullopt)
        for (auto &[i, suspects] : outputs)
            suspects.appeal_to((*precise)[i].tensor);
    if (arithmetic >= Arithmetic::formula && is_open()) {
        at::Generator noise = at::detail::createCPUGenerator();
        double share = disturbance(call, arithmetic, actual);
        for (int turn = 0; turn < DISTURBANCES && is_open(); turn++)
            if (std::optional<Outputs> disturbed = call.disturbed(share, noise))
                for (auto &[i, suspects] : outputs)
                    suspects.allow_for((*disturbed)[i].tensor);
    }
    for (const auto &[i, suspects] : outputs)
        if (suspects.remain())
            return suspects.worst(i);
    return std::nullopt;
}

} // namespace anygpu::checking
