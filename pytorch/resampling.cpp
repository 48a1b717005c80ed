// Nearest-neighbour resizing and adaptive average pooling.
#include "kernel.h"

namespace anygpu {
namespace {

layout resized_shape(Call &call, const view *input, int axes) {
    c10::DimVector sizes = call["output_size"].toDimVector();
    Call::require(input->layout.rank == FIRST_RESAMPLED + axes &&
                  static_cast<int>(sizes.size()) == axes);
    layout shape = input->layout;
    std::copy(sizes.begin(), sizes.end(), shape.sizes + FIRST_RESAMPLED);
    return shape;
}

// The scales are the last arguments.
std::array<double, 3> factors_of(Call &call, int axes, int first) {
    std::array<double, 3> factors{};
    for (int axis = 0; axis < axes; axis++)
        factors[axis] = call[first + axis].toOptional<double>().value_or(0);
    return factors;
}

Handler nearest(int axes) {
    return [=](Call &call) {
        const at::Tensor &self = call["self"].toTensor();
        const view *input = call.tensor("self");
        layout shape = resized_shape(call, input, axes);
        Call::require((self.is_floating_point() || input->dtype == AG_UINT8) && self.size(1) > 0);
        call.follow_format_of(self);
        call.give(engine->op_resize_nearest(call, input, &shape, factors_of(call, axes, 2).data()));
    };
}

Handler nearest_backward(int axes) {
    return [=](Call &call) {
        const view *gradient = call.tensor("grad_output");
        layout output = resized_shape(call, gradient, axes),
               input = call.shape(call["input_size"].toDimVector());
        Call::require(sizes_of(gradient).equals({output.sizes, output.sizes + output.rank}));
        call.follow_format_of(call["grad_output"].toTensor());
        call.give(engine->op_resize_nearest_gradient(call, gradient, &input,
                                                     factors_of(call, axes, 3).data()));
    };
}

// The backward operator names a gradient, and no size. Either takes one image without a batch.
void adaptive_average(Call &call) {
    const view *input = call.tensor("self"), *gradient = call.tensor("grad_output");
    bool single = input->layout.rank == IMAGE_RANK - 1;
    auto batched = [&](const view *images) {
        return single ? engine->op_unsqueeze(call, images, 0) : images;
    };
    input = batched(input);
    layout shape = gradient ? input->layout : resized_shape(call, input, 2);
    const view *result = gradient
                             ? engine->op_adaptive_average_gradient(call, batched(gradient), &shape)
                             : engine->op_adaptive_average(call, input, &shape);
    call.follow_format_of(call["self"].toTensor());
    call.give(single ? engine->op_squeeze(call, result, 0) : result);
}

} // namespace

void install_resampling(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"upsample_nearest1d", nearest(1)},
        {"upsample_nearest2d", nearest(2)},
        {"upsample_nearest1d_backward", nearest_backward(1)},
        {"upsample_nearest2d_backward", nearest_backward(2)},
        {"_adaptive_avg_pool2d _adaptive_avg_pool2d_backward", adaptive_average},
    });
    // clang-format on
}

} // namespace anygpu
