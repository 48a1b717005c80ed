/* The CPU's inner loops. This folder is compiled once for each instruction set, and the back end
 * picks one set of loops at run time. */
#ifndef ANYGPU_KERNELS_CPU_LOOPS_H
#define ANYGPU_KERNELS_CPU_LOOPS_H

#include "ir/packing.h"

/* All three arguments are readable, whatever the arity. The result may be exactly one of them. */
typedef void apply_loop(void *result, const void *first, const void *second, const void *third,
                        int64_t count);

/* A rectangle of elements. In memory they are strided; in a register, lines are `pitch` apart. */
struct region {
    int64_t lines, line_stride, length, stride, pitch;
};

struct matrix {
    const float *data;
    int64_t row_stride, column_stride;
};

/* A product's `pitch` is a multiple of this, and what lies past its columns may be overwritten. */
enum { PITCH_MULTIPLE = 16 };

struct product {
    int64_t rows, columns, depth;
    struct matrix left, right;
    float *result;
    int64_t pitch;
    bool accumulate;
};

/* Some channels of one image. */
struct planes {
    float *data;
    int64_t channels, height, width;
    int64_t channel_stride, y_stride, x_stride;
};

/* A rectangle of the positions of a convolution's output. */
struct patch {
    int64_t y, height, x, width;
    int64_t z; /* its plane, in a volume */
};

struct packed_weight {
    const void *operands[WEIGHT_OPERANDS]; /* NULL for those that it lacks */
    int64_t group;                         /* elements that share a scale */
};

/* `first` and `count` are whole octets. */
typedef void unpack_loop(float *values, enum format format, const struct packed_weight *weight,
                         int64_t first, int64_t count);

struct pointwise_loops {
    apply_loop *apply[FUNCTION_COUNT][TYPE_COUNT]; /* by the type of the arguments */
    void (*load[DTYPE_COUNT])(void *values, const void *memory, const struct region *);
    void (*store[DTYPE_COUNT])(const void *values, void *memory, const struct region *);
    /* A negative offset gives zero, and takes nothing. */
    void (*gather[DTYPE_COUNT])(void *values, const void *memory, const int64_t *offsets,
                                int64_t count);
    void (*scatter[DTYPE_COUNT])(const void *values, void *memory, const int64_t *offsets,
                                 int64_t count);
    void (*ramp)(int64_t *values, int64_t first, const struct region *);
};

struct window_loops {
    /* Writes a line for each channel and tap, of what that tap meets at each position. */
    void (*unfold)(float *lines, int64_t pitch, const struct planes *, const struct window *,
                   const struct patch *);
    /* The transpose: adds the lines to the elements that they would have come from. */
    void (*fold)(float *lines, int64_t pitch, const struct planes *, const struct window *,
                 const struct patch *);
    /* Writes dense planes of `height` x `width`. */
    void (*max_pool)(float *values, int32_t *positions, const struct planes *,
                     const struct window *, int64_t height, int64_t width);
};

struct cpu_loops {
    const char *name;
    const struct pointwise_loops *pointwise;
    const struct window_loops *windows;
    void (*multiply)(const struct product *);
    /* For one row, where the right operand's rows are contiguous, or else its columns and the row.
     */
    void (*multiply_row)(const struct product *);
    unpack_loop *unpack;
    bool outruns_blas; /* as measured, on large products */
};

/* The baseline is NEON on 64-bit Arm, and portable C elsewhere. */
extern const struct cpu_loops loops_baseline, loops_avx2, loops_avx512;

#endif
