/* What the engine knows of each format of packed weights. */
#ifndef ANYGPU_IR_PACKING_H
#define ANYGPU_IR_PACKING_H

#include "ir/primitive.h"

enum format {
#define FORMAT(constant, ...) FORMAT_##constant,
#include "ir/formats.def"
    FORMAT_COUNT
};

/* The first three are in a tensor of their own, with one or two items for each group of elements.
 * A weight that could have FLOAT_SCALES may also have none, or nested ones. */
enum scales {
    FLOAT_SCALES,
    SCALES_AND_OFFSETS, /* in pairs */
    EXPONENT_SCALES,    /* a byte that is the exponent of a float32 */
    OWN_SCALES,         /* in each block, as are the next */
    OWN_SCALES_AND_OFFSETS,
};

/* A code is a byte or a nibble. On a GPU, tabled ones have their values in shared memory. */
enum codes { BYTES, HIGH_FIRST, TABLED_HIGH_FIRST, TABLED_LOW_FIRST };

/* A weight's operands, as far as it has them. Nested scales are quantized themselves. Each is a
 * byte, and stands for table[byte] * factor + offset, where NESTED_GROUP scales share a factor. */
enum { WEIGHT_BYTES, WEIGHT_SCALES, NESTED_TABLE, NESTED_FACTORS, NESTED_OFFSET, WEIGHT_OPERANDS };
enum { NESTED_GROUP = 256, NESTED_CODES = 256 };

/* Neighbours that are decoded together, and so share a row and a group. Any weight has the first.
 */
enum { SHORT_BUNDLE = 8, LONG_BUNDLE = 32 };

/* A row of formats.def. */
struct format_row {
    const char *name;
    int block_elements, block_bytes;
    enum scales scales;
    enum codes codes;
    const char *reader, *code_value;
};

extern const struct format_row formats[FORMAT_COUNT];

static inline bool has_offsets(enum scales scales) {
    return scales == SCALES_AND_OFFSETS || scales == OWN_SCALES_AND_OFFSETS;
}

static inline bool is_high_first(enum codes codes) {
    return codes == HIGH_FIRST || codes == TABLED_HIGH_FIRST;
}

static inline bool reads_packed(enum primitive primitive) {
    return primitive == PRIMITIVE_PACKED_MATMUL || primitive == PRIMITIVE_UNPACK;
}

/* The place of the weight's first operand. */
static inline int packed_operand(enum primitive primitive) {
    return primitive == PRIMITIVE_PACKED_MATMUL;
}

/* The layout that a matrix of packed bytes, which may be transposed, would have if it were
 * unpacked. */
struct layout unpacked_layout(enum format format, const struct layout *bytes);

#endif
