#include "ir/scalar.h"

#include <math.h>
#include <string.h>

const struct function_row functions[FUNCTION_COUNT] = {
#define ROW(text, count, kind, ...) {text, count, RESULT_##kind, __VA_ARGS__},
#define REAL(name, arity, result, on_floats) ROW(#name, arity, result, .real = #on_floats)
#define INTEGER(name, arity, result, on_integers) ROW(#name, arity, result, .integer = #on_integers)
#define EITHER(name, arity, result, on_floats, on_integers)                                        \
    ROW(#name, arity, result, .real = #on_floats, .integer = #on_integers)
#define PERIODIC(name, arity, result, on_floats)                                                   \
    ROW(#name, arity, result, .periodic = true, .real = #on_floats)
#define SPECIAL(name, arity, result, on_floats)                                                    \
    ROW(#name, arity, result, .special = true, .real = #on_floats)
#include "ir/functions.def"
};

_Static_assert(FUNCTION_COUNT <= UINT8_MAX, "records and instructions keep a function in a byte");

const struct dtype_row dtypes[DTYPE_COUNT] = {
#define DTYPE(constant, name, stored, category, type, rounding, ...)                               \
    [constant] = {name,     sizeof(stored), CATEGORY_##category, TYPE_##type, FUNCTION_##rounding, \
                  constant, __VA_ARGS__},
#define ENCODED(constant, name, bits, size, rounding, decoder, encoder, ...)                       \
    [constant] = {name,                                                                            \
                  size,                                                                            \
                  CATEGORY_FLOAT,                                                                  \
                  TYPE_F32,                                                                        \
                  FUNCTION_##rounding,                                                             \
                  bits,                                                                            \
                  FUNCTION_##decoder,                                                              \
                  FUNCTION_##encoder,                                                              \
                  __VA_ARGS__},
#include "ir/dtypes.def"
};

const char *const type_names[TYPE_COUNT] = {
    [TYPE_I32] = "i32", [TYPE_I64] = "i64", [TYPE_F32] = "f32", [TYPE_F64] = "f64"};

ag_dtype type_dtype(enum type type) {
    static const ag_dtype plain[TYPE_COUNT] = {[TYPE_I32] = AG_INT32,
                                               [TYPE_I64] = AG_INT64,
                                               [TYPE_F32] = AG_FLOAT32,
                                               [TYPE_F64] = AG_FLOAT64};
    return plain[type];
}

ag_dtype dtype_promote(ag_dtype first, ag_dtype second) {
    if (dtypes[first].category != dtypes[second].category)
        return dtypes[first].category > dtypes[second].category ? first : second;
    if (first != second && dtypes[first].size == dtypes[second].size) /* neither holds the other */
        return dtype_is_float(first) ? AG_FLOAT32 : AG_INT16;
    return dtypes[first].size >= dtypes[second].size ? first : second;
}

double element_as_double(ag_dtype dtype, const void *elements, int64_t position) {
    switch (dtype) {
#define DTYPE(constant, name, stored, ...)                                                         \
    case constant: {                                                                               \
        stored value;                                                                              \
        memcpy(&value, (const char *)elements + position * sizeof value, sizeof value);            \
        return (double)value;                                                                      \
    }
#include "ir/dtypes.def"
    default:
        return NAN;
    }
}

ag_dtype function_result_dtype(enum function function, ag_dtype arguments) {
    static const ag_dtype fixed[] = {[RESULT_BOOL] = AG_BOOL,
                                     [RESULT_I32] = AG_INT32,
                                     [RESULT_I64] = AG_INT64,
                                     [RESULT_F32] = AG_FLOAT32,
                                     [RESULT_F64] = AG_FLOAT64};
    enum result_kind result = functions[function].result;
    return result == RESULT_SAME ? arguments : fixed[result];
}

union scalar reduction_identity(enum function function, enum type type) {
    bool lowest = function == FUNCTION_maximum, highest = function == FUNCTION_minimum;
    int neutral = function == FUNCTION_mul;
    union scalar identity = {.i64 = 0};
    if (type == TYPE_F32)
        identity.f32 = lowest ? -INFINITY : highest ? INFINITY : (float)neutral;
    else if (type == TYPE_F64)
        identity.f64 = lowest ? -INFINITY : highest ? INFINITY : (double)neutral;
    else if (type == TYPE_I32)
        identity.i32 = lowest ? INT32_MIN : highest ? INT32_MAX : neutral;
    else
        identity.i64 = lowest ? INT64_MIN : highest ? INT64_MAX : neutral;
    return identity;
}
