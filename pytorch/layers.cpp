// Matrix products, convolution, pooling and losses.
#include "kernel.h"

namespace anygpu {
namespace {

void require_one_dtype(std::initializer_list<const view *> operands) {
    for (const view *operand : operands)
        Call::require(!operand || operand->dtype == (*operands.begin())->dtype);
}

// ---- Products

// Only float32 has a tiled kernel. The others pass through a temporary of every single product,
// which takes no memory but must be one that could exist.
constexpr double MOST_UNTILED_PRODUCTS = 1 << 27;

void require_factors(const view *left, const view *right, int left_rank, int right_rank) {
    Call::require(left->layout.rank == left_rank && right->layout.rank == right_rank &&
                  (left_rank < 3 || left->layout.sizes[0] == right->layout.sizes[0]));
    double products = static_cast<double>(view_count(left)) *
                      static_cast<double>(right_rank > 1 ? right->layout.sizes[right_rank - 1] : 1);
    Call::require(left->dtype == AG_FLOAT32 || left->dtype == AG_FLOAT16 ||
                  left->dtype == AG_BFLOAT16 || products <= MOST_UNTILED_PRODUCTS);
}

Handler product(int left_rank, int right_rank) {
    return [=](Call &call) {
        const view *left = call.tensor(call[0]), *right = call.tensor(call[1]);
        require_factors(left, right, left_rank, right_rank);
        call.give(engine->op_matmul(call, left, right));
    };
}

Handler add_product(int left_rank, int right_rank) {
    return [=](Call &call) {
        const view *addend = call.tensor(call[0]), *left = call.tensor(call[1]),
                   *right = call.tensor(call[2]);
        require_factors(left, right, left_rank, right_rank);
        require_one_dtype({addend, left});
        Call::require(c10::isFloatingType(torch_dtype(left->dtype)));
        call.give(engine->op_add_product(call, addend, left, right, call.operand(call["beta"]),
                                         call.operand(call["alpha"])));
    };
}

// ---- Images

// One value stands for both dimensions, and none for `otherwise`.
void read_pair(const c10::IValue &value, int32_t pair[2], const int32_t otherwise[2]) {
    c10::DimVector given = value.isNone() ? c10::DimVector() : value.toDimVector();
    Call::require(given.size() <= 2);
    for (size_t axis = 0; axis < 2; axis++) {
        int64_t setting = given.empty() ? otherwise[axis] : given[axis % given.size()];
        pair[axis] = static_cast<int32_t>(setting);
        Call::require(pair[axis] == setting);
    }
}

image_settings settings_of(Call &call) {
    constexpr int32_t zeros[2] = {0, 0}, ones[2] = {1, 1};
    Call::require(call["divisor_override"].isNone());
    image_settings settings{};
    read_pair(call["kernel_size"], settings.window.size, zeros);
    read_pair(call["stride"], settings.window.stride, settings.window.size);
    read_pair(call["padding"], settings.window.padding, zeros);
    read_pair(call["dilation"], settings.window.dilation, ones);
    settings.ceil_mode = call.flag("ceil_mode");
    settings.exclude_padding =
        call["count_include_pad"].isBool() && !call.flag("count_include_pad");
    return settings;
}

// Of depth, height and width. One value stands for all, and images have no depth.
std::array<int32_t, 3> read_triple(const c10::IValue &value) {
    c10::DimVector given = value.toDimVector();
    Call::require(!given.empty() && given.size() <= 3);
    std::array<int32_t, 3> triple{};
    for (size_t axis = 0; axis < 3; axis++) {
        int64_t setting = given[(axis + 3 * given.size() - 3) % given.size()];
        triple.at(axis) = static_cast<int32_t>(setting);
        Call::require(triple.at(axis) == setting);
    }
    return triple;
}

// Of images or volumes. PyTorch has checked the shapes, and made two dimensions of one.
class Convolution {
  public:
    explicit Convolution(Call &given)
        : call(given), of_volumes(call["input"].toTensor().dim() == VOLUME_RANK) {
        auto strides = read_triple(call["stride"]), paddings = read_triple(call["padding"]),
             dilations = read_triple(call["dilation"]);
        window planes{
            {}, {strides[1], strides[2]}, {paddings[1], paddings[2]}, {dilations[1], dilations[2]}};
        settings = {{planes, call.integer("groups")}, strides[0], paddings[0], dilations[0]};
    }

    const view *apply(const view *input, const view *weight, const view *bias) const {
        return of_volumes ? engine->op_volume_conv(call, input, weight, bias, &settings)
                          : engine->op_conv(call, input, weight, bias, &settings.planes);
    }

    const view *apply_transposed(const view *input, const view *weight, const view *bias) const {
        return engine->op_transposed_conv(call, input, weight, bias, &settings,
                                          read_triple(call["output_padding"]).data());
    }

    const view *arranged(const view *gradient) const {
        return engine->op_conv_arrange_gradient(call, gradient, &settings.planes);
    }

    const view *input_gradient(const view *gradient, const view *weight,
                               const layout *input) const {
        return of_volumes
                   ? engine->op_volume_conv_input_gradient(call, gradient, weight, input, &settings)
                   : engine->op_conv_input_gradient(call, gradient, weight, input,
                                                    &settings.planes);
    }

    const view *weight_gradient(const view *gradient, const view *input,
                                const layout *weight) const {
        return of_volumes ? engine->op_volume_conv_weight_gradient(call, gradient, input, weight,
                                                                   &settings)
                          : engine->op_conv_weight_gradient(call, gradient, input, weight,
                                                            &settings.planes);
    }

  private:
    Call &call;
    bool of_volumes;
    volume_settings settings{};
};

void convolution(Call &call) {
    const view *input = call.tensor("input"), *weight = call.tensor("weight"),
               *bias = call.tensor("bias");
    require_one_dtype({input, weight, bias});
    Convolution conv(call);
    call.follow_format_of(call["input"].toTensor());
    call.follow_format_of(call["weight"].toTensor());
    call.give(call.flag("transposed") ? conv.apply_transposed(input, weight, bias)
                                      : conv.apply(input, weight, bias));
}

void convolution_backward(Call &call) {
    const view *gradient = call.tensor("grad_output"), *input = call.tensor("input"),
               *weight = call.tensor("weight");
    require_one_dtype({gradient, input, weight});
    Call::require(input->layout.rank == IMAGE_RANK || input->layout.rank == VOLUME_RANK);
    Convolution conv(call);
    c10::List<bool> wanted = call["output_mask"].toBoolList();
    if (call.flag("transposed")) { // the input and the output trade places
        call.give(wanted[0] ? conv.apply(gradient, weight, nullptr) : nullptr);
        call.give(wanted[1] ? conv.weight_gradient(input, gradient, &weight->layout) : nullptr);
    } else {
        const view *arranged = wanted[0] && wanted[1] ? conv.arranged(gradient) : gradient;
        call.give(wanted[0] ? conv.input_gradient(arranged, weight, &input->layout) : nullptr);
        call.give(wanted[1] ? conv.weight_gradient(arranged, input, &weight->layout) : nullptr);
    }
    call.give(wanted[2] ? engine->op_conv_bias_gradient(call, gradient) : nullptr);
}

// Pooling also takes one image without a batch.
struct Pooling {
    explicit Pooling(Call &given)
        : call(given), settings(settings_of(call)),
          single(call["self"].toTensor().dim() == IMAGE_RANK - 1) {
        call.follow_format_of(call["self"].toTensor());
        Call::require(call["self"].toTensor().dim() >= 3 && call["self"].toTensor().size(-3) > 0);
    }

    const view *images(const char *name) const {
        const view *tensor = call.tensor(name);
        return tensor && single ? engine->op_unsqueeze(call, tensor, 0) : tensor;
    }

    void give(const view *result) const {
        call.give(single ? engine->op_squeeze(call, result, 0) : result);
    }

    Call &call;
    image_settings settings;
    bool single;
};

void max_pool(Call &call) {
    Pooling pooling(call);
    const view *positions = nullptr;
    pooling.give(engine->op_max_pool(call, pooling.images("self"), &pooling.settings, &positions));
    Call::require(positions != nullptr);
    pooling.give(engine->op_cast(call, positions, AG_INT64));
}

void average_pool(Call &call) {
    Pooling pooling(call);
    pooling.give(engine->op_average_pool(call, pooling.images("self"), &pooling.settings));
}

void pool_backward(Call &call) {
    Pooling pooling(call);
    pooling.give(engine->op_pool_gradient(call, pooling.images("grad_output"),
                                          pooling.images("indices"),
                                          &pooling.images("self")->layout, &pooling.settings));
}

// ---- Losses

ag_reduction reduction_of(Call &call) {
    std::optional<ag_reduction> reduction = engine_reduction(call["reduction"].toInt());
    Call::require(reduction.has_value());
    return *reduction;
}

class_weighting weighting_of(Call &call, const view *input, const view *target) {
    const view *weights = call.tensor("weight");
    require_one_dtype({input, weights});
    Call::require(input->layout.rank == target->layout.rank + 1 && target->dtype == AG_INT64 &&
                  (!weights || (weights->layout.rank == 1 &&
                                weights->layout.sizes[0] ==
                                    input->layout.sizes[class_dimension(&input->layout)])));
    return {weights, call["ignore_index"].toInt()};
}

void nll_loss(Call &call) {
    const view *input = call.tensor("self"), *target = call.tensor("target"), *total = nullptr;
    class_weighting weighting = weighting_of(call, input, target);
    call.give(
        engine->op_weighted_nll_loss(call, input, target, &weighting, reduction_of(call), &total));
    call.give(total);
}

void nll_loss_backward(Call &call) {
    const view *input = call.tensor("self"), *target = call.tensor("target");
    class_weighting weighting = weighting_of(call, input, target);
    call.give(engine->op_weighted_nll_loss_gradient(
        call, call.tensor("grad_output"), &input->layout, target, &weighting, reduction_of(call),
        call.tensor("total_weight")));
}

void mse_loss(Call &call) {
    call.give(engine->op_distance_loss(call, DISTANCE_SQUARED, call.tensor("self"),
                                       call.tensor("target"), reduction_of(call)));
}

void mse_loss_backward(Call &call) {
    Call::require(call["self"].toTensor().sizes() == call["target"].toTensor().sizes());
    call.give(engine->op_distance_loss_gradient(call, DISTANCE_SQUARED, false,
                                                call.tensor("grad_output"), call.tensor("self"),
                                                call.tensor("target"), reduction_of(call)));
}

} // namespace

void install_layers(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"dot", product(1, 1)},
        {"mv", product(2, 1)},
        {"mm mm.out", product(2, 2)},
        {"bmm bmm.out", product(3, 3)},
        {"addmv addmv_ addmv.out", add_product(2, 1)},
        {"addmm addmm_ addmm.out", add_product(2, 2)},
        {"baddbmm baddbmm_ baddbmm.out", add_product(3, 3)},
        {"convolution_overrideable", convolution},
        {"convolution_backward_overrideable", convolution_backward},
        {"max_pool2d_with_indices", max_pool},
        {"avg_pool2d", average_pool},
        {"max_pool2d_with_indices_backward avg_pool2d_backward", pool_backward},
        {"nll_loss_forward nll_loss2d_forward", nll_loss},
        {"nll_loss_backward nll_loss2d_backward", nll_loss_backward},
        {"mse_loss", mse_loss},
        {"mse_loss_backward", mse_loss_backward},
    });
    // clang-format on
    install_norms(library);
    install_resampling(library);
}

} // namespace anygpu
