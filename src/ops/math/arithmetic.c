#include "ops/math/arithmetic.h"

#include "base/arithmetic.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "stream/storage.h"

#include <math.h>

const struct view *op_divide(struct frame *frame, enum division division,
                             const struct view *dividend, const struct view *divisor) {
    if (dtype_is_float(dividend->dtype) || dtype_is_float(divisor->dtype)) {
        static const enum function rows[] = {FUNCTION_div, FUNCTION_floor_divide, FUNCTION_fmod,
                                             FUNCTION_remainder};
        /* A remainder magnifies any difference in the divisor, and PyTorch rounds that first. */
        if (division >= TRUNCATED_REMAINDER && divisor->kind == VIEW_NUMBER &&
            is_narrow_float(dividend->dtype))
            divisor = op_full(frame, view_stream(dividend), dividend->dtype, &(struct layout){0},
                              divisor);
        const struct view *result =
            op_pointwise(frame, rows[division], (const struct view *[]){dividend, divisor});
        return division == TRUNCATED_QUOTIENT ? OP(frame, trunc, result) : result;
    }
    if (divisor->kind == VIEW_NUMBER && divisor->number.integer == 0)
        return frame_reject(frame, "an integer cannot be divided by zero");
    const struct view *quotient =
        OP(frame, integer_quotient, dividend, divisor,
           BOOLEAN(division == FLOORED_QUOTIENT || division == FLOORED_REMAINDER));
    if (quotient->dtype == AG_BOOL)
        return frame_reject(frame, "bool tensors cannot be divided");
    if (divisor->kind != VIEW_NUMBER)
        op_require(frame, quotient, divisor, "ZeroDivisionError: an integer was divided by zero");
    return division <= FLOORED_QUOTIENT ? quotient
                                        : OP_AS(frame, quotient->dtype, add_scaled, dividend,
                                                OP(frame, neg, quotient), divisor);
}

const struct view *op_next_after(struct frame *frame, const struct view *input,
                                 const struct view *towards) {
    if (!frame_require_float(frame, input, "input") || towards->dtype != input->dtype ||
        !towards->storage)
        return frame_reject(frame, "the operands must be tensors of one dtype");
    const struct view *from = op_bits(frame, input), *to = op_bits(frame, towards);
    const struct view *sign = INTEGER(-(INT64_MAX >> (64 - 8 * dtypes[input->dtype].size)) - 1),
                      *digits = INTEGER(~sign->number.integer);
    const struct view *from_size = OP(frame, bitwise_and, from, digits),
                      *to_size = OP(frame, bitwise_and, to, digits);
    const struct view *shrinks = OP(frame, logical_or, OP(frame, gt, from_size, to_size),
                                    OP(frame, lt, OP(frame, bitwise_xor, from, to), INTEGER(0)));
    const struct view *next =
        OP(frame, add_scaled, OP(frame, add, from, INTEGER(1)), shrinks, INTEGER(-2));
    const struct view *off_zero =
        OP(frame, bitwise_or, OP(frame, bitwise_and, to, sign), OP(frame, nonzero, to_size));
    next = OP(frame, where, OP(frame, eq, from_size, INTEGER(0)), off_zero,
              OP(frame, where, OP(frame, eq, from, to), to, next));
    next = OP(frame, where, OP(frame, isnan, input), from,
              OP(frame, where, OP(frame, isnan, towards), to, next));
    struct view *result = frame_alias(frame, next);
    result->dtype = input->dtype;
    return result;
}

const struct view *op_nan_to_num(struct frame *frame, const struct view *input,
                                 const double replacements[3]) {
    static const enum function tests[] = {FUNCTION_isnan, FUNCTION_isposinf, FUNCTION_isneginf};
    const struct view *result = input;
    for (int i = 0; i < LENGTH(tests) && dtype_is_float(input->dtype); i++)
        result =
            OP(frame, where, op_pointwise(frame, tests[i], &input), REAL(replacements[i]), result);
    return result;
}

const struct view *op_round_to_places(struct frame *frame, const struct view *input, int places) {
    frame_require_float(frame, input, "input");
    return OP(frame, round_to_step, input, REAL(pow(10, fmax(places, 0))),
              REAL(pow(10, fmax(-(double)places, 0))));
}

const struct view *op_chain_rule(struct frame *frame, const struct view *gradient,
                                 enum function derivative, bool masks,
                                 const struct view *const *operands) {
    frame_require_float(frame, gradient, "gradient");
    const struct view *derivatives =
        op_pointwise_as(frame, wide_dtype(gradient->dtype), derivative, operands);
    return masks ? OP_AS(frame, gradient->dtype, slope_gradient, gradient, derivatives)
                 : OP_AS(frame, gradient->dtype, mul, gradient, derivatives);
}

const struct view *op_cross(struct frame *frame, const struct view *first,
                            const struct view *second, int dimension) {
    struct layout shape = first->layout;
    if (!frame_wrap_dimension(frame, &dimension, shape.rank) || shape.rank == 0 ||
        second->layout.rank != shape.rank || shape.sizes[dimension] != 3 ||
        second->layout.sizes[dimension] != 3 || !broadcast_shape(frame, &shape, &second->layout))
        return frame_reject(frame, "the vectors must have three elements");
    const struct view *result = op_empty(frame, view_stream(first), first->dtype, &shape);
    for (int i = 0; i < 3; i++) {
        const struct view *products[2];
        for (int turn = 0; turn < 2; turn++)
            products[turn] = OP(frame, mul, op_select(frame, first, dimension, (i + 1 + turn) % 3),
                                op_select(frame, second, dimension, (i + 2 - turn) % 3));
        op_pointwise_into(frame, op_select(frame, result, dimension, i), FUNCTION_sub, products);
    }
    return result;
}

enum function op_power_function(ag_dtype base, const struct view *exponent) {
    if (exponent->kind != VIEW_NUMBER || !dtype_is_float(base))
        return FUNCTION_pow;
    double value =
        dtype_is_float(exponent->dtype) ? exponent->number.real : (double)exponent->number.integer;
    return value == 0.5    ? FUNCTION_sqrt
           : value == -0.5 ? FUNCTION_rsqrt
           : value == 2    ? FUNCTION_square
           : value == 3    ? FUNCTION_cube
                           : FUNCTION_pow;
}
