/* A primitive with its settings, and what the layers above need to know of each kind. */
#ifndef ANYGPU_IR_PRIMITIVE_H
#define ANYGPU_IR_PRIMITIVE_H

#include "ir/layout.h"
#include "ir/scalar.h"

enum primitive {
#define PRIMITIVE(name, ...) PRIMITIVE_##name,
#define TRANSFER(name) PRIMITIVE_##name,
#include "ir/primitives.def"
};

/* A primitive's kind decides what can be fused with it, and how its work is shared among threads.
 *
 * The last four kinds are the anchors. An anchor reads its inputs in a pattern of its own, so only
 * maps of its result can be fused with it. Its operands have four dimensions. */
enum primitive_kind {
    KIND_TRANSFER,
    KIND_MAP,       /* each element by itself */
    KIND_REDUCTION, /* takes maps of its inputs and of its results into its kernel */
    KIND_ATTENTION, /* nothing fuses with it */
    KIND_MATMUL,    /* this kind and the next are contractions: sums of products, made by tiles */
    KIND_CONV,
    KIND_POOL,
    KIND_POINT, /* any other anchor: one thread makes each element of the result */
};
enum { KIND_COUNT = KIND_POINT + 1 };

/* The three axes of a group's domain; see group.h. */
enum axis { AXIS_BATCH, AXIS_ROW, AXIS_COLUMN, AXIS_COUNT };

/* A row of primitives.def. */
struct primitive_row {
    enum primitive_kind kind;
    int opaque_inputs;
    enum axis axes[4];
    ag_dtype result;
};

extern const struct primitive_row primitives[];

static inline enum primitive_kind kind_of(enum primitive primitive) {
    return primitives[primitive].kind;
}

static inline bool is_transfer(enum primitive primitive) {
    return kind_of(primitive) == KIND_TRANSFER;
}

static inline bool is_attention(enum primitive primitive) {
    return kind_of(primitive) == KIND_ATTENTION;
}

static inline bool is_pool(enum primitive primitive) { return kind_of(primitive) == KIND_POOL; }

static inline bool is_contraction(enum primitive primitive) {
    return kind_of(primitive) == KIND_MATMUL || kind_of(primitive) == KIND_CONV;
}

static inline bool is_anchor(enum primitive primitive) {
    return is_contraction(primitive) || is_pool(primitive) || kind_of(primitive) == KIND_POINT;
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

/* Whether a pool or a convolution takes few channels at once, and so wants the plane of each
 * together in memory. */
static inline bool wants_channels_first(const struct operation *operation) {
    return is_pool((enum primitive)operation->primitive) || operation->groups > 1;
}

/* The inputs that an anchor reads in its own pattern. */
static inline int anchor_input_count(const struct operation *operation) {
    enum primitive primitive = (enum primitive)operation->primitive;
    return is_anchor(primitive) ? primitives[primitive].opaque_inputs : 0;
}

/* Any reduction or contraction: `depth` terms for each of batches x rows x columns results. */
struct summation {
    int64_t batches, rows, columns, depth;
};

/* The sizes of a matmul or a convolution, as a product. `result` has no dimension of splits. */
struct summation contraction_summation(const struct operation *operation, const struct layout *left,
                                       const struct layout *result);

/* The sizes of attention, as a product. The rows are the queries, or for the keys' gradients the
 * keys. The depth is that of all its products together. */
struct summation attention_summation(const struct operation *operation,
                                     const struct layout *operands);

/* Whether a reduction's neighbouring elements in memory belong to different results. */
bool reduces_down_columns(const struct layout *input, dimension_set reduced);

#endif
