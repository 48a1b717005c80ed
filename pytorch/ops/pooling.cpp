// Pooling, and the unfolding of images into their windows.
#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

// One value stands for every axis, and none for `otherwise`.
int64_t axis_setting(const c10::IValue &value, int axis, int axes, int64_t otherwise) {
    c10::DimVector given = value.isNone() ? c10::DimVector() : value.toDimVector();
    Call::require(given.size() <= 1 || static_cast<int>(given.size()) == axes);
    return given.empty() ? otherwise : given[axis % given.size()];
}

// A pooling operator's arguments. The input may lack a batch dimension.
struct Pooling {
    Pooling(Call &given, window_kind kind, int axes)
        : call(given), input(call.tensor("self")), settings{kind, axes} {
        for (int axis = 0; axis < axes; axis++) {
            auto read = [&](const char *setting, int64_t otherwise) {
                return axis_setting(call[setting], axis, axes, otherwise);
            };
            int64_t size = read("kernel_size?", 0);
            settings.along[axis] = {size, read("stride?", size), read("padding?", 0),
                                    read("dilation?", 1), read("output_size?", 0)};
        }
        settings.ceil_mode = call.flag("ceil_mode?");
        settings.exclude_padding =
            call["count_include_pad?"].isBool() && !call.flag("count_include_pad?");
        settings.divisor = call["divisor_override?"].toOptional<int64_t>().value_or(0);
        Call::require(settings.divisor || call["divisor_override?"].isNone());
        // In three dimensions, only max_pool3d keeps channels last.
        if (axes == 2 || (!call["dilation?"].isNone() && input->layout.rank == 5))
            call.follow_format_of(call["self"].toTensor());
        else
            call.lay_out(Call::CONTIGUOUS);
    }

    void require_planes() const {
        int others = input->layout.rank - settings.axes;
        Call::require((others == 1 || others == 2) && input->layout.sizes[others - 1] > 0);
    }

    // For im2col and col2im, which take the same arguments as 2-d pooling.
    window window_2d() const {
        window result{};
        for (int axis = 0; axis < 2; axis++) {
            const auto &along = settings.along[axis];
            result.size[axis] = c10::checked_convert<int32_t>(along.size, "kernel_size");
            result.stride[axis] = c10::checked_convert<int32_t>(along.stride, "stride");
            result.padding[axis] = c10::checked_convert<int32_t>(along.padding, "padding");
            result.dilation[axis] = c10::checked_convert<int32_t>(along.dilation, "dilation");
        }
        return result;
    }

    const view *batched(const view *images) const {
        return lacks_batch ? engine->op_unsqueeze(call, images, 0) : images;
    }
    void give_unbatched(const view *result) const {
        call.give(lacks_batch ? engine->op_squeeze(call, result, 0) : result);
    }

    Call &call;
    const view *input;
    pooling settings;
    bool lacks_batch = input->layout.rank == IMAGE_RANK - 1;
};

// The samples of fractional pooling are [batch, channels, axes]. In two dimensions PyTorch lists
// the last axis first, and in three it does not.
void read_samples(Pooling &pool) {
    const view *samples = pool.call.tensor("random_samples");
    int axes = pool.settings.axes, others = pool.input->layout.rank - axes;
    Call::require(samples->dtype == pool.input->dtype && samples->layout.rank == 3 &&
                  samples->layout.sizes[2] == axes &&
                  samples->layout.sizes[1] == pool.input->layout.sizes[others - 1]);
    samples = others == 1
                  ? engine->op_select(pool.call, samples, 0, 0)
                  : engine->op_narrow(pool.call, samples, 0, 0, pool.input->layout.sizes[0]);
    for (int axis = 0; axis < axes; axis++)
        pool.settings.along[axis].samples =
            engine->op_select(pool.call, samples, -1, axes == 2 ? 1 - axis : axis);
}

Handler maximum(window_kind kind, int axes) {
    return [=](Call &call) {
        Pooling pool(call, kind, axes);
        pool.require_planes();
        const view *positions = nullptr;
        if (kind == WINDOWS_FRACTIONAL)
            read_samples(pool);
        call.give(engine->op_max_pool(call, pool.input, &pool.settings, &positions));
        call.give(engine->op_cast(call, positions, AG_INT64));
    };
}

Handler average(window_kind kind, int axes) {
    return [=](Call &call) {
        Pooling pool(call, kind, axes);
        pool.require_planes();
        call.give(engine->op_average_pool(call, pool.input, &pool.settings));
    };
}

// The backward of max pooling has the argument "indices", and that of an average does not.
Handler pool_backward(window_kind kind, int axes) {
    return [=](Call &call) {
        Pooling pool(call, kind, axes);
        pool.require_planes();
        const view *gradient = call.tensor("grad_output"), *positions = call.tensor("indices?");
        const layout *input = &pool.input->layout;
        Call::require(gradient->layout.rank == input->rank && gradient->dtype == pool.input->dtype);
        for (int axis = 0; axis < axes; axis++)
            pool.settings.along[axis].outputs = gradient->layout.sizes[input->rank - axes + axis];
        call.give(engine->op_pool_gradient(call, gradient, positions, input, &pool.settings));
    };
}

Handler unpool(int axes) {
    return [=](Call &call) {
        Pooling pool(call, WINDOWS_ADAPT, axes);
        pool.require_planes();
        const view *positions = call.tensor("indices");
        Call::require(positions->dtype == AG_INT64 &&
                      static_cast<int>(call["output_size"].toDimVector().size()) == axes);
        layout shape = pool.input->layout;
        for (int axis = 0; axis < axes; axis++) {
            Call::require(pool.settings.along[axis].outputs >= 0 &&
                          (axes == 2 || pool.settings.along[axis].stride > 0));
            shape.sizes[shape.rank - axes + axis] = pool.settings.along[axis].outputs;
        }
        call.give(engine->op_unpool(call, FUNCTION_copy, pool.input, positions, &shape, axes));
    };
}

void unfold_images(Call &call) {
    Pooling windows(call, WINDOWS_SLIDE, 2);
    window settings = windows.window_2d();
    windows.give_unbatched(engine->op_contiguous(
        call, engine->op_im2col(call, windows.batched(windows.input), &settings)));
}

void fold_images(Call &call) {
    Pooling windows(call, WINDOWS_SLIDE, 2);
    windows.lacks_batch = windows.input->layout.rank == 2;
    window settings = windows.window_2d();
    const auto *along = windows.settings.along;
    windows.give_unbatched(engine->op_col2im(call, windows.batched(windows.input), along[0].outputs,
                                             along[1].outputs, &settings));
}

} // namespace

void install_pooling(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"max_pool2d_with_indices max_pool2d_with_indices.out", maximum(WINDOWS_SLIDE, 2)},
        {"max_pool3d_with_indices max_pool3d_with_indices.out", maximum(WINDOWS_SLIDE, 3)},
        {"adaptive_max_pool2d.out", maximum(WINDOWS_ADAPT, 2)},
        {"adaptive_max_pool3d.out", maximum(WINDOWS_ADAPT, 3)},
        {"fractional_max_pool2d.output", maximum(WINDOWS_FRACTIONAL, 2)},
        {"fractional_max_pool3d.output", maximum(WINDOWS_FRACTIONAL, 3)},
        {"avg_pool2d avg_pool2d.out", average(WINDOWS_SLIDE, 2)},
        {"avg_pool3d.out", average(WINDOWS_SLIDE, 3)},
        {"_adaptive_avg_pool2d adaptive_avg_pool2d.out", average(WINDOWS_ADAPT, 2)},
        {"_adaptive_avg_pool3d adaptive_avg_pool3d.out", average(WINDOWS_ADAPT, 3)},
        {"max_pool2d_with_indices_backward avg_pool2d_backward", pool_backward(WINDOWS_SLIDE, 2)},
        {"max_pool3d_with_indices_backward avg_pool3d_backward.grad_input", pool_backward(WINDOWS_SLIDE, 3)},
        {"adaptive_max_pool2d_backward.grad_input _adaptive_avg_pool2d_backward", pool_backward(WINDOWS_ADAPT, 2)},
        {"adaptive_max_pool3d_backward.grad_input _adaptive_avg_pool3d_backward", pool_backward(WINDOWS_ADAPT, 3)},
        {"fractional_max_pool2d_backward.grad_input", pool_backward(WINDOWS_FRACTIONAL, 2)},
        {"fractional_max_pool3d_backward", pool_backward(WINDOWS_FRACTIONAL, 3)},
        {"max_unpool2d max_unpool2d.out", unpool(2)},
        {"max_unpool3d max_unpool3d.out", unpool(3)},
        {"im2col im2col.out", unfold_images},
        {"col2im col2im.out", fold_images},
    });
    // clang-format on
}

} // namespace anygpu
