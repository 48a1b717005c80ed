// Operators that join, reverse, repeat or pad elements.
#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

ag_dtype joined_dtype(c10::ArrayRef<c10::IValue> tensors) {
    Call::require(!tensors.empty());
    c10::ScalarType type = tensors[0].toTensor().scalar_type();
    for (const c10::IValue &part : tensors)
        type = c10::promoteTypes(type, part.toTensor().scalar_type());
    return Call::dtype(type);
}

void concatenate(Call &call) {
    c10::ArrayRef<c10::IValue> tensors = call["tensors"].toListRef();
    ag_dtype dtype = joined_dtype(tensors);
    int dimension = call.integer("dim");
    bool channels_last = true;
    for (const c10::IValue &part : tensors)
        channels_last &= part.toTensor().suggest_memory_format() == c10::MemoryFormat::ChannelsLast;
    if (channels_last)
        call.follow_format_of(tensors[0].toTensor());

    std::vector<const view *> parts;
    for (const c10::IValue &tensor : tensors) {
        const view *part = call.tensor(tensor);
        if (part->layout.rank != 1 ||
            part->layout.sizes[0] != 0) // PyTorch lets this one join any shape
            parts.push_back(engine->op_cast(call, part, dtype));
    }
    if (parts.empty()) {
        call.give(engine->op_cast(call, call.tensor(tensors[0]), dtype));
        return;
    }
    call.give(
        engine->op_concatenate(call, parts.data(), static_cast<int>(parts.size()), dimension));
}

void stack(Call &call) {
    int dimension = call.integer("dim");
    std::vector<const view *> parts;
    ag_dtype dtype = joined_dtype(call["tensors"].toListRef());
    for (const c10::IValue &tensor : call["tensors"].toListRef())
        parts.push_back(engine->op_unsqueeze(
            call, engine->op_cast(call, call.tensor(tensor), dtype), dimension));
    call.give(
        engine->op_concatenate(call, parts.data(), static_cast<int>(parts.size()), dimension));
}

void flip(Call &call) {
    const view *input = call.tensor("self");
    c10::DimVector listed = call["dims"].toDimVector();
    dimension_set dimensions = engine->dimensions_from_dims(
        call, {static_cast<int>(listed.size()), listed.data()}, input->layout.rank);
    call.lay_out_like(call["self"]);
    call.give(engine->op_flip(call, input, listed.empty() ? 0 : dimensions));
}

void roll(Call &call) {
    const view *input = call.tensor("self");
    c10::DimVector shifts = call["shifts"].toDimVector(), dimensions = call["dims"].toDimVector();
    Call::require(shifts.size() == std::max<size_t>(dimensions.size(), 1));
    if (dimensions.empty())
        input = engine->op_roll_flattened(call, input, shifts[0]);
    for (size_t i = 0; i < dimensions.size(); i++)
        input = engine->op_roll(call, input, c10::checked_convert<int>(dimensions[i], "dims"),
                                shifts[i]);
    call.give(input);
}

void repeat_interleave(Call &call) {
    Call::require(call.real("output_size") >= 0);
    call.give(engine->op_repeat_interleave_indices(
        call, call.index("repeats"), call["output_size"].toOptional<int64_t>().value_or(-1)));
}

void channel_shuffle(Call &call) {
    call.follow_format_of(call["self"].toTensor());
    call.give(engine->op_channel_shuffle(call, call.tensor("self"), call["groups"].toInt()));
}

Handler pad(int axes, ag_padding mode) {
    return [=](Call &call) {
        const view *input = call.tensor("self"), *gradient = call.tensor("grad_output?");
        c10::DimVector amounts = call["padding"].toDimVector();
        int others = input->layout.rank - axes;
        Call::require(static_cast<int>(amounts.size()) == 2 * axes &&
                      (others == 1 || others == 2) && input->layout.sizes[others - 1] > 0);
        padding settings{axes, {}, mode};
        std::copy(amounts.begin(), amounts.end(), settings.amounts);
        call.follow_format_of(call["self"].toTensor());
        call.give(gradient ? engine->op_pad_gradient(call, gradient, &input->layout, &settings)
                           : engine->op_pad(call, input, &settings));
    };
}

void unfold_backward(Call &call) {
    layout input = call.shape(call["input_sizes"].toDimVector());
    call.give(engine->op_unfold_gradient(call, call.tensor("grad_in"), &input, call.integer("dim"),
                                         call["step"].toInt()));
}

} // namespace

void install_reordering(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"cat cat.out", concatenate},
        {"stack", stack},
        {"flip", flip},
        {"roll", roll},
        {"repeat_interleave.Tensor", repeat_interleave},
        {"channel_shuffle", channel_shuffle},
        {"unfold_backward", unfold_backward, "size"},
        {"reflection_pad1d.out reflection_pad1d_backward.grad_input", pad(1, AG_PAD_REFLECT)},
        {"reflection_pad2d reflection_pad2d.out reflection_pad2d_backward", pad(2, AG_PAD_REFLECT)},
        {"reflection_pad3d.out reflection_pad3d_backward.grad_input", pad(3, AG_PAD_REFLECT)},
        {"replication_pad1d.out replication_pad1d_backward.grad_input", pad(1, AG_PAD_REPLICATE)},
        {"replication_pad2d.out replication_pad2d_backward", pad(2, AG_PAD_REPLICATE)},
        {"replication_pad3d.out replication_pad3d_backward", pad(3, AG_PAD_REPLICATE)},
    });
    // clang-format on
}

} // namespace anygpu
