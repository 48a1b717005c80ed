#include "ops/nn/activations.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/reordering.h"

#include <math.h>

const struct view *op_softmax(struct frame *frame, const struct view *input, int dimension,
                              bool logarithm) {
    if (!frame_require_float(frame, input, "input") ||
        !frame_wrap_dimension(frame, &dimension, input->layout.rank))
        return &failed_view;
    if (view_count(input) == 0)
        return op_clone(frame, input, input->dtype);
    dimension_set along = 1u << dimension;
    const struct view *shifted =
        OP(frame, sub, input, op_reduce_wide(frame, REDUCE_MAXIMUM, input, along));
    const struct view *weights = OP(frame, exp, shifted);
    const struct view *total = op_reduce(frame, REDUCE_SUM, weights, along);
    return logarithm ? OP_AS(frame, input->dtype, sub, shifted, OP(frame, log, total))
                     : OP_AS(frame, input->dtype, div, weights, total);
}

const struct view *op_softmax_gradient(struct frame *frame, const struct view *gradient,
                                       const struct view *result, int dimension, bool logarithm) {
    if (!frame_wrap_dimension(frame, &dimension, result->layout.rank))
        return &failed_view;
    dimension_set along = 1u << dimension;
    ag_dtype dtype = result->dtype, wide = wide_dtype(dtype);
    if (logarithm) {
        const struct view *total = op_reduce_wide(frame, REDUCE_SUM, gradient, along);
        return OP_AS(frame, dtype, sub, gradient,
                     OP(frame, mul, OP_AS(frame, wide, exp, result), total));
    }
    const struct view *mean =
        op_reduce(frame, REDUCE_SUM, OP_AS(frame, wide, mul, gradient, result), along);
    return OP_AS(frame, dtype, mul, result, OP(frame, sub, gradient, mean));
}

#define ROOT_OF_HALF 0.707106781186547524401
#define NORMAL_PEAK 0.398942280401432677940 /* 1 / sqrt(2 pi) */
/* (1 + tanh u) / 2 is the logistic function of 2 u, which is x (LINEAR + CUBIC x^2). */
#define GELU_LINEAR (4 * NORMAL_PEAK)
#define GELU_CUBIC (0.044715 * GELU_LINEAR)

/* The normal distribution function, or its approximation. */
static const struct view *gelu_gate(struct frame *frame, const struct view *input,
                                    bool approximate) {
    ag_dtype wide = wide_dtype(input->dtype);
    if (!approximate)
        return OP(frame, add_scaled, REAL(0.5),
                  OP(frame, erf, OP_AS(frame, wide, mul, input, REAL(ROOT_OF_HALF))), REAL(0.5));
    const struct view *factor = OP(frame, add_scaled, REAL(GELU_LINEAR),
                                   OP_AS(frame, wide, square, input), REAL(GELU_CUBIC));
    return OP(frame, sigmoid, OP(frame, mul, input, factor));
}

const struct view *op_gelu(struct frame *frame, const struct view *input, bool approximate) {
    frame_require_float(frame, input, "input");
    return OP_AS(frame, input->dtype, mul, input, gelu_gate(frame, input, approximate));
}

const struct view *op_gelu_gradient(struct frame *frame, const struct view *gradient,
                                    const struct view *input, bool approximate) {
    frame_require_float(frame, input, "input");
    const struct view *gate = gelu_gate(frame, input, approximate), *gate_derivative;
    const struct view *square = OP_AS(frame, gate->dtype, square, input);
    if (approximate)
        gate_derivative =
            OP(frame, sigmoid_gradient,
               OP(frame, add_scaled, REAL(GELU_LINEAR), square, REAL(3 * GELU_CUBIC)), gate);
    else
        gate_derivative =
            OP(frame, mul, OP(frame, exp, OP(frame, mul, square, REAL(-0.5))), REAL(NORMAL_PEAK));
    return OP_AS(frame, input->dtype, mul, gradient,
                 OP(frame, add_scaled, gate, gate_derivative, input));
}

const struct view *op_dropout_mask(struct frame *frame, const struct generator *generator,
                                   const struct view *input, int independent, double probability) {
    struct layout shape;
    layout_copy(&shape, &input->layout);
    for (int d = independent; d < shape.rank; d++)
        shape.sizes[d] = 1;
    return op_random_mask(frame, generator, &shape, 1 - probability);
}

const struct view *op_dropout(struct frame *frame, const struct view *input,
                              const struct view *mask, double scale) {
    return OP(frame, mul, OP(frame, mul, input, mask), REAL(scale));
}

const struct view *op_elu(struct frame *frame, const struct view *input, const struct elu *elu) {
    frame_require_float(frame, input, "input");
    const struct view *wide = op_widen(frame, input);
    const struct view *negative =
        OP(frame, mul, OP(frame, expm1, OP(frame, mul, wide, REAL(elu->input_scale))),
           REAL(elu->alpha));
    return OP_AS(frame, input->dtype, mul,
                 OP(frame, where, OP(frame, lt, wide, REAL(0)), negative, wide), REAL(elu->scale));
}

const struct view *op_elu_gradient(struct frame *frame, const struct view *gradient,
                                   const struct view *saved, bool is_result,
                                   const struct elu *elu) {
    const struct view *wide = op_widen(frame, saved), *depth = REAL(elu->alpha * elu->scale);
    const struct view *height =
        is_result
            ? OP(frame, add, wide, depth)
            : OP(frame, mul, OP(frame, exp, OP(frame, mul, wide, REAL(elu->input_scale))), depth);
    const struct view *derivative =
        OP(frame, where, OP(frame, le, wide, REAL(0)),
           OP(frame, mul, height, REAL(elu->input_scale)), REAL(elu->scale));
    return OP_AS(frame, gradient->dtype, mul, gradient, derivative);
}

/* Sets the values, and their gates in the wide dtype. */
static void open_gates(struct frame *frame, const struct view *input, int dimension,
                       const struct view **values, const struct view **gates) {
    int64_t size = frame_wrap_dimension(frame, &dimension, input->layout.rank)
                       ? term_count(&input->layout, 1u << dimension)
                       : 0;
    if (!frame_require_float(frame, input, "input") || size % 2)
        frame_reject(frame, "the size of dimension %d must be even", dimension);
    *values = op_narrow(frame, input, dimension, 0, size / 2);
    *gates = OP_AS(frame, wide_dtype(input->dtype), sigmoid,
                   op_narrow(frame, input, dimension, size / 2, size / 2));
}

const struct view *op_glu(struct frame *frame, const struct view *input, int dimension) {
    const struct view *values, *gates;
    open_gates(frame, input, dimension, &values, &gates);
    return OP_AS(frame, input->dtype, mul, values, gates);
}

const struct view *op_glu_gradient(struct frame *frame, const struct view *gradient,
                                   const struct view *input, int dimension) {
    const struct view *values, *gates;
    open_gates(frame, input, dimension, &values, &gates);
    const struct view *halves[] = {OP_AS(frame, input->dtype, mul, gradient, gates),
                                   OP_AS(frame, input->dtype, sigmoid_gradient,
                                         OP_AS(frame, gates->dtype, mul, gradient, values), gates)};
    return op_concatenate(frame, halves, 2, dimension);
}
