/* The kernel dialect, in C: what templates/math.h and ir/functions.def need. */
#ifndef ANYGPU_KERNELS_CPU_DIALECT_H
#define ANYGPU_KERNELS_CPU_DIALECT_H

#include "kernels/cpu/simd.h"

#include <math.h>
#include <string.h>

typedef float f32;
typedef double f64;
typedef int32_t i32;
typedef uint32_t u32;
typedef int64_t i64;
typedef uint64_t u64;
#define f32(value) ((f32)(value))
#define i32(value) ((i32)(value))
#define u32(value) ((u32)(value))
#define i64(value) ((i64)(value))
#define u64(value) ((u64)(value))

#define FUNCTION ALWAYS_INLINE

FUNCTION u32 bits_of(f32 value) {
    u32 bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

FUNCTION f32 float_from_bits(u32 bits) {
    f32 value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

FUNCTION f32 multiply_add(f32 a, f32 b, f32 c) {
#if defined(ANYGPU_AVX2) || defined(__aarch64__)
    return fmaf(a, b, c);
#else
    return a * b + c; /* fmaf would be emulated */
#endif
}

FUNCTION u32 multiply_high(u32 a, u32 b) { return u32(u64(a) * b >> 32); }
FUNCTION i64 sign_extended(i64 value) { return value; }
FUNCTION bool is_nan(f32 value) { return isnan(value); }
FUNCTION f32 magnitude(f32 value) { return fabsf(value); }
#define USES_DIVISION 1
FUNCTION f32 quotient(f32 dividend, f32 by) { return dividend / by; }
FUNCTION f32 rough_inverse(f32 value) { return 1 / value; }
FUNCTION f32 round_down(f32 value) { return floorf(value); }
FUNCTION f32 round_to_even(f32 value) { return nearbyintf(value); }
FUNCTION f32 square_root(f32 value) { return sqrtf(value); }

#include "kernels/templates/math.h"

/* C has no overloading, so from here on the names choose between math.h and the C library. */
FUNCTION f64 quotient_64(f64 dividend, f64 by) { return dividend / by; }
FUNCTION f64 logistic_64(f64 x) { return 1 / (1 + exp(-x)); }
FUNCTION f64 bounded_64(f64 x, f64 low, f64 high) { return x < low ? low : x > high ? high : x; }
FUNCTION f64 sinusoid_64(f64 x, i32 quarter_turns, bool known_moderate) {
    (void)known_moderate;
    f64 result = quarter_turns & 1 ? cos(x) : sin(x);
    return quarter_turns & 2 ? -result : result;
}

#define BY_TYPE(argument, for_f32, for_f64)                                                        \
    _Generic((argument), f64 : (for_f64), default : (for_f32))
#define bounded(x, low, high) BY_TYPE(x, bounded, bounded_64)(x, low, high)
#define error_function(x) BY_TYPE(x, error_function, erf)(x)
#define exponential(x) BY_TYPE(x, exponential, exp)(x)
#define exponential_less_one(x) BY_TYPE(x, exponential_less_one, expm1)(x)
#define hyperbolic_tangent(x) BY_TYPE(x, hyperbolic_tangent, tanh)(x)
#define is_nan(x) isnan(x)
#define logarithm(x) BY_TYPE(x, logarithm, log)(x)
#define logarithm_of_one_plus(x) BY_TYPE(x, logarithm_of_one_plus, log1p)(x)
#define logistic(x) BY_TYPE(x, logistic, logistic_64)(x)
#define magnitude(x) BY_TYPE(x, fabsf, fabs)(x)
#define power(x, y) BY_TYPE(x, power, pow)(x, y)
#define quotient(dividend, by) BY_TYPE(by, quotient, quotient_64)(dividend, by)
#define round_down(x) BY_TYPE(x, floorf, floor)(x)
#define round_to_even(x) BY_TYPE(x, nearbyintf, nearbyint)(x)
#define sinusoid(x, turns, known) BY_TYPE(x, sinusoid, sinusoid_64)(x, turns, known)
#define square_root(x) BY_TYPE(x, sqrtf, sqrt)(x)

#endif
