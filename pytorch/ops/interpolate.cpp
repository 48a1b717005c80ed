// Interpolation, and sampling on a grid.
#include "pytorch/dispatch/fallback.h"
#include "pytorch/dispatch/kernel.h"

#include <ATen/ops/grid_sampler_3d.h>
#include <ATen/ops/zeros.h>

namespace anygpu {
namespace {

// Whether PyTorch's CPU would use the kernel that it has for channels last, and for small images.
bool suits_rough_kernel(const at::Tensor &input, c10::IntArrayRef sizes) {
    constexpr int64_t FEWEST_CHANNELS = 4, MOST_HEIGHT_AND_WIDTH = 128;
    if (sizes.size() == 1)
        return false;
    bool is_image = sizes.size() == 2;
    return (input.size(1) >= FEWEST_CHANNELS &&
            input.is_contiguous(is_image ? c10::MemoryFormat::ChannelsLast
                                         : c10::MemoryFormat::ChannelsLast3d)) ||
           (is_image && sizes[0] <= MOST_HEIGHT_AND_WIDTH - std::max<int64_t>(sizes[1], 0));
}

// A backward operator has its input's size as one more argument. The scales are the last ones.
Handler upsample(int axes, interpolation kind, bool antialiases = false) {
    return [=](Call &call) {
        bool is_backward = !call["input_size?"].isNone();
        const view *given = call.tensor(call[0]);
        c10::DimVector sizes = call["output_size"].toDimVector();
        Call::require(given->layout.rank == FIRST_INTERPOLATED + axes &&
                      static_cast<int>(sizes.size()) == axes && given->layout.sizes[1] > 0 &&
                      (holds_floats(given) || given->dtype == AG_UINT8));
        layout output = given->layout;
        std::copy(sizes.begin(), sizes.end(), output.sizes + FIRST_INTERPOLATED);
        interpolate_settings settings{kind, call.flag("align_corners?"), antialiases,
                                      is_backward || suits_rough_kernel(call[0].toTensor(), sizes)};
        for (int axis = 0, first = 2 + is_backward + (kind >= LINEAR); axis < axes; axis++)
            settings.factors[axis] = call[first + axis].toOptional<double>().value_or(0);

        call.follow_format_of(call[0].toTensor());
        layout input = is_backward ? call.shape(call["input_size"].toDimVector()) : given->layout;
        Call::require(!is_backward || sizes_of(given).slice(FIRST_INTERPOLATED).equals(sizes));
        call.give(engine->op_contiguous(
            call, is_backward ? engine->op_interpolate_gradient(call, given, &input, &settings)
                              : engine->op_interpolate(call, given, &output, &settings)));
    };
}

constexpr int CUBIC_MODE = 2;

// Older releases of PyTorch refuse cubic sampling on a 3-d grid.
bool has_tricubic_grids() {
    static const bool has = holds_on_cpu([] {
        return at::grid_sampler_3d(at::zeros({1, 1, 1, 1, 1}), at::zeros({1, 1, 1, 1, 3}),
                                   CUBIC_MODE, 0, false)
            .defined();
    });
    return has;
}

Handler sample_grid(int axes) {
    return [=](Call &call) {
        constexpr interpolation by_mode[] = {LINEAR, NEAREST, CUBIC};
        const view *input = call.tensor("input"), *grid = call.tensor("grid"),
                   *gradient = call.tensor("grad_output?");
        int mode = call.integer("interpolation_mode"), beyond = call.integer("padding_mode");
        require_one_dtype({input, grid, gradient});
        Call::require(
            input->layout.rank == FIRST_INTERPOLATED + axes && mode >= 0 &&
            (mode < CUBIC_MODE || (mode == CUBIC_MODE && (axes == 2 || has_tricubic_grids()))) &&
            beyond >= 0 && beyond <= REFLECTION_BEYOND);
        grid_sample sampling{input, grid, by_mode[mode], static_cast<beyond_edge>(beyond),
                             call.flag("align_corners")};
        if (!gradient) {
            call.give(engine->op_grid_sample(call, &sampling));
            return;
        }
        const view *gradients[2];
        engine->op_grid_sample_gradients(call, &sampling, gradient,
                                         call["output_mask"].toBoolList()[0], gradients);
        call.give(gradients[0]);
        call.give(gradients[1]);
    };
}

} // namespace

void install_interpolate(torch::Library &library) {
    // clang-format off
#define BOTH_WAYS(name) #name ".out " #name "_backward.grad_input"
    install_rows(library, {
        {"upsample_nearest2d upsample_nearest2d_backward", upsample(2, NEAREST)},
        {BOTH_WAYS(upsample_nearest1d), upsample(1, NEAREST)},
        {BOTH_WAYS(upsample_nearest2d), upsample(2, NEAREST)},
        {BOTH_WAYS(upsample_nearest3d), upsample(3, NEAREST)},
        {BOTH_WAYS(_upsample_nearest_exact1d), upsample(1, NEAREST_CENTER)},
        {BOTH_WAYS(_upsample_nearest_exact2d), upsample(2, NEAREST_CENTER)},
        {BOTH_WAYS(_upsample_nearest_exact3d), upsample(3, NEAREST_CENTER)},
        {BOTH_WAYS(upsample_linear1d), upsample(1, LINEAR)},
        {BOTH_WAYS(upsample_bilinear2d), upsample(2, LINEAR)},
        {BOTH_WAYS(upsample_trilinear3d), upsample(3, LINEAR)},
        {BOTH_WAYS(upsample_bicubic2d), upsample(2, CUBIC)},
        {BOTH_WAYS(_upsample_bilinear2d_aa), upsample(2, LINEAR, true)},
        {BOTH_WAYS(_upsample_bicubic2d_aa), upsample(2, CUBIC, true)},
        {"grid_sampler_2d grid_sampler_2d_backward", sample_grid(2)},
        {"grid_sampler_3d grid_sampler_3d_backward", sample_grid(3)},
    });
    // clang-format on
}

} // namespace anygpu
