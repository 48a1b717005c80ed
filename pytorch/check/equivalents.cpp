#include "pytorch/check/equivalents.h"

#include "pytorch/dispatch/mirror.h"
#include "pytorch/install.h"

namespace anygpu::checking {
namespace {

using torch::jit::Stack;

Stack call_on_cpu(const std::string &overload, Stack arguments) {
    find_operator(overload)->callBoxed(arguments);
    return arguments;
}

// ---- Attention

// Each head of keys or values, once for every head of queries that shares it.
at::Tensor for_each_query_head(const Reference &call, const char *name) {
    at::Tensor shared = call[name].toTensor();
    return shared.repeat_interleave(call["query"].toTensor().size(1) / shared.size(1), 1);
}

double attention_scale(const Reference &call) {
    return call["scale"].toOptional<double>().value_or(1 /
                                                       std::sqrt(call["query"].toTensor().size(3)));
}

// Attention's result and weights, by the plain formula. Dropout is left out, since with dropout
// only the shapes are compared.
Stack attention_formula(const Reference &call) {
    c10::IValue none, bias = call["attn_bias"];
    return call_on_cpu("_scaled_dot_product_attention_math",
                       {call["query"], for_each_query_head(call, "key"),
                        for_each_query_head(call, "value"),
                        bias.isTensor() && bias.toTensor().defined() ? bias : none, 0.0,
                        call["is_causal"], none, call["scale"], false});
}

// The other results are the engine's notes for the gradients, which are compared in their turn.
Stack attention_result(const Reference &call) {
    Stack results(call.schema.returns().size());
    results[0] = attention_formula(call)[0];
    return results;
}

// Attention's gradients. Like a fused kernel, this formula starts from the rounded result, and so
// is as sensitive to that rounding.
Stack attention_gradients(const Reference &call) {
    at::Tensor weights = attention_formula(call)[1].toTensor(),
               gradient = call["grad_out"].toTensor();
    at::Tensor of_scores = gradient.matmul(for_each_query_head(call, "value").mT())
                               .sub(gradient.mul(call["out"].toTensor()).sum(-1, true))
                               .mul(weights)
                               .mul(attention_scale(call));
    auto summed_over_sharers = [&](const at::Tensor &each) {
        return each.unflatten(1, {call["key"].toTensor().size(1), -1}).sum(2);
    };
    return {of_scores.matmul(for_each_query_head(call, "key")),
            summed_over_sharers(of_scores.mT().matmul(call["query"].toTensor())),
            summed_over_sharers(weights.mT().matmul(gradient)), c10::IValue()};
}

// ---- Layers and losses

Stack linear_gradients(const Reference &call) {
    at::Tensor gradient = call["grad_output"].toTensor(), rows = gradient.flatten(0, -2);
    return {gradient.matmul(call["weight"].toTensor()),
            rows.t().mm(call["self"].toTensor().flatten(0, -2)), rows.sum(0)};
}

Stack rms_norm_gradients(const Reference &call) {
    auto dimensions = static_cast<int64_t>(call["normalized_shape"].toListRef().size());
    at::Tensor input = call["input"].toTensor(), rows = input.flatten(-dimensions),
               gradient = call["grad_out"].toTensor().flatten(-dimensions),
               weight = call["weight"].toOptional<at::Tensor>().value_or(at::Tensor());
    at::Tensor inverse = call["rstd"].toTensor().flatten(-dimensions), normal = rows.mul(inverse),
               scaled = weight.defined() ? gradient.mul(weight.flatten()) : gradient;
    at::Tensor of_rows = scaled.sub(normal.mul(scaled.mul(normal).mean(-1, true))).mul(inverse);
    return {of_rows.reshape_as(input).type_as(input),
            weight.defined()
                ? gradient.mul(normal).sum_to_size({weight.numel()}).view_as(weight).type_as(weight)
                : at::Tensor()};
}

// The CPU's own kernel reads a workspace, which only its own forward pass fills in.
Stack log_sigmoid_gradient(const Reference &call) {
    return {call["self"].toTensor().neg().sigmoid().mul(call["grad_output"].toTensor())};
}

// A total weight that has overflowed float16 is added up again, as the engine does.
Stack likelihood_gradient(const Reference &call) {
    std::string loss = call.name.substr(0, call.name.rfind('_'));
    Stack arguments = call.arguments;
    if (call["total_weight"].toTensor().isinf().item<bool>())
        arguments.back() =
            call_on_cpu(loss + "_forward", {call["self"], call["target"], call["weight"],
                                            call["reduction"], call["ignore_index"]})[1];
    return call_on_cpu(call.name, arguments);
}

// The logarithms of the probabilities, and the rest of the arguments of nll_loss_forward.
Stack likelihood_arguments(const Reference &call, c10::ScalarType type) {
    return {call["self"].toTensor().log_softmax(1, type), call["target"], call["weight"],
            call["reduction"], call["ignore_index"]};
}

Stack cross_entropy_result(const Reference &call) {
    return {call_on_cpu("nll_loss_forward",
                        likelihood_arguments(call, call["dtype"].toScalarType()))[0]};
}

Stack cross_entropy_gradient(const Reference &call) {
    at::Tensor gradient = call["grad_output"].toTensor();
    Stack arguments = likelihood_arguments(call, gradient.scalar_type());
    c10::IValue logarithms = arguments[0];
    arguments.push_back(call_on_cpu("nll_loss_forward", arguments)[1]);
    arguments.insert(arguments.begin(), gradient);
    Stack of_scores =
        call_on_cpu("_log_softmax_backward_data", {call_on_cpu("nll_loss_backward", arguments)[0],
                                                   logarithms, 1, gradient.scalar_type()});
    return {of_scores[0].toTensor().type_as(call["self"].toTensor())};
}

} // namespace

Stack results_on_cpu(const Reference &call) {
    constexpr std::pair<std::string_view, Stack (*)(const Reference &)> equivalents[] = {
        {"_scaled_dot_product_fused_attention_overrideable", attention_result},
        {"_scaled_dot_product_fused_attention_overrideable_backward", attention_gradients},
        {"linear_backward", linear_gradients},
        {"_fused_rms_norm_backward", rms_norm_gradients},
        {"log_sigmoid_backward", log_sigmoid_gradient},
        {"nll_loss_backward", likelihood_gradient},
        {"nll_loss2d_backward", likelihood_gradient},
        {"fused_cross_entropy", cross_entropy_result},
        {"fused_cross_entropy_backward", cross_entropy_gradient}};
    for (auto [name, equivalent] : equivalents)
        if (name == call.name)
            return equivalent(call);
    Stack stack = call.arguments;
    c10::OperatorHandle op = *c10::Dispatcher::singleton().findSchema(call.schema.operator_name());
    cpu_operator(op, stack).callBoxed(stack);
    return stack;
}

} // namespace anygpu::checking
