/* Reductions and their gradients. */
#ifndef ANYGPU_OPS_CORE_REDUCTIONS_H
#define ANYGPU_OPS_CORE_REDUCTIONS_H

#include "ops/core/frame.h"

enum reducer {
    REDUCE_SUM,
    REDUCE_PRODUCT,
    REDUCE_MEAN,
    REDUCE_VARIANCE,
    REDUCE_MAXIMUM,
    REDUCE_MINIMUM,
    REDUCE_ANY,
    REDUCE_ALL,
    REDUCE_ARGMAX,
    REDUCE_ARGMIN,
};

/* Converts a list of dimensions to a set. An empty list means every dimension. */
dimension_set dimensions_from_dims(struct frame *, ag_dims dims, int rank);

int64_t term_count(const struct layout *input, dimension_set dimensions);

/* The reduced dimensions stay, with size 1. Bits of `dimensions` past the rank are ignored. */
const struct view *op_reduce(struct frame *, enum reducer, const struct view *input,
                             dimension_set dimensions);
/* Like op_reduce, but a float result is left in its wide_dtype. */
const struct view *op_reduce_wide(struct frame *, enum reducer, const struct view *input,
                                  dimension_set dimensions);
const struct view *op_norm(struct frame *, const struct view *input, double order,
                           dimension_set dimensions);
/* Removes the given dimensions, which have size 1. */
const struct view *op_drop_dimensions(struct frame *, const struct view *,
                                      dimension_set dimensions);

static inline const struct view *op_reduce_away(struct frame *frame, enum reducer reducer,
                                                const struct view *input,
                                                dimension_set dimensions) {
    return op_drop_dimensions(frame, op_reduce(frame, reducer, input, dimensions), dimensions);
}

static inline bool reduce_gradient_needs_input(enum reducer reducer) {
    return reducer != REDUCE_SUM && reducer != REDUCE_MEAN;
}
/* `gradient` is with or without the reduced dimensions. */
const struct view *op_reduce_gradient(struct frame *, enum reducer, const struct view *gradient,
                                      const struct view *input, const struct layout *input_shape,
                                      dimension_set dimensions);

/* The gradient of broadcasting `shape` to the shape of `gradient`. */
const struct view *op_sum_to_shape(struct frame *, const struct view *gradient,
                                   const struct layout *shape);

/* A sum in which NaN counts as 0. */
const struct view *op_nansum(struct frame *, const struct view *input, dimension_set dimensions);

/* The sum of a matrix's main diagonal. */
const struct view *op_trace(struct frame *, const struct view *matrix);

/* Whether two tensors have the same shape and equal elements. Waits for the device. */
bool op_equal(struct frame *, const struct view *first, const struct view *second);

#endif
