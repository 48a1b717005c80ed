#ifndef ANYGPU_IR_CAPABILITIES_H
#define ANYGPU_IR_CAPABILITIES_H

#include <stdint.h>

enum capability {
#define CAPABILITY(constant, name) CAPABILITY_##constant,
#include "ir/capabilities.def"
    CAPABILITY_COUNT
};

typedef uint16_t capability_set;

/* capabilities & CAN(FLOAT64) */
#define CAN(constant) ((capability_set)(1 << CAPABILITY_##constant))

enum { MATRIX_UNITS = CAN(FLOAT32_TILES) | CAN(FLOAT16_TILES) | CAN(BFLOAT16_TILES) };
enum { KNOWN_ITEMS = CAN(TILE_ITEMS) | CAN(FACTOR_ITEMS) };

static inline const char *capability_name(enum capability capability) {
    static const char *const names[] = {
#define CAPABILITY(constant, name) name,
#include "ir/capabilities.def"
    };
    return names[capability];
}

#endif
