/* The rest of C's math library, for GPUs. It is written once for `real`, which is f32 or f64: the
 * generator gives each literal that precision's suffix. Only kernels that use it include it. One
 * may have both precisions, so each function here, and in the files after it, takes a `real`. */

FUNCTION real with_magnitude(real size, real sign) { return with_sign_of(magnitude(size), sign); }

/* A power of two, which may be outside the range of `real`. */
FUNCTION real doubled(real x, i32 times) {
    return scaled(scaled(x, times >> 1), times - (times >> 1));
}

FUNCTION real arc_tangent(real y, real x) {
    if (is_nan(x) || is_nan(y))
        return x + y;
    bool steep = magnitude(y) > magnitude(x);
    real small = magnitude(steep ? x : y), large = magnitude(steep ? y : x);
    real ratio = small == 0.0 ? small : small == large ? real(1.0) : quotient(small, large);
    bool turned = ratio > 0.4142;
    ratio = turned ? (ratio - 1.0) / (ratio + 1.0) : ratio;
    real sum = 0.0;
    for (i32 term = BY_PRECISION(19, 43); term > 1; term -= 2)
        sum = -(sum + 1.0 / real(term)) * (ratio * ratio);
    real angle = ratio + ratio * sum + (turned ? 0.25 * PI : 0.0);
    angle = steep ? 0.5 * PI - angle : angle;
    return with_magnitude(with_sign_of(real(1.0), x) < 0.0 ? PI - angle : angle, y);
}

FUNCTION real other_leg(real x) { return square_root((1.0 - x) * (1.0 + x)); }
FUNCTION real arc_sine(real x) { return arc_tangent(x, other_leg(x)); }
FUNCTION real arc_cosine(real x) { return arc_tangent(other_leg(x), x); }

/* e^x / 2, which is finite for a little longer than e^x */
FUNCTION real half_exponential(real x) {
    real root = exponential(0.5 * x);
    return (0.5 * root) * root;
}

FUNCTION real hyperbolic_sine(real x) {
    real size = magnitude(x), growth = exponential_less_one(size);
    return with_magnitude(
        size < 20.0 ? 0.5 * (growth + growth / (growth + 1.0)) : half_exponential(size), x);
}

FUNCTION real hyperbolic_cosine(real x) {
    real size = magnitude(x), whole = exponential(size);
    return size < 20.0 ? 0.5 * (whole + quotient(real(1.0), whole)) : half_exponential(size);
}

FUNCTION real area_sine(real x) {
    real size = magnitude(x), square = size * size;
    if (size > 1.0e9)
        return with_magnitude(logarithm(size) + LOGARITHM_OF_2, x);
    return with_magnitude(logarithm_of_one_plus(size + square / (1.0 + square_root(1.0 + square))),
                          x);
}

FUNCTION real area_cosine(real x) {
    real excess = x - 1.0;
    if (x > 1.0e9)
        return logarithm(x) + LOGARITHM_OF_2;
    return x < 1.0 ? UNDEFINED
                   : logarithm_of_one_plus(excess + square_root(excess * (excess + 2.0)));
}

FUNCTION real area_tangent(real x) {
    real size = magnitude(x);
    return with_magnitude(0.5 * logarithm_of_one_plus(quotient(2.0 * size, 1.0 - size)), x);
}

/* These two are exact at the powers of their bases. */
FUNCTION real binary_logarithm(real x) {
    if (!(x > 0.0 && x < ENDLESS))
        return logarithm(x);
    real exponent = exponent_of(x);
    return exponent + logarithm(doubled(x, -i32(exponent))) * (1.0 / LOGARITHM_OF_2);
}

FUNCTION real decimal_logarithm(real x) {
    real result = logarithm(x) * 0.434294481903251827651, whole = round_to_even(result);
    if (!(magnitude(whole) <= 18.0))
        return result;
    real ten_to_whole = real(integer_power(i64(10), sign_extended(i32(magnitude(whole)))));
    return x == (whole < 0.0 ? quotient(real(1.0), ten_to_whole) : ten_to_whole) ? whole + 0.0
                                                                                 : result;
}

FUNCTION real hypotenuse(real x, real y) {
    if (magnitude(x) == ENDLESS || magnitude(y) == ENDLESS)
        return ENDLESS;
    real large = magnitude(magnitude(x) > magnitude(y) ? x : y);
    i32 exponent = large > 0.0 ? i32(exponent_of(large)) : 0;
    real first = doubled(x, -exponent), second = doubled(y, -exponent);
    return doubled(square_root(first * first + second * second), exponent);
}

/* Long division, in which each subtraction is exact. */
FUNCTION real truncated_remainder(real x, real y) {
    real rest = magnitude(x), step = magnitude(y);
    if (!(rest < ENDLESS && step > 0.0))
        return UNDEFINED;
    for (i32 digit = 0; digit < BY_PRECISION(280, 2100) && rest >= step; digit++) {
        i32 shift = i32(exponent_of(rest) - exponent_of(step));
        rest = rest - doubled(step, doubled(step, shift) > rest ? shift - 1 : shift);
    }
    return with_magnitude(rest, x);
}

/* The n for which |x| / 2^n is in [1/2, 1). x is finite, and not zero. */
FUNCTION i32 exponent_above(real x) {
    i32 exponent = i32(exponent_of(magnitude(x)));
    return doubled(magnitude(x), -exponent) < 1.0 ? exponent : exponent + 1;
}
