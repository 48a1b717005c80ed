/* The primitives, in which every operator is written. */
#ifndef ANYGPU_IR_PRIMITIVE_H
#define ANYGPU_IR_PRIMITIVE_H

#include "ir/layout.h"
#include "ir/scalar.h"

/* No operand is empty. With `splits` above 1, the output has one more leading dimension, which
 * holds partial results for a later reduction. Images are [batch, channels, height, width]. */
enum primitive {
    PRIMITIVE_UPLOAD,   /* host address -> contiguous output */
    PRIMITIVE_DOWNLOAD, /* contiguous input, host address -> */

    PRIMITIVE_MAP, /* `function` of up to three inputs, which broadcast to the output */
    /* source, index -> source at index along `dimensions`, or 0 where that is out of range. Then
     * an optional second output, of one int32, is set to 1. With that, a ramp as the source
     * stands for the index itself, with -1 where that is out of range. */
    PRIMITIVE_GATHER,
    PRIMITIVE_SCATTER, /* values, index -> output at index along `dimensions`, if in range */
    PRIMITIVE_REDUCE,  /* input -> `function` over `dimensions`, which the output lacks */

    /* Nothing fuses with these. ir/attention.h has their operands. */
    PRIMITIVE_ATTENTION,
    PRIMITIVE_ATTENTION_QUERY_GRADIENT,
    PRIMITIVE_ATTENTION_KEY_GRADIENTS,

    /* Anchors read their inputs in patterns of their own, so only maps of their results
     * can be fused with them. Their operands have four dimensions. Their values are of the
     * operation's dtype, float32 or narrower, and are summed in float32.
     * The first four are contractions: sums of products. */
    PRIMITIVE_MATMUL,               /* [a, b, rows, depth], [a, b, depth, columns] */
    PRIMITIVE_CONV,                 /* weight, input -> output */
    PRIMITIVE_CONV_INPUT_GRADIENT,  /* weight, output gradient -> input gradient */
    PRIMITIVE_CONV_WEIGHT_GRADIENT, /* output gradient, input -> weight gradient */
    PRIMITIVE_MERGE,       /* rows of int64 keys in sorted runs of `run` -> runs of twice that */
    PRIMITIVE_SCATTER_ADD, /* sorted keys, [terms, columns] -> [rows, columns]; see KEY_SHIFT */
    PRIMITIVE_MAX_POOL,    /* input -> output, and optionally positions in the plane */
    PRIMITIVE_MAX_POOL_GRADIENT,    /* output gradient, int32 positions -> input gradient */
    PRIMITIVE_AVERAGE_POOL,         /* input -> output */
    PRIMITIVE_AVERAGE_POOL_GRADIENT /* output gradient -> input gradient */
};

static inline bool is_transfer(enum primitive primitive) { return primitive <= PRIMITIVE_DOWNLOAD; }
static inline bool is_anchor(enum primitive primitive) { return primitive >= PRIMITIVE_MATMUL; }
static inline bool is_pool(enum primitive primitive) { return primitive >= PRIMITIVE_MAX_POOL; }

static inline bool is_attention(enum primitive primitive) {
    return primitive >= PRIMITIVE_ATTENTION && !is_anchor(primitive);
}

static inline bool is_contraction(enum primitive primitive) {
    return is_anchor(primitive) && primitive < PRIMITIVE_MERGE;
}

static inline bool is_on_keys(enum primitive primitive) {
    return primitive == PRIMITIVE_MERGE || primitive == PRIMITIVE_SCATTER_ADD;
}

/* A key is value << KEY_SHIFT | position. In a scatter, the term at that position is added to the
 * row of that value. Keys are contiguous. */
enum { KEY_SHIFT = 32 };

enum { IMAGE_BATCH, IMAGE_CHANNEL, IMAGE_Y, IMAGE_X, IMAGE_RANK };

/* Each pair is {vertical, horizontal}. */
struct window {
    int32_t size[2], stride[2], padding[2], dilation[2];
};

/* Attention has more operands than a primitive that fuses. */
enum { MAX_INPUTS = 3, MAX_FUSING_OPERANDS = 4, MAX_RECORD_OPERANDS = 13 };

/* A primitive with its settings. It has no padding, since its bytes are part of a plan's key. */
struct operation {
    uint8_t primitive;
    uint8_t function;
    uint8_t dtype; /* inputs are converted to this before a map or a reduction */
    uint8_t input_count, output_count;
    union {
        uint8_t exclude_padding;
        uint8_t features; /* of attention */
        /* A contraction for a vendor's library. Nothing fuses with it, but a matmul may have a
         * third input: a row to add to each of the result's. */
        uint8_t claimed;
    };
    uint16_t dimensions;
    int32_t splits;
    int32_t groups;
    int64_t run;
    struct window window;
};

enum { LIBRARY_ROW_ALIGNMENT = 16 }; /* in bytes; such a row is contiguous too */

static inline bool is_claimed(const struct operation *operation) {
    return is_contraction((enum primitive)operation->primitive) && operation->claimed;
}

/* Whether it takes few channels at once, and so wants each one's plane together in memory. */
static inline bool wants_channels_first(const struct operation *operation) {
    return is_pool((enum primitive)operation->primitive) || operation->groups > 1;
}

/* The inputs that an anchor reads in its own pattern. */
static inline int anchor_input_count(const struct operation *operation) {
    return !is_anchor((enum primitive)operation->primitive) ? 0
           : operation->input_count > 1                     ? 2
                                                            : 1;
}

/* Any reduction or contraction: `depth` terms for each of batches x rows x columns results. */
struct summation {
    int64_t batches, rows, columns, depth;
};

/* `result` has no dimension of splits. */
struct summation contraction_summation(const struct operation *operation, const struct layout *left,
                                       const struct layout *result);

/* Rows are the own side's, and the depth is that of all its products together. */
struct summation attention_summation(const struct operation *operation,
                                     const struct layout *operands);

/* Whether a reduction's neighbouring elements in memory belong to different results. */
bool reduces_down_columns(const struct layout *input, dimension_set reduced);

#endif
