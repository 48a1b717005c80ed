/* Integer helpers for sizes. */
#ifndef ANYGPU_BASE_ARITHMETIC_H
#define ANYGPU_BASE_ARITHMETIC_H

#include <stdint.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { CACHE_LINE = 64 };

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t clamped(int64_t value, int64_t low, int64_t high) {
    return smaller(larger(value, low), high);
}

static inline int64_t divide_up(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t value, int64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

/* The least n for which 2^n >= value. */
static inline int log2_up(int64_t value) {
    return value <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)value - 1);
}

#endif
