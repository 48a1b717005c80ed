/* New tensors, copies, and moves between devices. */
#ifndef ANYGPU_OPS_CORE_CREATION_H
#define ANYGPU_OPS_CORE_CREATION_H

#include "ops/core/frame.h"

#define EVERY_DIMENSION (~(dimension_set)0)

/* Composite operators compute in float32 rather than in a narrower float, and round once. */
static inline ag_dtype wide_dtype(ag_dtype dtype) {
    return dtypes[dtype].type == TYPE_F32 ? AG_FLOAT32 : dtype;
}

/* float64 where the device has it, and else float32. */
ag_dtype widest_float(const struct stream *);

/* Only the sizes of `shape` matter: the results are contiguous. */
const struct view *op_empty(struct frame *, struct stream *, ag_dtype, const struct layout *shape);
const struct view *op_full(struct frame *, struct stream *, ag_dtype, const struct layout *shape,
                           const struct view *number);
const struct view *op_arange(struct frame *, struct stream *, ag_dtype, const struct layout *shape);
const struct view *op_from_host(struct frame *, struct stream *, ag_dtype,
                                const struct layout *shape, const void *data);

/* op_zeros and op_count_to make their results on the device of `beside`. op_count_to gives the
 * vector 0, 1, ..., count - 1. */
const struct view *op_zeros(struct frame *, const struct view *beside, ag_dtype,
                            const struct layout *shape);
const struct view *op_count_to(struct frame *, const struct view *beside, ag_dtype, int64_t count);

/* The vector start, start + step, ..., of `count` elements. */
const struct view *op_sequence(struct frame *, struct stream *, ag_dtype, int64_t count,
                               const struct view *start, const struct view *step);

/* Evenly spaced values from `first` to `last`, which are both exact. Unless `base` is NULL, the
 * result is `base` raised to those values. */
const struct view *op_linspace(struct frame *, struct stream *, ag_dtype, int64_t count,
                               double first, double last, const struct view *base);
const struct view *op_eye(struct frame *, struct stream *, ag_dtype, int64_t rows, int64_t columns);

/* Writes the input's elements to host memory in row-major order. Waits for the device. */
void op_to_host(struct frame *, void *destination, const struct view *input);

/* The source is broadcast, and may be on another device. */
void op_copy_into(struct frame *, const struct view *target, const struct view *source);
/* op_empty_like and op_clone order their result's dimensions in memory as the given view does. */
const struct view *op_empty_like(struct frame *, const struct view *, ag_dtype dtype);
const struct view *op_clone(struct frame *, const struct view *, ag_dtype dtype);

/* op_contiguous, op_cast, op_widen and op_move return their input if it needs no change. */
const struct view *op_contiguous(struct frame *, const struct view *);
const struct view *op_cast(struct frame *, const struct view *, ag_dtype dtype);
/* Casts to the wide_dtype. If two kernels read the copy it is stored in memory, which OP_AS avoids.
 */
const struct view *op_widen(struct frame *, const struct view *);
const struct view *op_move(struct frame *, const struct view *, struct stream *destination);

#endif
