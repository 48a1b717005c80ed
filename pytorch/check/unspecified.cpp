#include "pytorch/check/unspecified.h"

#include <ATen/core/Reduction.h>

namespace anygpu::checking {
namespace {

bool breaks_ties_freely(const Reference &call) {
    if (call.is_any_of({"sort", "argsort"}))
        return !call["stable?"].toOptional<bool>().value_or(false);
    return call.is_any_of({"topk", "kthvalue", "median", "nanmedian", "mode"}) &&
           call["dim?"].isInt();
}

void sort_with_indices(Outputs &outputs, int64_t dimension) {
    auto [values, order] = outputs[0].tensor.sort(dimension);
    outputs[0].tensor = values;
    outputs[1].tensor = outputs[1].tensor.gather(dimension, order);
}

// An index is as good as the CPU's if it finds the same value, and no other index is the same.
void excuse_ties(const at::Tensor &input, int64_t dimension, const at::Tensor &actual,
                 at::Tensor &expected) {
    auto with_dimension = [&](const at::Tensor &indices) {
        return indices.dim() < input.dim() ? indices.unsqueeze(dimension) : indices;
    };
    at::Tensor ours = with_dimension(actual), theirs = with_dimension(expected);
    at::Tensor within = ours.clamp(0, input.size(dimension) - 1),
               found = input.gather(dimension, within), wanted = input.gather(dimension, theirs);
    at::Tensor uses = ours.new_zeros(input.sizes()).scatter_(dimension, within, 1, "add");
    at::Tensor is_tie = found.eq(wanted)
                            .logical_or(found.isnan().logical_and(wanted.isnan()))
                            .logical_and(within.eq(ours))
                            .logical_and(uses.gather(dimension, within).eq(1));
    expected = ours.where(is_tie, theirs).reshape_as(expected);
}

// C leaves it open what becomes of a float that the integer cannot hold.
void excuse_overflow(const at::Tensor &source, const at::Tensor &actual, at::Tensor &expected) {
    if (source.is_floating_point() && c10::isIntegralType(expected.scalar_type(), false))
        expected =
            expected.where(source.trunc().to(c10::kDouble).eq(expected.to(c10::kDouble)), actual);
}

// The CPU does not write the rows or columns past the last group. Ours are zeros.
void zero_past_groups(const Reference &call, at::Tensor &expected) {
    at::Tensor ends = call["offs"].toTensor();
    int64_t dimension = call["self"].toTensor().dim() - 2;
    expected.slice(dimension, ends.numel() > 0 ? ends[-1].item<int64_t>() : 0).zero_();
}

// A vector's sign or phase is open, and so is the basis of a repeated value's. What the factors
// make together is not, and neither are the vectors' products with each other.
void keep_invariants(Outputs &outputs) {
    bool is_hermitian = outputs.size() == 2;
    at::Tensor &values = outputs[is_hermitian ? 0 : 1].tensor;
    at::Tensor &left = outputs[is_hermitian ? 1 : 0].tensor;
    if (left.dim() < 2)
        return;
    int64_t count = values.size(-1);
    at::Tensor right = is_hermitian ? left.mH() : outputs[2].tensor;
    left = left.narrow(-1, 0, count).mul(values.unsqueeze(-2)).matmul(right.narrow(-2, 0, count));
    if (!is_hermitian)
        outputs[2].tensor = right.matmul(right.mH());
}

} // namespace

bool is_wider_by_design(const Reference &call, const at::Tensor &actual,
                        const at::Tensor &expected) {
    return !call["eps?"].isNone() && actual.scalar_type() == c10::kFloat &&
           c10::isReducedFloatingType(expected.scalar_type()) &&
           call.name.find("_norm") != std::string::npos;
}

void forget_workspaces(const Reference &call, Outputs &expected) {
    auto keep_first = [&](size_t kept) {
        for (size_t i = kept; i < call.schema.returns().size(); i++)
            expected[i].tensor.reset();
    };
    // With no reduction the CPU leaves the total weight at zero.
    if (call.is_any_of({"log_sigmoid_forward", "_ctc_loss", "_embedding_bag",
                        "_embedding_bag_forward_only"}) ||
        (call.is_any_of({"nll_loss_forward", "nll_loss2d_forward"}) &&
         call["reduction"].toInt() == at::Reduction::None))
        keep_first(1);
    else if (call.is_any_of({"_batch_norm_with_update", "_batch_norm_no_update"}))
        keep_first(3);
    // The CPU fills the inverse and the counts in some cases where they were not asked for.
    for (auto [wish, position] : {std::pair("return_inverse?", 1), std::pair("return_counts?", 2)})
        if (!call[wish].toOptional<bool>().value_or(true))
            expected[position].tensor.reset();
    // The CPU drops the batch dimensions of an empty gradient.
    if (call.is_any_of({"_cdist_backward"}) && call.arguments[0].toTensor().numel() == 0)
        keep_first(0);
}

void excuse_unspecified(const Reference &call, Outputs &actual, Outputs &expected) {
    if (call.is_any_of({"copy", "_to_copy"})) {
        excuse_overflow(call[call.name == "copy" ? "src" : "self"].toTensor(), actual[0].tensor,
                        expected[0].tensor);
    } else if (call.is_any_of({"_grouped_mm"}) && expected[0].tensor.dim() == 2) {
        zero_past_groups(call, expected[0].tensor);
    } else if (call.is_any_of({"_linalg_eigh", "_linalg_svd"})) {
        keep_invariants(actual);
        keep_invariants(expected);
    } else if (call.is_any_of({"linalg_cholesky_ex"}) && expected[1].tensor.any().item<bool>()) {
        expected[0].tensor.reset(); // a factor that failed holds anything
    } else if (breaks_ties_freely(call) && call["self"].toTensor().numel() > 1) {
        int64_t dimension = call["dim"].toInt();
        if (!call["sorted?"].toOptional<bool>().value_or(true)) {
            sort_with_indices(actual, dimension);
            sort_with_indices(expected, dimension);
        }
        excuse_ties(call["self"].toTensor(), dimension, actual.back().tensor,
                    expected.back().tensor);
    }
}

} // namespace anygpu::checking
