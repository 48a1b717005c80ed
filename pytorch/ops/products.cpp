// Matrix products and convolution.
#include "pytorch/dispatch/kernel.h"
#include "pytorch/ops/precision.h"

#include <ATen/ops/addr_native.h>

namespace anygpu {
namespace {

// ---- Products

// Products of integers have no tiled kernel, and the engine's CPU has only a plain one for float64.
// Beyond this many multiplications,
// PyTorch's CPU is faster than the engine's, and than a GPU that would hand the work to the
// engine's.
constexpr double MOST_UNTILED_PRODUCTS = 1 << 27;

void require_quick(ag_dtype dtype, int64_t elements, int64_t uses) {
    Call::require(dtype == AG_FLOAT32 || dtype == AG_FLOAT16 || dtype == AG_BFLOAT16 ||
                  static_cast<double>(elements) * static_cast<double>(uses) <=
                      MOST_UNTILED_PRODUCTS ||
                  engine->device_has_float64_units(open_device()));
}

void take_factors(Call &call, const view *left, const view *right, int left_rank, int right_rank) {
    Call::require(left->layout.rank == left_rank && right->layout.rank == right_rank &&
                  (left_rank < 3 || left->layout.sizes[0] == right->layout.sizes[0]));
    require_quick(left->dtype, view_count(left),
                  right_rank > 1 ? right->layout.sizes[right_rank - 1] : 1);
    follow_precision(call, left);
}

// Whether a product of 16-bit floats is to stay float32.
bool stays_wide(const Call &call, const view *factor) {
    const c10::IValue &asked = call["out_dtype?"];
    if (asked.isNone() || asked.toScalarType() == torch_dtype(factor->dtype))
        return false;
    Call::require(asked.toScalarType() == c10::kFloat &&
                      c10::isReducedFloatingType(torch_dtype(factor->dtype)),
                  "out_dtype must be the operands' own, or float32 for 16-bit floats");
    return true;
}

Handler product(int left_rank, int right_rank) {
    return [=](Call &call) {
        const view *left = call.tensor(call[0]), *right = call.tensor(call[1]);
        take_factors(call, left, right, left_rank, right_rank);
        call.give((stays_wide(call, left) ? engine->op_wide_matmul : engine->op_matmul)(call, left,
                                                                                        right));
    };
}

Handler add_product(int left_rank, int right_rank) {
    return [=](Call &call) {
        const view *addend = call.tensor(call[0]), *left = call.tensor(call[1]),
                   *right = call.tensor(call[2]);
        take_factors(call, left, right, left_rank, right_rank);
        bool is_wide = stays_wide(call, left);
        Call::require(holds_floats(left) &&
                      (addend->dtype == left->dtype || (is_wide && addend->dtype == AG_FLOAT32)));
        call.give((is_wide ? engine->op_wide_addmm : engine->op_addmm)(
            call, addend, left, right, call.operand(call["beta"]), call.operand(call["alpha"])));
    };
}

// PyTorch's own composition of _grouped_mm wants strides that suit CUDA, and leaves unused rows as
// it found them.
void grouped_product(Call &call) {
    const view *left = call.tensor("self"), *right = call.tensor("mat2"),
               *ends = call.tensor("offs");
    Call::require(call["bias"].isNone() && holds_floats(left) && left->dtype != AG_FLOAT64 &&
                  (!ends || ends->dtype == AG_INT32));
    if (!ends) {
        product(3, 3)(call);
        return;
    }
    call.give(engine->op_grouped_matmul(call, left, right, ends,
                                        stays_wide(call, left) ? AG_FLOAT32 : left->dtype));
    check(call.status()); // the CPU would take ends that are out of order, and leave gaps
}

// PyTorch's own composition of addr rounds each term, which matters only to 16-bit floats.
void add_outer_product(Call &call) {
    const at::Tensor &self = call["self"].toTensor();
    if (!c10::isReducedFloatingType(self.scalar_type()) ||
        self.scalar_type() != call["vec1"].toTensor().scalar_type()) {
        call.give_value(at::native::math_addr(self, call["vec1"].toTensor(),
                                              call["vec2"].toTensor(), call["beta"].toScalar(),
                                              call["alpha"].toScalar()));
        return;
    }
    const view *left = call.tensor("vec1"), *right = call.tensor("vec2");
    take_factors(call, left, right, 1, 1);
    call.give(engine->op_addmm(call, call.tensor("self"), engine->op_unsqueeze(call, left, 1),
                               engine->op_unsqueeze(call, right, 0), call.operand(call["beta"]),
                               call.operand(call["alpha"])));
}

// A sum of products is one product, with the batches side by side.
void add_summed_products(Call &call) {
    const view *addend = call.tensor("self"), *left = call.tensor("batch1"),
               *right = call.tensor("batch2");
    take_factors(call, left, right, 3, 3);
    require_one_dtype({addend, left});
    Call::require(holds_floats(left) && left->layout.sizes[2] == right->layout.sizes[1]);
    call.give(engine->op_addmm(
        call, addend,
        engine->op_merge_dimensions(call, engine->op_transpose(call, left, 0, 1), 1, 2),
        engine->op_merge_dimensions(call, right, 0, 2), call.operand(call["beta"]),
        call.operand(call["alpha"])));
}

// ---- Convolution

// One value stands for every spatial dimension.
void read_per_axis(const c10::IValue &value, int axes, int32_t *settings) {
    c10::DimVector given = value.toDimVector();
    Call::require(given.size() == 1 || static_cast<int>(given.size()) == axes);
    for (int axis = 0; axis < axes; axis++) {
        int64_t setting = given[axis % given.size()];
        settings[axis] = static_cast<int32_t>(setting);
        Call::require(settings[axis] == setting);
    }
}

// Reads a convolution's settings, and chooses the strides of its results. PyTorch has already made
// a 2-d convolution of a 1-d one.
convolution read_convolution(Call &call, const view *input, const view *weight) {
    convolution settings{input->layout.rank - 2};
    Call::require(settings.axes == 2 || settings.axes == 3);
    require_quick(input->dtype, view_count(input),
                  view_count(weight) / std::max<int64_t>(input->layout.sizes[1], 1));
    read_per_axis(call["stride"], settings.axes, settings.stride);
    read_per_axis(call["padding"], settings.axes, settings.padding);
    read_per_axis(call["dilation"], settings.axes, settings.dilation);
    settings.groups = call.integer("groups");
    settings.transposed = call.flag("transposed");
    if (settings.transposed)
        read_per_axis(call["output_padding"], settings.axes, settings.output_padding);
    for (const char *name : {"input", "weight"})
        settings.channels_last |=
            call[name].toTensor().suggest_memory_format() != c10::MemoryFormat::Contiguous;
    call.lay_out(settings.channels_last ? Call::CHANNELS_LAST : Call::CONTIGUOUS);
    follow_precision(call, input, true);
    return settings;
}

void convolution_forward(Call &call) {
    const view *input = call.tensor("input"), *weight = call.tensor("weight"),
               *bias = call.tensor("bias");
    require_one_dtype({input, weight, bias});
    convolution settings = read_convolution(call, input, weight);
    call.give(engine->op_convolution(call, input, weight, bias, &settings));
}

void convolution_backward(Call &call) {
    const view *gradient = call.tensor("grad_output"), *input = call.tensor("input"),
               *weight = call.tensor("weight"), *results[3];
    require_one_dtype({gradient, input, weight});
    convolution settings = read_convolution(call, input, weight);
    c10::List<bool> mask = call["output_mask"].toBoolList();
    const bool wanted[] = {mask[0], mask[1], mask[2]};
    engine->op_convolution_gradients(call, gradient, input, weight, &settings, wanted, results);
    for (const view *result : results)
        call.give(result);
}

} // namespace

void install_products(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"dot vdot", product(1, 1)},
        {"mv", product(2, 1)},
        {"mm mm.out mm.dtype mm.dtype_out", product(2, 2)},
        {"bmm bmm.out bmm.dtype bmm.dtype_out", product(3, 3)},
        {"addmv addmv_ addmv.out", add_product(2, 1)},
        {"addmm addmm_ addmm.out addmm.dtype addmm.dtype_out", add_product(2, 2)},
        {"baddbmm baddbmm_ baddbmm.out baddbmm.dtype baddbmm.dtype_out", add_product(3, 3)},
        {"_grouped_mm", grouped_product},
        {"convolution_overrideable", convolution_forward, "output_padding"},
        {"convolution_backward_overrideable", convolution_backward, "output_padding"},
        {"addr", add_outer_product},
        {"addbmm addbmm_ addbmm.out", add_summed_products},
    });
    // clang-format on
}

} // namespace anygpu
