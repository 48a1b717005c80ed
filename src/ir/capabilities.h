#ifndef ANYGPU_IR_CAPABILITIES_H
#define ANYGPU_IR_CAPABILITIES_H

#include "anygpu/tensor.h"

enum capability {
#define CAPABILITY(constant, name) CAPABILITY_##constant,
#include "ir/capabilities.def"
    CAPABILITY_COUNT
};

typedef uint16_t capability_set;

/* capabilities & CAN(FLOAT64) */
#define CAN(constant) ((capability_set)(1 << CAPABILITY_##constant))

/* The matrix units that multiply this dtype, or 0. */
static inline capability_set tiles_of(ag_dtype dtype) {
    return dtype == AG_FLOAT16    ? CAN(FLOAT16_TILES)
           : dtype == AG_BFLOAT16 ? CAN(BFLOAT16_TILES)
                                  : 0;
}

static inline const char *capability_name(enum capability capability) {
    static const char *const names[] = {
#define CAPABILITY(constant, name) name,
#include "ir/capabilities.def"
    };
    return names[capability];
}

#endif
