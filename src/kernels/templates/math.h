/* Elementary functions in the kernel dialect, compiled into GPU kernels and the CPU's loops alike.
 * Drivers' own versions are too loose: Vulkan promises a sine to 2^-11, and only within pi.
 *
 * The polynomials are minimax fits or series, with relative errors under 2e-8. Nothing relies on
 * multiply_add being fused, or on subnormal numbers. Branches are few, so that the CPU's loops
 * vectorize. */

#define POSITIVE_INFINITY float_from_bits(0x7f800000u)
#define NOT_A_NUMBER float_from_bits(0x7fc00000u)
#define LN_2 0.693147181f
#define LOG2_E 1.44269504f
/* ln 2 in two parts; the first has so few bits that its small multiples are exact. */
#define LN_2_HIGH 0.693359375f
#define LN_2_LOW (-2.12194440e-4f)
#define MODERATE_ANGLE 8192.0f

/* NaN passes through. */
FUNCTION f32 bounded(f32 x, f32 low, f32 high) { return x < low ? low : x > high ? high : x; }

/* Adding this rounds a small number to a whole one, and leaves that in the sum's low bits. GPUs
 * round and convert at a fraction of the rate at which they add. */
#define ROUNDER 12582912.0f
FUNCTION i32 whole_in(f32 sum) { return i32(bits_of(sum) - 0x4b400000u); }

FUNCTION f32 with_sign_of(f32 size, f32 x) {
    return float_from_bits(bits_of(size) | (bits_of(x) & 0x80000000u));
}

#if USES_FLOAT16

#ifndef HIDDEN_ZERO
#define HIDDEN_ZERO 0u
#endif
FUNCTION u32 float16_bits(f32 x) { return converted_to_float16(x); }
FUNCTION f32 float16_value(u32 bits) { return converted_from_float16(bits); }
FUNCTION f32 nearest_float16(f32 x) { return float16_value(float16_bits(x) | HIDDEN_ZERO); }

#else

/* Adding a power of two that is 2^13 times larger drops the 13 bits that a float16 lacks. */
FUNCTION f32 nearest_float16(f32 x) {
    f32 size = magnitude(x);
    f32 step =
        float_from_bits(bits_of(bounded(size, 6.103515625e-5f, 65536.0f)) & 0x7f800000u) * 8192.0f;
    f32 rounded = (size + step) - step;
    return with_sign_of(rounded > 65504.0f ? POSITIVE_INFINITY : rounded, x);
}

/* `x` has been rounded. */
FUNCTION u32 float16_bits(f32 x) {
    f32 size = magnitude(x);
    u32 bits = size < 6.103515625e-5f ? u32(whole_in(size * 16777216.0f + ROUNDER))
                                      : (bits_of(size) >> 13) - (112u << 10);
    bits = size <= 65504.0f ? bits : is_nan(x) ? 0x7e00u : 0x7c00u;
    return bits | (bits_of(x) >> 16 & 0x8000u);
}

#if USES_FLOAT16_DECODING
FUNCTION f32 float16_value(u32 bits) { return converted_from_float16(bits); }
#else
FUNCTION f32 float16_value(u32 bits) {
    u32 size = bits & 0x7fffu;
    f32 normal = float_from_bits((size << 13) + ((size < 0x7c00u ? 112u : 224u) << 23));
    f32 value = size < 0x0400u ? f32(i32(size)) * (1.0f / 16777216.0f) : normal;
    return with_sign_of(value, float_from_bits(bits << 16));
}
#endif

#endif

#ifndef CONVERTS_TO_BFLOAT16
FUNCTION f32 nearest_bfloat16(f32 x) {
    u32 bits = bits_of(x);
    return is_nan(x) ? NOT_A_NUMBER
                     : float_from_bits((bits + 0x7fffu + (bits >> 16 & 1u)) & 0xffff0000u);
}
#endif

/* For n from -126 to 127 */
FUNCTION f32 two_to_the(i32 n) { return float_from_bits(u32(n + 127) << 23); }

/* The scale of a microscaling format, which is an exponent alone. The least is subnormal. */
FUNCTION f32 exponent_scale(u32 bits) {
    return float_from_bits(bits == 0u ? 1u << 22 : bits << 23);
}

/* x * 2^n for n from -252 to 254, in two steps so that the factors stay normal. */
FUNCTION f32 scaled(f32 x, i32 n) {
    i32 first = n >> 1;
    return x * two_to_the(first) * two_to_the(n - first);
}

/* The first 12 bits of x. The product of two such numbers is exact. */
FUNCTION f32 leading_bits(f32 x) { return float_from_bits(bits_of(x) & 0xfffff000u); }

#if USES_DIVISION

FUNCTION f32 moderate_quotient(f32 dividend, f32 by) { return quotient(dividend, by); }

#else

/* A driver's quotient may be a few units off in the last place, so that 49 / 49 is not 1. A step of
 * Newton's method mends that, given whole - first * second, for a product that is near `whole`. */
FUNCTION f32 residual(f32 whole, f32 first, f32 second) {
    f32 first_high = leading_bits(first), first_low = first - first_high;
    f32 second_high = leading_bits(second), second_low = second - second_high;
    f32 rest = multiply_add(-first_high, second_low, multiply_add(-first_high, second_high, whole));
    return multiply_add(-first_low, second_low, multiply_add(-first_low, second_high, rest));
}

/* Infinities, zeros and NaN spoil the step, and need none. */
FUNCTION f32 corrected(f32 estimate, f32 correction) {
    return magnitude(correction) < magnitude(estimate) ? estimate + correction : estimate;
}

/* For operands far from the ends of the range, where the residual or 1 / by would be subnormal. */
FUNCTION f32 moderate_quotient(f32 dividend, f32 by) {
    f32 inverse = rough_inverse(by), estimate = dividend * inverse;
    return corrected(estimate, residual(dividend, estimate, by) * inverse);
}

/* The n that brings x * 2^n near 1, as far as a normal factor can. */
FUNCTION i32 doublings_to_one(f32 x) { return max(127 - i32(bits_of(x) >> 23 & 0xffu), -126); }

FUNCTION f32 quotient(f32 dividend, f32 by) {
    i32 above = doublings_to_one(dividend), below = doublings_to_one(by);
    return scaled(moderate_quotient(dividend * two_to_the(above), by * two_to_the(below)),
                  max(below - above, -252));
}

FUNCTION f32 square_root(f32 x) {
    i32 doublings = doublings_to_one(x) >> 1;
    f32 moderate = x * two_to_the(2 * doublings), root = rough_square_root(moderate);
    return corrected(root, residual(moderate, root, root) * rough_inverse(root + root)) *
           two_to_the(-doublings);
}

#endif

/* (e^r - 1 - r) / r^2, for |r| <= ln 2 / 2 */
FUNCTION f32 curvature_near_zero(f32 r) {
    f32 sum = multiply_add(r, 0.00138825155f, 0.00836659875f);
    sum = multiply_add(sum, r, 0.0416672006f);
    sum = multiply_add(sum, r, 0.166665435f);
    return multiply_add(sum, r, 0.49999997f);
}

/* e^r - 1 */
FUNCTION f32 growth_near_zero(f32 r) { return multiply_add(curvature_near_zero(r), r * r, r); }

FUNCTION f32 less_doublings(f32 x, f32 doublings) {
    return multiply_add(doublings, -LN_2_LOW, multiply_add(doublings, -LN_2_HIGH, x));
}

FUNCTION f32 exponential(f32 x) {
    f32 finite = bounded(x, -110.0f, 90.0f);
    f32 rounded = multiply_add(finite, LOG2_E, ROUNDER);
    return scaled(1.0f + growth_near_zero(less_doublings(finite, rounded - ROUNDER)),
                  whole_in(rounded));
}

/* Where e^-x is too small or too large to be scaled in one step, the result is 1 or 0 anyway. */
FUNCTION f32 logistic(f32 x) {
    f32 finite = bounded(-x, -87.0f, 89.0f);
    f32 rounded = multiply_add(finite, LOG2_E, ROUNDER + 127.0f);
    f32 r = less_doublings(finite, rounded - (ROUNDER + 127.0f));
    f32 near = multiply_add(multiply_add(curvature_near_zero(r), r, 1.0f), r, 1.0f);
    return rough_inverse(multiply_add(near, float_from_bits(bits_of(rounded) << 23), 1.0f));
}

FUNCTION f32 hyperbolic_tangent(f32 x) {
    f32 twice = bounded(2.0f * magnitude(x), 0.0f, 20.0f);
    f32 rounded = multiply_add(twice, LOG2_E, ROUNDER);
    f32 doublings = rounded - ROUNDER, scale = scaled(1.0f, whole_in(rounded));
    f32 growth =
        multiply_add(scale, growth_near_zero(less_doublings(twice, doublings)), scale - 1.0f);
    return with_sign_of(moderate_quotient(growth, growth + 2.0f), x);
}

/* A positive x is significand_of(x) * 2^exponent_of(x), with the first within a factor of sqrt 2
 * of 1. Subnormal numbers are scaled up first. */
FUNCTION i32 bits_above_root_half(f32 x) {
    return i32(bits_of(x < 1.17549435e-38f ? x * 16777216.0f : x)) - 0x3f3504f3;
}
FUNCTION f32 exponent_of(f32 x) {
    return f32((bits_above_root_half(x) >> 23) - (x < 1.17549435e-38f ? 24 : 0));
}
FUNCTION f32 significand_of(f32 x) {
    return float_from_bits(u32((bits_above_root_half(x) & 0x007fffff) + 0x3f3504f3));
}

/* ln m = 2 atanh((m - 1) / (m + 1)), for a significand m */
FUNCTION f32 logarithm_near_one(f32 m) {
    f32 excess = m - 1.0f;
    f32 ratio = moderate_quotient(excess, m + 1.0f);
    f32 square = ratio * ratio;
    f32 sum = multiply_add(square, 2.0f / 9.0f, 2.0f / 7.0f);
    sum = multiply_add(sum, square, 2.0f / 5.0f);
    sum = multiply_add(sum, square, 2.0f / 3.0f);
    return multiply_add(ratio, multiply_add(sum, square, -excess), excess);
}

FUNCTION f32 logarithm(f32 x) {
    f32 exponent = exponent_of(x);
    f32 low = multiply_add(exponent, LN_2_LOW, logarithm_near_one(significand_of(x)));
    f32 result = multiply_add(exponent, LN_2_HIGH, low);
    result = x < POSITIVE_INFINITY ? result : x;
    result = x == 0.0f ? -POSITIVE_INFINITY : result;
    return x < 0.0f ? NOT_A_NUMBER : result;
}

/* The second factor makes up for the rounding of 1 + x. */
FUNCTION f32 logarithm_of_one_plus(f32 x) {
    f32 sum = 1.0f + x;
    f32 result = logarithm(sum) * quotient(x, sum - 1.0f);
    return sum == 1.0f || sum == POSITIVE_INFINITY ? x : result;
}

/* ln m - high, for a significand m and a `high` near ln m. It is logarithm_near_one's series, with
 * the ratio in two parts. */
FUNCTION f32 logarithm_less(f32 m, f32 high) {
    f32 excess = m - 1.0f, divisor_high = leading_bits(m + 1.0f);
    f32 ratio = moderate_quotient(excess, m + 1.0f), ratio_high = leading_bits(ratio);
    f32 remainder = excess - ratio_high * divisor_high - ratio_high * (m - (divisor_high - 1.0f));
    f32 ratio_low = remainder / (m + 1.0f);
    ratio = ratio_high + ratio_low;
    f32 square = ratio * ratio;
    f32 sum = multiply_add(square, 2.0f / 11.0f, 2.0f / 9.0f);
    sum = multiply_add(sum, square, 2.0f / 7.0f);
    sum = multiply_add(sum, square, 2.0f / 5.0f);
    sum = multiply_add(sum, square, 2.0f / 3.0f);
    return multiply_add(sum * square, ratio, 2.0f * ratio_high - high) + 2.0f * ratio_low;
}

/* x^y for a finite, positive x and a finite y. The result magnifies any error in y ln x, so the
 * shares of x's exponent and significand are each split, and most of each is an exact product. */
FUNCTION f32 power_of_positive(f32 x, f32 y) {
    if (y == round_down(y) && y > 0.0f && y <= 4.0f)
        return (y > 1.0f ? x * x : x) * (y > 3.0f ? x * x : y > 2.0f ? x : 1.0f);
    f32 finite = bounded(y, -1e15f, 1e15f), high = leading_bits(finite), low = finite - high;
    f32 exponent = exponent_of(x), significand = significand_of(x);
    f32 whole = round_to_even(high * exponent);
    f32 fraction = (high * exponent - whole) + low * exponent;

    f32 logarithm_high = leading_bits(logarithm_near_one(significand));
    f32 exact = high * logarithm_high;
    f32 rest = low * logarithm_high + finite * logarithm_less(significand, logarithm_high) +
               fraction * LN_2;
    f32 more = round_to_even((exact + rest) * LOG2_E);
    f32 reduced = bounded(less_doublings(exact, more) + rest, -0.5f, 0.5f);
    return scaled(1.0f + growth_near_zero(reduced), i32(bounded(whole + more, -252.0f, 254.0f)));
}

/* The special cases are those of C's pow, in either precision. */
#define DEFINE_POWER(real)                                                                         \
    FUNCTION real power(real x, real y) {                                                          \
        real size = magnitude(x);                                                                  \
        bool endless = magnitude(y) == POSITIVE_INFINITY;                                          \
        if (y == 0.0f || x == 1.0f || (size == 1.0f && endless))                                   \
            return 1.0f;                                                                           \
        if (is_nan(x) || is_nan(y))                                                                \
            return NOT_A_NUMBER;                                                                   \
        bool whole = round_down(y) == y;                                                           \
        real result = (size > 1.0f) == (y > 0.0f) ? POSITIVE_INFINITY : 0.0f;                      \
        if (size != 0.0f && size != POSITIVE_INFINITY && !endless)                                 \
            result = x < 0.0f && !whole ? NOT_A_NUMBER : power_of_positive(size, y);               \
        return whole && round_down(0.5f * y) != 0.5f * y ? with_sign_of(result, x) : result;       \
    }
DEFINE_POWER(f32)

FUNCTION i64 integer_power(i64 base, i64 exponent) {
    if (exponent < 0)
        return base != 1 && base != -1 ? i64(0) : (exponent & 1) == 0 ? i64(1) : base;
    i64 result = 1;
    for (; exponent > 0; exponent >>= 1) {
        result *= (exponent & 1) == 0 ? i64(1) : base;
        base *= base;
    }
    return result;
}

/* Drivers differ on the signed division of negatives, so these divide magnitudes. A divisor of 0
 * gives 0. */
FUNCTION u64 integer_magnitude(i64 x) { return x < 0 ? u64(0) - u64(x) : u64(x); }

FUNCTION i64 rounded_quotient(i64 dividend, i64 by, bool floors) {
    if (by == 0)
        return by;
    u64 size = integer_magnitude(dividend) / integer_magnitude(by);
    bool inexact = size * integer_magnitude(by) != integer_magnitude(dividend);
    return i64((dividend < 0) == (by < 0) ? size : floors && inexact ? ~size : u64(0) - size);
}

FUNCTION i64 common_divisor(i64 first, i64 second) {
    u64 divisor = integer_magnitude(first);
    for (u64 rest = integer_magnitude(second); rest != u64(0);) {
        u64 next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return i64(divisor);
}

FUNCTION i64 common_multiple(i64 first, i64 second) {
    return i64(
        integer_magnitude(rounded_quotient(first, common_divisor(first, second), false) * second));
}

/* sin(r + quadrant * pi / 2), for |r| <= pi / 4 */
FUNCTION f32 sine_in_quadrant(f32 r, i32 quadrant) {
    f32 square = r * r;
    f32 odd = multiply_add(square, -0.000195139626f, 0.00833215099f);
    odd = multiply_add(odd, square, -0.166666538f);
    f32 even = multiply_add(square, 2.44316543e-05f, -0.00138873036f);
    even = multiply_add(even, square, 0.0416666456f);
    even = multiply_add(even, square, -0.5f);
    f32 sine = multiply_add(odd * square, r, r), cosine = multiply_add(even, square, 1.0f);
    f32 result = (quadrant & 1) == 0 ? sine : cosine;
    return float_from_bits(bits_of(result) ^ (u32(quadrant) << 30 & 0x80000000u));
}

/* The binary digits of 2 / pi, in words, after one word of zeros. */
FUNCTION u32 two_over_pi_word(u32 word) {
    if (word < 4u)
        return word == 0u ? 0u : word == 1u ? 0xa2f9836eu : word == 2u ? 0x4e441529u : 0xfc2757d1u;
    return word == 4u   ? 0xf534ddc0u
           : word == 5u ? 0xdb629599u
           : word == 6u ? 0x3c439041u
                        : 0xfe5163abu;
}

FUNCTION u64 two_over_pi_from(u32 bit) {
    u64 pair = u64(two_over_pi_word(bit >> 5)) << 32 | u64(two_over_pi_word((bit >> 5) + 1u));
    return u64(u32(pair >> (32u - (bit & 31u))));
}

/* Payne and Hanek's reduction: only 96 digits of 2 / pi matter to x * 2 / pi modulo 4, which is
 * worked out with 62 bits after the point. */
FUNCTION f32 sinusoid_of_large(f32 x, i32 quarter_turns) {
    u32 biased_exponent = bits_of(x) >> 23 & 0xffu;
    if (biased_exponent == 0xffu)
        return NOT_A_NUMBER;
    u64 digits = u64((bits_of(x) & 0x007fffffu) | 0x00800000u);
    u32 bit = biased_exponent - 120u;
    u64 turns = (digits * two_over_pi_from(bit) << 32) + digits * two_over_pi_from(bit + 32u) +
                (digits * two_over_pi_from(bit + 64u) >> 32);
    turns = x < 0.0f ? u64(0) - turns : turns;
    u64 nearest = (turns + (u64(1) << 61)) >> 62;
    f32 r = f32(i64(turns - (nearest << 62))) * 3.40612158e-19f; /* pi / 2^63 */
    return sine_in_quadrant(r, i32(nearest) + quarter_turns);
}

/* sin(x + quarter_turns * pi / 2). Here pi / 2 is in four parts, of which the first three have
 * exact products with any count of turns below 2^13. */
FUNCTION f32 sinusoid(f32 x, i32 quarter_turns, bool known_moderate) {
    if (!known_moderate && !(magnitude(x) < MODERATE_ANGLE))
        return sinusoid_of_large(x, quarter_turns);
    f32 rounded = multiply_add(x, 0.636619772f, ROUNDER), turns = rounded - ROUNDER;
    f32 r = multiply_add(turns, -1.5703125f, x);
    r = multiply_add(turns, -4.837512969970703125e-4f, r);
    r = multiply_add(turns, -7.549533620476723e-8f, r);
    r = multiply_add(turns, -2.563344068e-12f, r);
    f32 result = sine_in_quadrant(r, whole_in(rounded) + quarter_turns);
    return quarter_turns == 0 && x == 0.0f ? x : result; /* the sums lose a zero's sign */
}

/* The first two words of Philox 4x32-10 (Salmon and others, 2011). */
FUNCTION u64 philox(u64 key, u64 counter) {
    u32 word0 = u32(counter), word1 = u32(counter >> 32), word2 = 0u, word3 = 0u;
    UNROLL
    for (u32 turn = 0u; turn < 10u; turn++) {
        u32 mixed0 = multiply_high(word2, 0xcd9e8d57u) ^ word1 ^ (u32(key) + turn * 0x9e3779b9u);
        u32 mixed2 =
            multiply_high(word0, 0xd2511f53u) ^ word3 ^ (u32(key >> 32) + turn * 0xbb67ae85u);
        word1 = word2 * 0xcd9e8d57u;
        word3 = word0 * 0xd2511f53u;
        word0 = mixed0;
        word2 = mixed2;
    }
    return u64(word1) << 32 | u64(word0);
}

/* In [0, 1) */
FUNCTION f32 unit_interval(u32 bits) { return f32(i32(bits >> 8)) * (1.0f / 16777216.0f); }

/* Philox is too dear for each element of a dropout. So a tensor, or a row of attention, gets one
 * good random key, and Wellons's integer hash goes on from there. Its high bits are the good ones.
 */
FUNCTION u32 half_stirred(u32 bits) {
    bits = (bits ^ bits >> 16) * 0x7feb352du;
    return bits ^ bits >> 15;
}

FUNCTION u32 scrambled(u64 key, u64 position) {
    u32 bits = half_stirred(u32(key) + u32(position)) * 0x846ca68bu;
    return half_stirred(bits + u32(key >> 32) + u32(position >> 32)) * 0x846ca68bu;
}

/* 0, or 1 / (1 - dropout). Positions eight apart, which meet in one lane of a matrix tile, differ
 * only in the last factor. */
FUNCTION f32 share_after_dropout(u32 seed, u32 position, f32 dropout) {
    u32 bits = half_stirred(seed + (position & ~8u) * 0x9e3779b9u) *
               ((position & 8u) == 0u ? 0x846ca68bu : 0x2c1b3c6du);
    f32 share = dropout < 1.0f ? rough_inverse(1.0f - dropout) : 0.0f;
    return bits >= u32(i32(dropout * 16777216.0f)) << 8 ? share : 0.0f;
}

/* Box and Muller's transform */
FUNCTION f32 standard_normal(u64 bits) {
    f32 radius = square_root(-2.0f * logarithm(1.0f - unit_interval(u32(bits))));
    return radius * sinusoid(6.28318531f * unit_interval(u32(bits >> 32)), 1, true);
}

/* e^x - 1 */
FUNCTION f32 exponential_less_one(f32 x) {
    f32 growth = growth_near_zero(x), difference = exponential(x) - 1.0f;
    return x == 0.0f ? x : magnitude(x) < 0.5f * LN_2 ? growth : difference;
}

/* Fits of erf(x) / x - 1 below 1, and of ln(1 - erf x) from there to 4, where erf rounds to 1. */
FUNCTION f32 error_function(f32 x) {
    f32 size = bounded(magnitude(x), 0.0f, 4.0f), square = size * size, excess = size - 1.0f;
    f32 near = multiply_add(square, 7.88912294e-05f, -0.00080208428f);
    near = multiply_add(near, square, 0.00518953567f);
    near = multiply_add(near, square, -0.0268544443f);
    near = multiply_add(near, square, 0.112836003f);
    near = multiply_add(near, square, -0.37612626f);
    near = multiply_add(multiply_add(near, square, 0.128379166f), size, size);
    f32 tail = multiply_add(excess, 0.000186379533f, -0.00182938459f);
    tail = multiply_add(tail, excess, 0.00989546254f);
    tail = multiply_add(tail, excess, -0.0415035002f);
    tail = multiply_add(tail, excess, -0.843117595f);
    tail = multiply_add(tail, excess, -2.6389668f);
    tail = exponential(multiply_add(tail, excess, -1.84960556f));
    return with_sign_of(size < 1.0f ? near : 1.0f - tail, x);
}
