/* The kernel dialect, in C: what templates/math.h and ir/functions.def need. */
#ifndef ANYGPU_KERNELS_CPU_DIALECT_H
#define ANYGPU_KERNELS_CPU_DIALECT_H

#include "kernels/cpu/simd.h"

#include <math.h>
#include <string.h>

typedef float f32;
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
FUNCTION bool is_nan(f32 value) { return isnan(value); }
FUNCTION f32 magnitude(f32 value) { return fabsf(value); }
FUNCTION f32 quotient(f32 dividend, f32 by) { return dividend / by; }
FUNCTION f32 round_down(f32 value) { return floorf(value); }
FUNCTION f32 round_to_even(f32 value) { return nearbyintf(value); }
FUNCTION f32 square_root(f32 value) { return sqrtf(value); }

#include "kernels/templates/math.h"

#endif
