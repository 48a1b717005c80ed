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
 * maps of its result can be fused with it. Its operands have four dimensions, or five for a
 * convolution. */
enum primitive_kind {
    KIND_TRANSFER,
    KIND_MAP,       /* each element by itself */
    KIND_REDUCTION, /* takes maps of its inputs and of its results into its kernel */
    KIND_ATTENTION, /* nothing fuses with it */
    KIND_ROUTINE,   /* nor with these; see routine.h */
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
    enum axis axes[5];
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

static inline bool is_routine(enum primitive primitive) {
    return kind_of(primitive) == KIND_ROUTINE;
}

/* Whether its kernel has no program, and a layout for each operand. */
static inline bool stands_alone(enum primitive primitive) {
    return is_attention(primitive) || is_routine(primitive);
}

static inline bool is_pool(enum primitive primitive) { return kind_of(primitive) == KIND_POOL; }

static inline bool is_contraction(enum primitive primitive) {
    return kind_of(primitive) == KIND_MATMUL || kind_of(primitive) == KIND_CONV;
}

/* Whether its kernel is one of several methods and tiles, which the profile chooses among. */
static inline bool has_methods(enum primitive primitive) {
    return is_contraction(primitive) || is_attention(primitive);
}

static inline bool is_anchor(enum primitive primitive) {
    return is_contraction(primitive) || is_pool(primitive) || kind_of(primitive) == KIND_POINT;
}

/* A key for sorting is value << KEY_SHIFT | position. */
enum { KEY_SHIFT = 32 };

/* The inputs of a sum of segments. A row of the result is the sum of the terms' rows that the
 * sources name, from its start to its end. Only the terms may have gaps. A source that is out of
 * range names zeros. Its `function` may also be mul, maximum or minimum.
 *
 * With SEGMENTS_CARRIED there is one column, and a source is the bits of its own float32 term. */
enum {
    SEGMENT_SOURCES, /* int64, of which the low 32 bits count; so are the starts and the ends */
    SEGMENT_TERMS,   /* [1, 1, count, columns] */
    SEGMENT_STARTS,
    SEGMENT_ENDS,
    SEGMENT_WEIGHTS, /* for each source, with the feature SEGMENTS_WEIGHTED */
};
enum { SEGMENTS_WEIGHTED = 1, SEGMENTS_CARRIED = 2 };

enum { IMAGE_BATCH, IMAGE_CHANNEL, IMAGE_Y, IMAGE_X, IMAGE_RANK };

/* A convolution's operands are volumes, whose depth is 1 for images. */
enum { VOLUME_BATCH, VOLUME_CHANNEL, VOLUME_Z, VOLUME_Y, VOLUME_X, VOLUME_RANK };

/* Only a convolution uses the last. */
enum { WINDOW_Y, WINDOW_X, WINDOW_Z };

struct window {
    int32_t size[3], stride[3], padding[3], dilation[3];
};

static inline int window_axis_of(int volume_dimension) {
    return volume_dimension == VOLUME_Z ? WINDOW_Z : volume_dimension - VOLUME_Y;
}

static inline int64_t window_taps(const struct window *window) {
    return (int64_t)window->size[WINDOW_Z] * window->size[WINDOW_Y] * window->size[WINDOW_X];
}

/* Whether each output of a convolution reads the input at its own position, and nowhere else. */
bool is_pointwise(const struct window *window);
/* Whether a convolution with these three operands is one of images. */
bool is_flat(const struct window *window, const struct layout operands[3]);
/* The taps that meet any one input are this many apart. */
int32_t tap_period(const struct window *window, int axis);

/* Whether a depthwise convolution with channels last can give a thread `span` neighbours in a line;
 * see kernels/templates/depthwise_channels.kernel. */
bool fits_depthwise_span(const struct window *window, int span);

/* Whether a volume's channels are neighbours in memory, and it has more than one position. */
bool has_channels_last(const struct layout *volumes);
/* Whether each channel's positions are contiguous, and all are whole runs apart. */
bool has_runs_of_positions(const struct layout *volumes, int run);

/* Attention has more operands than a primitive that fuses. */
enum { MAX_INPUTS = 3, MAX_FUSING_OPERANDS = 7, MAX_RECORD_OPERANDS = 13 };

/* A primitive with its settings. It has no padding, since its bytes are part of a plan's key. */
struct operation {
    uint8_t primitive;
    union {
        uint8_t function;
        uint8_t format; /* of a packed weight */
    };
    uint8_t dtype; /* inputs are converted to this before a map or a reduction */
    uint8_t input_count, output_count;
    union {
        uint8_t exclude_padding;
        uint8_t features; /* whose bits are each kind's own */
    };
    uint16_t dimensions;
    int32_t splits;
    int32_t groups;
    int64_t run;
    union {
        struct window window;
        int32_t settings[sizeof(struct window) / sizeof(int32_t)]; /* of a routine */
    };
};

/* With a `run`, a sum of segments has one more input. It has the sum of each chunk of so many
 * sources that lies within one segment. */
static inline int segment_chunks(const struct operation *operation) {
    return operation->input_count - 1;
}

enum {
    /* The contraction or attention is for a vendor's library. Nothing fuses with it, but a matmul
     * may have a third input: a row to add to each of the result's. */
    CLAIMED = 1 << 7,
    CONTRACTION_TF32 = 1, /* the library may round float32 factors to TF32 */
};
enum { LIBRARY_ROW_ALIGNMENT = 16 }; /* in bytes; such a row is contiguous too */

static inline bool is_claimed(const struct operation *operation) {
    return operation->features & CLAIMED;
}

/* Whether a pool or a convolution takes few channels at once, and so wants the plane of each
 * together in memory. */
static inline bool wants_channels_first(const struct operation *operation) {
    return is_pool((enum primitive)operation->primitive) || operation->groups > 1;
}

/* The dtype in which an anchor hands its first result to the fused program. */
static inline ag_dtype anchor_result_dtype(enum primitive primitive, ag_dtype inputs) {
    return inputs == AG_FLOAT64 ? inputs : primitives[primitive].result;
}

/* The inputs that an anchor reads in its own pattern. */
static inline int anchor_input_count(const struct operation *operation) {
    enum primitive primitive = (enum primitive)operation->primitive;
    int most = is_anchor(primitive) ? primitives[primitive].opaque_inputs : 0;
    return operation->input_count < most ? operation->input_count : most;
}

/* Any reduction or contraction: `depth` terms for each of batches x rows x columns results. */
struct summation {
    int64_t batches, rows, columns, depth;
};

static inline double count_multiplications(const struct summation *sizes) {
    return (double)sizes->batches * (double)sizes->rows * (double)sizes->columns *
           (double)sizes->depth;
}

/* The sizes of a matmul or a convolution, as a product. `result` has no dimension of splits. */
struct summation contraction_summation(const struct operation *operation, const struct layout *left,
                                       const struct layout *result);

/* The sizes of attention, as a product. The rows are the queries, or for the keys' gradients the
 * keys. The depth is that of all its products together. */
struct summation attention_summation(const struct operation *operation, const struct layout *query,
                                     const struct layout *value);

/* Whether a reduction's neighbouring elements in memory belong to different results. */
bool reduces_down_columns(const struct layout *input, dimension_set reduced);

#endif
