#include "ops/math/complex.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/math/matmul.h"
#include "stream/storage.h"

#include <math.h>

typedef struct complex_pair pair;

static pair constant(struct frame *frame, double real, double imaginary) {
    return (pair){frame_alias(frame, REAL(real)), frame_alias(frame, REAL(imaginary))};
}

/* A number cannot be computed with on its own, so both parts are made tensors on a tensor's device.
 */
static pair as_tensors(struct frame *frame, pair z, const struct view *beside) {
    const struct view **parts[] = {&z.real, &z.imaginary};
    for (int i = 0; i < 2; i++)
        if ((*parts[i])->kind == VIEW_NUMBER)
            *parts[i] =
                op_full(frame, view_stream(beside), beside->dtype, &(struct layout){0}, *parts[i]);
    return z;
}

static pair scaled(struct frame *frame, pair z, const struct view *factor) {
    return (pair){OP(frame, mul, z.real, factor), OP(frame, mul, z.imaginary, factor)};
}

static pair chosen(struct frame *frame, const struct view *condition, pair first, pair second) {
    return (pair){OP(frame, where, condition, first.real, second.real),
                  OP(frame, where, condition, first.imaginary, second.imaginary)};
}

static const struct view *is_zero(struct frame *frame, pair z) {
    return OP(frame, logical_not, OP(frame, logical_or, z.real, z.imaginary));
}
static const struct view *modulus(struct frame *frame, pair z) {
    return OP(frame, hypot, z.real, z.imaginary);
}
static pair times_i(struct frame *frame, pair z) {
    return (pair){OP(frame, neg, z.imaginary), z.real};
}
static pair over_i(struct frame *frame, pair z) {
    return (pair){z.imaginary, OP(frame, neg, z.real)};
}

static pair product(struct frame *frame, pair z, pair w) {
    return (pair){OP(frame, sub_scaled, OP(frame, mul, z.real, w.real), z.imaginary, w.imaginary),
                  OP(frame, add_scaled, OP(frame, mul, z.real, w.imaginary), z.imaginary, w.real)};
}

/* Complex division by Smith's method, whose intermediate values cannot overflow. */
static pair quotient(struct frame *frame, pair z, pair w) {
    const struct view *is_steep =
        OP(frame, lt, OP(frame, abs, w.real), OP(frame, abs, w.imaginary));
    z = chosen(frame, is_steep, over_i(frame, z), z);
    w = chosen(frame, is_steep, over_i(frame, w), w);
    const struct view *by_zero = OP(frame, eq, w.real, REAL(0)),
                      *ratio = OP(frame, div, w.imaginary, w.real);
    const struct view *divisor =
        OP(frame, where, by_zero, REAL(0), OP(frame, add_scaled, w.real, w.imaginary, ratio));
    z = chosen(frame, by_zero, z,
               (pair){OP(frame, add_scaled, z.real, z.imaginary, ratio),
                      OP(frame, sub_scaled, z.imaginary, z.real, ratio)});
    return (pair){OP(frame, div, z.real, divisor), OP(frame, div, z.imaginary, divisor)};
}

static pair reciprocal(struct frame *frame, pair z) {
    return quotient(frame, as_tensors(frame, constant(frame, 1, 0), z.real), z);
}

struct complex_pair op_polar(struct frame *frame, const struct view *sizes,
                             const struct view *angles) {
    return scaled(frame, (pair){OP(frame, cos, angles), OP(frame, sin, angles)}, sizes);
}

/* A factor of 0 wins over one that has overflowed, so that real arguments give real results. */
static const struct view *times_sine(struct frame *frame, const struct view *size,
                                     const struct view *angle) {
    return OP(frame, where, OP(frame, eq, angle, REAL(0)), angle,
              OP(frame, mul, size, OP(frame, sin, angle)));
}

static pair exponential(struct frame *frame, pair z) {
    const struct view *size = OP(frame, exp, z.real);
    return (pair){OP(frame, mul, size, OP(frame, cos, z.imaginary)),
                  times_sine(frame, size, z.imaginary)};
}

static pair exponential_less_one(struct frame *frame, pair z) {
    const struct view *dip =
        OP(frame, square, OP(frame, sin, OP(frame, mul, z.imaginary, REAL(0.5))));
    return (pair){OP(frame, sub_scaled,
                     OP(frame, mul, OP(frame, expm1, z.real), OP(frame, cos, z.imaginary)), dip,
                     REAL(2)),
                  times_sine(frame, OP(frame, exp, z.real), z.imaginary)};
}

static pair logarithm(struct frame *frame, pair z) {
    return (pair){OP(frame, log, modulus(frame, z)), OP(frame, atan2, z.imaginary, z.real)};
}

static pair logarithm_of_one_plus(struct frame *frame, pair z) {
    pair result = logarithm(frame, (pair){OP(frame, add, z.real, REAL(1)), z.imaginary});
    const struct view *growth = OP(frame, add_scaled, OP(frame, square, z.imaginary), z.real,
                                   OP(frame, add, z.real, REAL(2)));
    result.real = OP(frame, where, OP(frame, lt, modulus(frame, z), REAL(0.5)),
                     OP(frame, mul, OP(frame, log1p, growth), REAL(0.5)), result.real);
    return result;
}

static pair square_root(struct frame *frame, pair z) {
    const struct view *large =
        OP(frame, sqrt,
           OP(frame, add_scaled, OP(frame, mul, modulus(frame, z), REAL(0.5)),
              OP(frame, abs, z.real), REAL(0.5)));
    const struct view *small =
        OP(frame, div, OP(frame, abs, z.imaginary), OP(frame, mul, large, REAL(2)));
    small = OP(frame, where, OP(frame, isposinf, OP(frame, abs, z.imaginary)), large,
               OP(frame, where, is_zero(frame, z), large, small));
    pair root =
        chosen(frame, OP(frame, lt, z.real, REAL(0)), (pair){small, large}, (pair){large, small});
    return (pair){root.real, OP(frame, copysign, root.imaginary, z.imaginary)};
}

static pair power(struct frame *frame, pair z, pair w) {
    pair result = exponential(frame, product(frame, w, logarithm(frame, z)));
    result =
        chosen(frame, OP(frame, logical_and, is_zero(frame, z), OP(frame, gt, w.real, REAL(0))),
               constant(frame, 0, 0), result);
    return chosen(frame, is_zero(frame, w), constant(frame, 1, 0), result);
}

static pair hyperbolic_sine(struct frame *frame, pair z) {
    return (pair){OP(frame, mul, OP(frame, sinh, z.real), OP(frame, cos, z.imaginary)),
                  times_sine(frame, OP(frame, cosh, z.real), z.imaginary)};
}

static pair hyperbolic_cosine(struct frame *frame, pair z) {
    return (pair){OP(frame, mul, OP(frame, cosh, z.real), OP(frame, cos, z.imaginary)),
                  times_sine(frame, OP(frame, sinh, z.real), z.imaginary)};
}

/* The formula of tanh is divided through by cosh^2, so that large real parts give 1. */
static pair hyperbolic_tangent(struct frame *frame, pair z) {
    const struct view *tangent = OP(frame, tanh, z.real),
                      *secant = OP(frame, reciprocal, OP(frame, cosh, z.real));
    pair turn =
        scaled(frame, (pair){OP(frame, cos, z.imaginary), OP(frame, sin, z.imaginary)}, secant);
    const struct view *divisor =
        OP(frame, add, OP(frame, square, tangent), OP(frame, square, turn.real));
    return (pair){OP(frame, div, tangent, divisor),
                  OP(frame, div, OP(frame, mul, turn.real, turn.imaginary), divisor)};
}

static pair logistic(struct frame *frame, pair z) {
    pair growth = exponential(frame, scaled(frame, z, REAL(-1)));
    return reciprocal(frame, (pair){OP(frame, add, growth.real, REAL(1)), growth.imaginary});
}

static pair direction(struct frame *frame, pair z) {
    const struct view *size = OP(frame, where, is_zero(frame, z), REAL(1), modulus(frame, z));
    return (pair){OP(frame, div, z.real, size), OP(frame, div, z.imaginary, size)};
}

static pair partwise(struct frame *frame, enum function function, pair z, pair w) {
    return (pair){op_pointwise(frame, function, (const struct view *[]){z.real, w.real}),
                  op_pointwise(frame, function, (const struct view *[]){z.imaginary, w.imaginary})};
}

static pair either_part(struct frame *frame, enum function function, pair z, pair w) {
    pair parts = partwise(frame, function, z, w);
    return (pair){OP(frame, logical_or, parts.real, parts.imaginary)};
}

static pair of_one(struct frame *frame, enum function function, pair z) {
    switch (function) {
    case FUNCTION_abs:
        return (pair){modulus(frame, z)};
    case FUNCTION_angle:
        return (pair){OP(frame, atan2, z.imaginary, z.real)};
    case FUNCTION_isnan:
        return either_part(frame, function, z, z);
    case FUNCTION_logical_not:
        return (pair){is_zero(frame, z)};
    case FUNCTION_neg:
        return partwise(frame, function, z, z);
    case FUNCTION_sign:
        return direction(frame, z);
    case FUNCTION_reciprocal:
        return reciprocal(frame, z);
    case FUNCTION_square:
        return product(frame, z, z);
    case FUNCTION_cube:
        return product(frame, product(frame, z, z), z);
    case FUNCTION_sqrt:
        return square_root(frame, z);
    case FUNCTION_rsqrt:
        return reciprocal(frame, square_root(frame, z));
    case FUNCTION_exp:
        return exponential(frame, z);
    case FUNCTION_exp2:
        return exponential(frame, scaled(frame, z, REAL(M_LN2)));
    case FUNCTION_expm1:
        return exponential_less_one(frame, z);
    case FUNCTION_log:
        return logarithm(frame, z);
    case FUNCTION_log2:
        return scaled(frame, logarithm(frame, z), REAL(1 / M_LN2));
    case FUNCTION_log10:
        return scaled(frame, logarithm(frame, z), REAL(1 / M_LN10));
    case FUNCTION_log1p:
        return logarithm_of_one_plus(frame, z);
    case FUNCTION_sinh:
        return hyperbolic_sine(frame, z);
    case FUNCTION_cosh:
        return hyperbolic_cosine(frame, z);
    case FUNCTION_tanh:
        return hyperbolic_tangent(frame, z);
    case FUNCTION_sin:
        return over_i(frame, hyperbolic_sine(frame, times_i(frame, z)));
    case FUNCTION_cos:
        return hyperbolic_cosine(frame, times_i(frame, z));
    case FUNCTION_tan:
        return over_i(frame, hyperbolic_tangent(frame, times_i(frame, z)));
    case FUNCTION_sigmoid:
        return logistic(frame, z);
    default:
        return (pair){frame_reject(frame, "%s has no complex form", functions[function].name)};
    }
}

struct complex_pair op_complex(struct frame *frame, enum function function,
                               const struct complex_pair *operands) {
    int arity = functions[function].arity;
    const struct view *beside =
        operands[operands[0].real->kind == VIEW_NUMBER ? arity - 1 : 0].real;
    if (!frame_common_stream(frame, &beside, 1))
        return (pair){&failed_view};
    pair z = as_tensors(frame, operands[0], beside);
    if (arity == 1)
        return of_one(frame, function, z);
    pair w = function == FUNCTION_mul ? operands[1] : as_tensors(frame, operands[1], beside);
    switch (function) {
    case FUNCTION_add:
    case FUNCTION_sub:
        return partwise(frame, function, z, w);
    case FUNCTION_mul:
        return product(frame, z, w);
    case FUNCTION_div:
        return quotient(frame, z, w);
    case FUNCTION_pow:
        return power(frame, z, w);
    case FUNCTION_ne:
        return either_part(frame, FUNCTION_ne, z, w);
    case FUNCTION_eq:
        return (pair){OP(frame, logical_not, either_part(frame, FUNCTION_ne, z, w).real)};
    default:
        return of_one(frame, function, z);
    }
}

struct complex_pair op_complex_matmul(struct frame *frame, pair left, pair right) {
    return (pair){OP(frame, sub, op_matmul(frame, left.real, right.real),
                     op_matmul(frame, left.imaginary, right.imaginary)),
                  OP(frame, add, op_matmul(frame, left.real, right.imaginary),
                     op_matmul(frame, left.imaginary, right.real))};
}

static pair narrowed(struct frame *frame, pair z, int dimension, int64_t start, int64_t count) {
    return (pair){op_narrow(frame, z.real, dimension, start, count),
                  op_narrow(frame, z.imaginary, dimension, start, count)};
}

static void copy_pair(struct frame *frame, pair target, pair source) {
    if (view_count(target.real) == 0)
        return;
    op_copy_into(frame, target.real, source.real);
    op_copy_into(frame, target.imaginary, source.imaginary);
}

/* Halves are multiplied until one number is left. */
pair op_complex_product(struct frame *frame, pair z, int dimension) {
    if (!frame_wrap_dimension(frame, &dimension, z.real->layout.rank) || z.real->layout.rank == 0)
        return z;
    for (int64_t count; !frame_failed(frame) && (count = z.real->layout.sizes[dimension]) != 1;) {
        struct layout shape = z.real->layout;
        int64_t half = count / 2;
        shape.sizes[dimension] = count ? count - half : 1;
        pair halves[2], rest = {op_full(frame, view_stream(z.real), z.real->dtype, &shape, REAL(1)),
                                op_zeros(frame, z.real, z.real->dtype, &shape)};
        for (int side = 0; side < 2; side++)
            halves[side] = narrowed(frame, z, dimension, side * (count - half), half);
        copy_pair(frame, narrowed(frame, rest, dimension, 0, half),
                  op_complex(frame, FUNCTION_mul, halves));
        copy_pair(frame, narrowed(frame, rest, dimension, half, count % 2),
                  narrowed(frame, z, dimension, half, count % 2));
        z = rest;
    }
    return z;
}
