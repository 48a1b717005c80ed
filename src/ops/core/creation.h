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

/* These two are on the device of `beside`. The second is the vector 0, 1, ... */
const struct view *op_zeros(struct frame *, const struct view *beside, ag_dtype,
                            const struct layout *shape);
const struct view *op_count_to(struct frame *, const struct view *beside, ag_dtype, int64_t count);

/* start, start + step, ... */
const struct view *op_sequence(struct frame *, struct stream *, ag_dtype, int64_t count,
                               const struct view *start, const struct view *step);

/* From `first` to `last`, which are both exact. Unless `base` is NULL, these are its exponents. */
const struct view *op_linspace(struct frame *, struct stream *, ag_dtype, int64_t count,
                               double first, double last, const struct view *base);
const struct view *op_eye(struct frame *, struct stream *, ag_dtype, int64_t rows, int64_t columns);

/* Writes the elements in row-major order, and waits. */
void op_to_host(struct frame *, void *destination, const struct view *input);

/* The source is broadcast, and may be on another device. */
void op_copy_into(struct frame *, const struct view *target, const struct view *source);
/* The dimensions of these two are nested as the given view's are. */
const struct view *op_empty_like(struct frame *, const struct view *, ag_dtype dtype);
const struct view *op_clone(struct frame *, const struct view *, ag_dtype dtype);

/* These return their input if it is already as asked. */
const struct view *op_contiguous(struct frame *, const struct view *);
const struct view *op_cast(struct frame *, const struct view *, ag_dtype dtype);
/* To wide_dtype. The copy is stored if two kernels read it, which OP_AS avoids. */
const struct view *op_widen(struct frame *, const struct view *);
const struct view *op_move(struct frame *, const struct view *, struct stream *destination);

#endif
