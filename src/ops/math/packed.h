/* Weights that stay quantized in memory, and are decoded as they are used. */
#ifndef ANYGPU_OPS_MATH_PACKED_H
#define ANYGPU_OPS_MATH_PACKED_H

#include "ir/packing.h"
#include "ops/core/frame.h"

/* A matrix of `rows` by `columns`. Only the counts of its bytes and scales matter, not their
 * shapes. */
struct packed {
    enum format format;
    int64_t rows, columns;
    const struct view *bytes;
    const struct view *scales;    /* NULL if its blocks have their own, or its bytes need none */
    int64_t group;                /* elements that share one of those; a group may span two rows */
    const struct view *nested[3]; /* the table, the factors and the offset of nested scales */
};

/* FORMAT_COUNT, with the frame failed, if there is no such format. */
enum format op_format_named(struct frame *, const char *name);

const struct view *op_unpack(struct frame *, const struct packed *weight, ag_dtype dtype);

/* input @ weight.T + bias, where `bias` may be NULL. */
const struct view *op_packed_linear(struct frame *, const struct view *input,
                                    const struct packed *weight, const struct view *bias);
/* gradient @ weight, which is the gradient of that input. */
const struct view *op_packed_linear_gradient(struct frame *, const struct view *gradient,
                                             const struct packed *weight);

/* The float32 product of [1, 1, rows, depth] and [1, 1, depth, columns], made from the bytes that
 * `right` was cast from; see stream/casts.h. NULL if it was not, or if that would be no gain. Casts
 * from int8 are remembered without being told. */
const struct view *op_product_with_cast(struct frame *, const struct view *left,
                                        const struct view *right);
void op_remember_cast(struct frame *, const struct view *result, const struct view *codes,
                      enum format format);

/* The exact int32 product of two int8 matrices. */
const struct view *op_int8_matmul(struct frame *, const struct view *left,
                                  const struct view *right);

#endif
