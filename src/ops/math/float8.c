#include "ops/math/float8.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"

#include <math.h>

enum { SIGN = 128, FLOAT32_DIGITS = 23, FLOAT32_BIAS = 127 };

const struct view *op_decode_float8(struct frame *frame, const struct view *codes,
                                    const struct float8_format *format, ag_dtype dtype) {
    codes = op_cast(frame, codes, AG_INT32);
    const struct view *size = OP(frame, bitwise_and, codes, INTEGER(SIGN - 1));
    const struct view *exponent =
        OP(frame, maximum, OP(frame, shift_right, size, INTEGER(format->digits)), INTEGER(1));
    const struct view *whole = OP(frame, add_scaled, size, OP(frame, sub, INTEGER(1), exponent),
                                  INTEGER(1 << format->digits));
    const struct view *value = OP(
        frame, mul, whole,
        OP(frame, power_of_two, OP(frame, sub, exponent, INTEGER(format->bias + format->digits))));
    value = OP(frame, where, OP(frame, gt, size, INTEGER(format->largest)), REAL(NAN), value);
    if (format->infinity)
        value =
            OP(frame, where, OP(frame, eq, size, INTEGER(format->infinity)), REAL(INFINITY), value);
    value = OP(frame, where, OP(frame, ge, codes, INTEGER(SIGN)), OP(frame, neg, value), value);
    return op_cast(
        frame,
        OP(frame, where, OP(frame, eq, codes, INTEGER(format->not_a_number)), REAL(NAN), value),
        dtype);
}

const struct view *op_encode_float8(struct frame *frame, const struct view *values,
                                    const struct float8_format *format) {
    const struct view *bits = OP(frame, float32_bits, op_cast(frame, values, AG_FLOAT32));
    const struct view *size = OP(frame, fmin, OP_AS(frame, AG_FLOAT32, abs, values), REAL(1 << 20));
    const struct view *exponent =
        OP(frame, shift_right, OP(frame, float32_bits, size), INTEGER(FLOAT32_DIGITS));
    exponent = OP(frame, maximum, OP(frame, sub, exponent, INTEGER(FLOAT32_BIAS - format->bias)),
                  INTEGER(1));
    /* A fraction that rounds up to the next power of two carries into the exponent. */
    const struct view *whole =
        OP_AS(frame, AG_INT32, round,
              OP(frame, mul, size,
                 OP(frame, power_of_two,
                    OP(frame, sub, INTEGER(format->bias + format->digits), exponent))));
    const struct view *code = OP(frame, add_scaled, whole, OP(frame, sub, exponent, INTEGER(1)),
                                 INTEGER(1 << format->digits));
    code = OP(frame, where, OP(frame, gt, code, INTEGER(format->largest)),
              INTEGER(format->overflow), code);
    code = OP(frame, where, OP(frame, isnan, values), INTEGER(format->not_a_number), code);
    const struct view *is_negative = OP(frame, lt, bits, INTEGER(0));
    if (format->not_a_number == SIGN)
        is_negative = OP(frame, logical_and, is_negative, code);
    return OP_AS(frame, AG_UINT8, bitwise_or, code, OP(frame, mul, is_negative, INTEGER(SIGN)));
}
