/* Dtypes, the types that they compute in, and the functions of single elements. */
#ifndef ANYGPU_IR_SCALAR_H
#define ANYGPU_IR_SCALAR_H

#include "anygpu/tensor.h"
#include "ir/capabilities.h"

/* What a register holds. Each dtype computes in one of these, and is rounded back after every
 * operator. A bool is an i32 that is 0 or 1. */
enum type { TYPE_I32, TYPE_I64, TYPE_F32, TYPE_F64, TYPE_COUNT };

union scalar {
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
    void *host; /* a transfer's source or destination */
};

enum function {
#define REAL(name, ...) FUNCTION_##name,
#define INTEGER REAL
#define EITHER REAL
#include "ir/functions.def"
    FUNCTION_COUNT
};

enum result_kind { RESULT_SAME, RESULT_BOOL, RESULT_I32, RESULT_I64, RESULT_F32, RESULT_F64 };

struct function_row {
    const char *name;
    int arity;
    enum result_kind result;
    bool periodic, special;
    const char *real, *integer; /* expressions in the kernel dialect, or NULL */
};

enum category { CATEGORY_BOOL, CATEGORY_INTEGER, CATEGORY_FLOAT };

enum {
    DTYPE_COUNT = 0
#define DTYPE(...) +1 /* NOLINT(bugprone-macro-parentheses) */
#define ENCODED DTYPE
#include "ir/dtypes.def"
};

struct dtype_row {
    const char *name;
    int size;
    enum category category;
    enum type type;
    enum function rounding;
    ag_dtype stored_as; /* what back ends load and store */
    enum function decoder, encoder;
    int digits;                      /* binary ones, without the sign */
    const char *code;                /* its name in a safetensors file */
    double largest, smallest_normal; /* of a float */
    capability_set conversion;       /* that makes its decoder and encoder faster, if any */
    capability_set matrix_units;     /* that multiply it, if any */
};

extern const struct function_row functions[FUNCTION_COUNT];
extern const struct dtype_row dtypes[DTYPE_COUNT];
extern const char *const type_names[TYPE_COUNT];

static inline bool dtype_is_float(ag_dtype dtype) {
    return dtypes[dtype].category == CATEGORY_FLOAT;
}

static inline bool is_narrow_float(ag_dtype dtype) { return dtypes[dtype].stored_as != dtype; }

/* It takes any number, as a caller of the C library may pass one. */
static inline bool is_float32_or_narrower(ag_dtype dtype) {
    return (unsigned)dtype < DTYPE_COUNT && (dtype == AG_FLOAT32 || is_narrow_float(dtype));
}

/* The narrowest dtype that stands for both. */
ag_dtype dtype_promote(ag_dtype first, ag_dtype second);

/* One element of an array in host memory, of a dtype that is stored as itself. */
double element_as_double(ag_dtype dtype, const void *elements, int64_t position);

static inline int type_size(enum type type) { return type == TYPE_I64 || type == TYPE_F64 ? 8 : 4; }
static inline bool type_is_float(enum type type) { return type >= TYPE_F32; }

/* The dtype that is stored just as a register of this type is. */
ag_dtype type_dtype(enum type type);

/* The dtype of a function's result, given that of its arguments. */
ag_dtype function_result_dtype(enum function function, ag_dtype arguments);

/* The value that leaves others unchanged under add, multiply, maximum or minimum. */
union scalar reduction_identity(enum function function, enum type type);

#endif
