// LSTM and GRU. PyTorch composes them of a dozen operators for each step, each a node of autograd.
// Here all the steps of a layer are one.
#include "pytorch/check/check.h"
#include "pytorch/device/memory.h"
#include "pytorch/install.h"
#include "pytorch/ops/precision.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/gru_native.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace anygpu {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Tensors = std::vector<Tensor>;

// ---- One step, for packed sequences, for cells on their own, and for second derivatives

Tensors split_gates(const Tensor &gates, const OptionalTensor &bias, int64_t count) {
    return (bias && bias->defined() ? gates.add(*bias) : gates).chunk(count, 1);
}

// The CPU has neither of these to fall back on. The last result is a workspace for a fused backward
// pass, which they do not need.
std::tuple<Tensor, Tensor, Tensor> lstm_step(const Tensor &input_gates, const Tensor &hidden_gates,
                                             const Tensor &cell, const OptionalTensor &input_bias,
                                             const OptionalTensor &hidden_bias) {
    Tensor sum = input_gates.add(hidden_gates);
    Tensors gates = split_gates(hidden_bias && hidden_bias->defined() ? sum.add(*hidden_bias) : sum,
                                input_bias, 4);
    Tensor next = gates[1].sigmoid().mul(cell).add(gates[0].sigmoid().mul(gates[2].tanh()));
    return {gates[3].sigmoid().mul(next.tanh()), next, cell.new_empty({0})};
}

std::tuple<Tensor, Tensor> gru_step(const Tensor &input_gates, const Tensor &hidden_gates,
                                    const Tensor &hidden, const OptionalTensor &input_bias,
                                    const OptionalTensor &hidden_bias) {
    Tensors from_input = split_gates(input_gates, input_bias, 3);
    Tensors from_hidden = split_gates(hidden_gates, hidden_bias, 3);
    Tensor reset = from_input[0].add(from_hidden[0]).sigmoid();
    Tensor update = from_input[1].add(from_hidden[1]).sigmoid();
    Tensor candidate = from_input[2].add(from_hidden[2].mul(reset)).tanh();
    return {hidden.sub(candidate).mul(update).add(candidate), hidden.new_empty({0})};
}

// ---- All the steps of one layer

// The members of the engine's recurrence. The first five are operands.
enum Member { INPUTS, WEIGHT, BIAS, FIRST_STATE, FIRST_CELL, STATES, CELLS, FROM_STATE, MEMBERS };

const view *view_if_defined(frame *frame, const Tensor &tensor) {
    return tensor.defined() ? view_of(frame, tensor, *engine_dtype(tensor.scalar_type())) : nullptr;
}

recurrence recurrence_of(frame *frame, const Tensors &members) {
    auto of = [&](Member member) { return view_if_defined(frame, members[member]); };
    recurrence layer{of(INPUTS),     of(WEIGHT), of(BIAS),  of(FIRST_STATE),
                     of(FIRST_CELL), of(STATES), of(CELLS), of(FROM_STATE)};
    follow_precision(frame, layer.inputs);
    return layer;
}

Tensors tensors_of(const Frame &frame, c10::ArrayRef<const view *> results) {
    check(frame.status());
    Tensors tensors;
    for (const view *result : results)
        tensors.push_back(result ? tensor_of(result) : Tensor());
    return tensors;
}

// In PyTorch's own operators, which can be differentiated again, and batched by vmap.
Tensors stepwise_gradients(const Tensors &members, const Tensors &given) {
    bool is_recorded = at::GradMode::is_enabled();
    at::AutoGradMode recording(true);
    Tensors operands, wanted;
    for (const Tensor &member : c10::ArrayRef(members).slice(0, STATES)) {
        operands.push_back(member.defined() ? member.alias() : member); // two may be one tensor
        if (member.defined() && member.requires_grad())
            wanted.push_back(operands.back());
    }
    Tensors states{operands[FIRST_STATE]};
    Tensor cell = operands[FIRST_CELL];
    for (const Tensor &inputs : operands[INPUTS].unbind()) {
        Tensor own = at::linear(states.back(), operands[WEIGHT], operands[BIAS]), state;
        if (cell.defined())
            std::tie(state, cell, std::ignore) = lstm_step(inputs, own, cell, {}, {});
        else
            state = std::get<0>(gru_step(inputs, own, states.back(), {}, {}));
        states.push_back(state);
    }
    Tensors results{at::stack(states)};
    if (cell.defined())
        results.push_back(cell);
    Tensors found = torch::autograd::grad(results, wanted, given, true, is_recorded);
    auto next = found.begin();
    for (Tensor &operand : operands)
        operand = operand.defined() && operand.requires_grad() ? *next++ : Tensor();
    return operands;
}

// Its results are all the states, and for an LSTM the last cell.
struct Recurrence : torch::autograd::Function<Recurrence> {
    static Tensors forward(torch::autograd::AutogradContext *context, const Tensor &inputs,
                           const Tensor &weight, const OptionalTensor &bias, const Tensor &state,
                           const OptionalTensor &cell) {
        OnDevice guard(inputs);
        Tensors members{inputs, weight, bias.value_or(Tensor()), state, cell.value_or(Tensor())};
        members.resize(MEMBERS);
        {
            Frame frame(cell ? "lstm" : "gru");
            recurrence layer = recurrence_of(frame, members);
            engine->op_recurrence(frame, &layer);
            std::ranges::copy(tensors_of(frame, {layer.states, layer.cells, layer.from_state}),
                              members.begin() + STATES);
        }
        flush_if_due();
        context->save_for_backward(members);
        if (!cell)
            return {members[STATES]};
        return {members[STATES], members[CELLS][-1].to(inputs.scalar_type(), false, true)};
    }

    static Tensors backward(torch::autograd::AutogradContext *context, const Tensors &given) {
        Tensors members = context->get_saved_variables(), gradients;
        if (at::GradMode::is_enabled() || !std::ranges::all_of(given, is_plain_on_device))
            return stepwise_gradients(members, given);
        OnDevice guard(given[0]);
        {
            Frame frame(given.size() > 1 ? "lstm_backward" : "gru_backward");
            recurrence layer = recurrence_of(frame, members);
            const view *results[STATES];
            engine->op_recurrence_gradients(frame, &layer, view_if_defined(frame, given[0]),
                                            view_if_defined(frame, given.back()), results);
            gradients = tensors_of(frame, results);
        }
        flush_if_due();
        return gradients;
    }
};

// ---- Whole networks

struct Network {
    const Tensor &input;
    at::TensorList first, parameters; // an LSTM's first cells follow its first states
    bool has_biases;
    int64_t layers;
    double dropout;
    bool trains, goes_both_ways, has_batch_first;

    int64_t directions() const { return goes_both_ways ? 2 : 1; }
    size_t parameters_each() const { return has_biases ? 4 : 2; }

    // What does not, such as an LSTM with projections, is left to PyTorch, and so are its errors.
    bool suits_engine(int64_t gates) const {
        auto is_plain = [&](const Tensor &tensor) {
            return is_plain_on_device(tensor) && tensor.device() == input.device() &&
                   tensor.dtype() == input.dtype() && tensor.numel() > 0;
        };
        if (is_checking || !is_plain(input) || input.dim() != 3 || !input.is_floating_point() ||
            !engine_dtype(input.scalar_type()) || first.size() != (gates == 4 ? 2 : 1) ||
            parameters.size() != layers * directions() * parameters_each() ||
            !std::ranges::all_of(first, is_plain) || !std::ranges::all_of(parameters, is_plain))
            return false;
        int64_t width = first[0].size(-1);
        bool fits = first[0].sizes() == first.back().sizes() &&
                    first[0].sizes().equals(
                        {layers * directions(), input.size(has_batch_first ? 0 : 1), width});
        for (size_t i = 0; i < parameters.size(); i++) {
            size_t role = i % parameters_each();
            fits = fits &&
                   (role == 0   ? parameters[i].dim() == 2 && parameters[i].size(0) == gates * width
                    : role == 1 ? parameters[i].sizes().equals({gates * width, width})
                                : parameters[i].sizes().equals({gates * width}));
        }
        return fits;
    }

    std::tuple<Tensor, Tensor, Tensor> run() const {
        Tensor sequence = has_batch_first ? input.transpose(0, 1) : input;
        Tensors last_states, last_cells;
        for (int64_t layer = 0; layer < layers; layer++) {
            sequence = layer > 0 ? at::dropout(sequence, dropout, trains) : sequence;
            Tensors outputs;
            for (int64_t number = layer * directions(); number < (layer + 1) * directions();
                 number++) {
                at::TensorList own =
                    parameters.slice(number * parameters_each(), parameters_each());
                auto bias = [&](size_t role) { return has_biases ? own[role] : OptionalTensor(); };
                auto in_order = [&](const Tensor &steps) {
                    return outputs.empty() ? steps : steps.flip(0);
                };
                Tensors results = Recurrence::apply(
                    at::linear(in_order(sequence), own[0], bias(2)), own[1], bias(3),
                    first[0][number], first.size() > 1 ? first[1][number] : OptionalTensor());
                outputs.push_back(in_order(results[0].slice(0, 1)));
                last_states.push_back(results[0][-1]);
                if (first.size() > 1)
                    last_cells.push_back(results[1]);
            }
            sequence = at::cat(outputs, 2);
        }
        return {has_batch_first ? sequence.transpose(0, 1) : sequence, at::stack(last_states),
                last_cells.empty() ? Tensor() : at::stack(last_cells)};
    }
};

std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor &input, at::TensorList first,
                                        at::TensorList parameters, bool has_biases, int64_t layers,
                                        double dropout, bool trains, bool goes_both_ways,
                                        bool has_batch_first) {
    Network network{input,   first,  parameters,     has_biases,     layers,
                    dropout, trains, goes_both_ways, has_batch_first};
    return network.suits_engine(4)
               ? network.run()
               : at::native::lstm(input, first, parameters, has_biases, layers, dropout, trains,
                                  goes_both_ways, has_batch_first);
}

std::tuple<Tensor, Tensor> gru(const Tensor &input, const Tensor &first, at::TensorList parameters,
                               bool has_biases, int64_t layers, double dropout, bool trains,
                               bool goes_both_ways, bool has_batch_first) {
    Network network{input,   first,  parameters,     has_biases,     layers,
                    dropout, trains, goes_both_ways, has_batch_first};
    if (!network.suits_engine(3))
        return at::native::gru(input, first, parameters, has_biases, layers, dropout, trains,
                               goes_both_ways, has_batch_first);
    auto [outputs, last_states, no_cells] = network.run();
    return {outputs, last_states};
}

} // namespace

void install_recurrent(torch::Library &library) {
    library.impl("_thnn_fused_lstm_cell", TORCH_FN(lstm_step));
    library.impl("_thnn_fused_gru_cell", TORCH_FN(gru_step));
    library.impl("lstm.input", TORCH_FN(lstm));
    library.impl("gru.input", TORCH_FN(gru));
}

} // namespace anygpu
