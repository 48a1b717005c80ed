#include "ops/norms.h"

#include "ops/creation.h"
#include "ops/pointwise.h"
#include "ops/reductions.h"

static dimension_set last_dimensions(const struct view *input, int count) {
    return EVERY_DIMENSION << (input->layout.rank > count ? input->layout.rank - count : 0);
}

const struct view *op_layer_norm(struct frame *frame, const struct view *input, int dimensions,
                                 const struct view *weight, const struct view *bias, double epsilon,
                                 struct moments *moments) {
    dimension_set row = last_dimensions(input, dimensions);
    const struct view *wide = op_widen(frame, input);
    moments->mean = op_reduce(frame, REDUCE_MEAN, wide, row);
    const struct view *centered = OP(frame, sub, wide, moments->mean);
    const struct view *variance =
        op_reduce(frame, REDUCE_MEAN, OP(frame, mul, centered, centered), row);
    moments->inverse_deviation = OP(frame, rsqrt, OP(frame, add, variance, REAL(epsilon)));

    const struct view *result = OP(frame, mul, centered, moments->inverse_deviation);
    result = weight ? OP(frame, mul, result, weight) : result;
    result = bias ? OP(frame, add, result, bias) : result;
    return op_contiguous(frame, op_cast(frame, result, input->dtype));
}

static const struct view *normalized(struct frame *frame, const struct view *input,
                                     const struct moments *moments) {
    return OP(frame, mul, OP(frame, sub, input, moments->mean), moments->inverse_deviation);
}

static const struct view *sum_over_rows(struct frame *frame, const struct view *terms,
                                        dimension_set row) {
    return op_drop_dimensions(frame, op_reduce(frame, REDUCE_SUM, terms, ~row), ~row);
}

void op_layer_norm_gradients(struct frame *frame, const struct view *gradient,
                             const struct view *input, int dimensions, const struct view *weight,
                             const struct moments *moments, const bool wanted[3],
                             const struct view *results[3]) {
    dimension_set row = last_dimensions(input, dimensions);
    if (wanted[0]) {
        const struct view *unit = normalized(frame, input, moments);
        const struct view *slope = op_widen(frame, gradient);
        slope = weight ? OP(frame, mul, slope, weight) : slope;
        const struct view *along = op_reduce(frame, REDUCE_MEAN, OP(frame, mul, slope, unit), row);
        slope = OP(frame, sub, OP(frame, sub, slope, op_reduce(frame, REDUCE_MEAN, slope, row)),
                   OP(frame, mul, unit, along));
        results[0] = op_contiguous(
            frame, op_cast(frame, OP(frame, mul, slope, moments->inverse_deviation), input->dtype));
    }
    /* These run down the columns, so normalizing again is cheaper than storing it. */
    if (wanted[1])
        results[1] =
            sum_over_rows(frame, OP(frame, mul, normalized(frame, input, moments), gradient), row);
    if (wanted[2])
        results[2] = sum_over_rows(frame, op_widen(frame, gradient), row);
}
