#include "ops/activations.h"

#include "ops/creation.h"
#include "ops/pointwise.h"
#include "ops/reductions.h"

const struct view *op_softmax(struct frame *frame, const struct view *input, int dimension,
                              bool logarithm) {
    if (!frame_require_float(frame, input, "input") ||
        !frame_wrap_dimension(frame, &dimension, input->layout.rank))
        return &failed_view;
    if (view_count(input) == 0)
        return op_clone(frame, input, input->dtype);
    dimension_set along = 1u << dimension;
    const struct view *wide = op_widen(frame, input);
    const struct view *shifted =
        OP(frame, sub, wide, op_reduce(frame, REDUCE_MAXIMUM, wide, along));
    const struct view *weights = OP(frame, exp, shifted);
    const struct view *total = op_reduce(frame, REDUCE_SUM, weights, along);
    return op_cast(frame,
                   logarithm ? OP(frame, sub, shifted, OP(frame, log, total))
                             : OP(frame, div, weights, total),
                   input->dtype);
}

const struct view *op_softmax_gradient(struct frame *frame, const struct view *gradient,
                                       const struct view *result, int dimension, bool logarithm) {
    if (!frame_wrap_dimension(frame, &dimension, result->layout.rank))
        return &failed_view;
    dimension_set along = 1u << dimension;
    ag_dtype dtype = result->dtype;
    gradient = op_widen(frame, gradient);
    result = op_widen(frame, result);
    if (logarithm) {
        const struct view *total = op_reduce(frame, REDUCE_SUM, gradient, along);
        return op_cast(
            frame, OP(frame, sub, gradient, OP(frame, mul, OP(frame, exp, result), total)), dtype);
    }
    const struct view *mean = op_reduce(frame, REDUCE_SUM, OP(frame, mul, gradient, result), along);
    return op_cast(frame, OP(frame, mul, result, OP(frame, sub, gradient, mean)), dtype);
}

const struct view *op_dropout_mask(struct frame *frame, const struct generator *generator,
                                   const struct view *input, int independent, double probability) {
    struct layout shape;
    layout_copy(&shape, &input->layout);
    for (int d = independent; d < shape.rank; d++)
        shape.sizes[d] = 1;
    return op_bernoulli(frame, generator, &shape, 1 - probability);
}

const struct view *op_dropout(struct frame *frame, const struct view *input,
                              const struct view *mask, double scale) {
    return OP(frame, mul, OP(frame, mul, input, mask), REAL(scale));
}
