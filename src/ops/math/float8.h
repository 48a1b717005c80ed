/* Floats of 8 bits, which are stored as uint8 and converted for any arithmetic. */
#ifndef ANYGPU_OPS_MATH_FLOAT8_H
#define ANYGPU_OPS_MATH_FLOAT8_H

#include "ops/core/frame.h"

/* A sign, an exponent and `digits` bits of fraction. The last four are codes, without the sign. */
struct float8_format {
    int digits, bias;
    int largest;
    int infinity;     /* or 0 if it has none */
    int overflow;     /* what a number beyond the largest becomes */
    int not_a_number; /* 128 in a format whose zero has no sign */
};

const struct view *op_decode_float8(struct frame *, const struct view *codes,
                                    const struct float8_format *, ag_dtype dtype);
/* Converts to float8 by way of float32, rounding to the nearest even. */
const struct view *op_encode_float8(struct frame *, const struct view *values,
                                    const struct float8_format *);

#endif
