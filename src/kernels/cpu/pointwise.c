/* A loop for each row of ir/functions.def and of ir/dtypes.def. The compiler vectorizes them. */
#include "kernels/cpu/special.h"

#define RESULT_SAME(type) type
#define RESULT_BOOL(type) i32
#define RESULT_I32(type) i32
#define RESULT_I64(type) i64
#define RESULT_F32(type) f32
#define RESULT_F64(type) f64

#define EVALUATE(type, result_type, expression)                                                    \
    VECTORIZE                                                                                      \
    for (int64_t i = 0; i < count; i++) {                                                          \
        __attribute__((unused)) type a = ((const type *)first)[i], b = ((const type *)second)[i],  \
                                     c = ((const type *)third)[i];                                 \
        ((result_type *)result)[i] = (result_type)(expression);                                    \
    }

#define SIGNATURE(name, type)                                                                      \
    static void name##_of_##type(void *result, const void *first, const void *second,              \
                                 const void *third, int64_t count)

#define DEFINE_LOOP(name, type, kind, expression)                                                  \
    SIGNATURE(name, type) { EVALUATE(type, RESULT_##kind(type), expression) }

/* Large angles take a branch that would keep the whole loop from being vectorized. */
static bool all_moderate(const f32 *angles, int64_t count) {
    int large = 0;
    for (int64_t i = 0; i < count; i++)
        large |= !(magnitude(angles[i]) < MODERATE_ANGLE);
    return !large;
}

#define REAL(name, arity, kind, real)                                                              \
    DEFINE_LOOP(name, f32, kind, real) DEFINE_LOOP(name, f64, kind, real)
#define INTEGER(name, arity, kind, integer)                                                        \
    DEFINE_LOOP(name, i32, kind, integer) DEFINE_LOOP(name, i64, kind, integer)
#define EITHER(name, arity, kind, real, integer)                                                   \
    REAL(name, arity, kind, real) INTEGER(name, arity, kind, integer)
#define PERIODIC(name, arity, kind, real)                                                          \
    SIGNATURE(name, f64) {                                                                         \
        const bool moderate = false;                                                               \
        EVALUATE(f64, f64, real)                                                                   \
    }                                                                                              \
    SIGNATURE(name, f32) {                                                                         \
        if (all_moderate((arity) == 1 ? first : second, count)) {                                  \
            const bool moderate = true;                                                            \
            EVALUATE(f32, f32, real)                                                               \
        } else {                                                                                   \
            const bool moderate = false;                                                           \
            EVALUATE(f32, f32, real)                                                               \
        }                                                                                          \
    }
#define SPECIAL(name, arity, kind, expression)                                                     \
    static f64 name##_of(f64 a, __attribute__((unused)) f64 b, __attribute__((unused)) f64 c) {    \
        return expression;                                                                         \
    }                                                                                              \
    REAL(name, arity, kind, name##_of(a, b, c))
#include "ir/functions.def"

#define REGISTER_I32 i32
#define REGISTER_I64 i64
#define REGISTER_F32 f32
#define REGISTER_F64 f64

/* Runs `statement` for each element, with the common strides compiled apart. */
#define FOR_EACH_ELEMENT(statement)                                                                \
    const int64_t length = region->length;                                                         \
    for (int64_t line = 0; line < region->lines; line++) {                                         \
        const int64_t held = line * region->pitch, start = line * region->line_stride;             \
        if (region->stride == 1) {                                                                 \
            ALONG_LINE(1, statement)                                                               \
        } else if (region->stride == 0) {                                                          \
            ALONG_LINE(0, statement)                                                               \
        } else {                                                                                   \
            const int64_t stride = region->stride;                                                 \
            ALONG_LINE(stride, statement)                                                          \
        }                                                                                          \
    }
#define ALONG_LINE(step, statement)                                                                \
    VECTORIZE                                                                                      \
    for (int64_t i = 0; i < length; i++) {                                                         \
        const int64_t in_register = held + i, in_memory = start + i * (step);                      \
        statement;                                                                                 \
    }

#define DTYPE(constant, name, stored, category, type, ...)                                         \
    static void load_##constant(void *values, const void *memory, const struct region *region) {   \
        FOR_EACH_ELEMENT(((REGISTER_##type *)values)[in_register] =                                \
                             ((const stored *)memory)[in_memory])                                  \
    }                                                                                              \
    static void store_##constant(const void *values, void *memory, const struct region *region) {  \
        FOR_EACH_ELEMENT(((stored *)memory)[in_memory] =                                           \
                             (stored)((const REGISTER_##type *)values)[in_register])               \
    }                                                                                              \
    static void gather_##constant(void *values, const void *memory, const int64_t *offsets,        \
                                  int64_t count) {                                                 \
        for (int64_t i = 0; i < count; i++)                                                        \
            ((REGISTER_##type *)values)[i] =                                                       \
                offsets[i] < 0 ? 0 : ((const stored *)memory)[offsets[i]];                         \
    }                                                                                              \
    static void scatter_##constant(const void *values, void *memory, const int64_t *offsets,       \
                                   int64_t count) {                                                \
        for (int64_t i = 0; i < count; i++)                                                        \
            if (offsets[i] >= 0)                                                                   \
                ((stored *)memory)[offsets[i]] = (stored)((const REGISTER_##type *)values)[i];     \
    }
#include "ir/dtypes.def"

static void ramp(int64_t *values, int64_t first, const struct region *region) {
    FOR_EACH_ELEMENT(values[in_register] = first + in_memory)
}

const struct pointwise_loops VARIANT(pointwise_loops) = {
#define REAL(name, ...)                                                                            \
    .apply[FUNCTION_##name][TYPE_F32] = name##_of_f32,                                             \
    .apply[FUNCTION_##name][TYPE_F64] = name##_of_f64,
#define INTEGER(name, ...)                                                                         \
    .apply[FUNCTION_##name][TYPE_I32] = name##_of_i32,                                             \
    .apply[FUNCTION_##name][TYPE_I64] = name##_of_i64,
#define EITHER(name, ...) REAL(name, ) INTEGER(name, )
#include "ir/functions.def"
#define DTYPE(constant, ...)                                                                       \
    .load[constant] = load_##constant, .store[constant] = store_##constant,                        \
    .gather[constant] = gather_##constant, .scatter[constant] = scatter_##constant,
#include "ir/dtypes.def"
    .ramp = ramp,
};
