/* Operators that copy elements to other places: joining, reversing, rolling, repeating, padding. */
#ifndef ANYGPU_OPS_INDEXING_REORDERING_H
#define ANYGPU_OPS_INDEXING_REORDERING_H

#include "anygpu/operators.h"
#include "ops/core/frame.h"

/* Joins parts of one dtype along `dimension`. */
const struct view *op_concatenate(struct frame *, const struct view *const *parts, int count,
                                  int dimension);

const struct view *op_flip(struct frame *, const struct view *input, dimension_set dimensions);
const struct view *op_roll(struct frame *, const struct view *input, int dimension, int64_t shift);
/* Rolls all the elements in row-major order, and keeps the shape. */
const struct view *op_roll_flattened(struct frame *, const struct view *input, int64_t shift);

/* Cuts the channels of [batch, channels, ...] into `groups` equal runs, and interleaves the runs.
 */
const struct view *op_channel_shuffle(struct frame *, const struct view *input, int64_t groups);

/* A vector that holds each position i of the vector `repeats`, repeats[i] times. If the result's
 * size `total` is negative, the operator waits for the device to find it. */
const struct view *op_repeat_interleave_indices(struct frame *, const struct view *repeats,
                                                int64_t total);

/* `amounts` holds a pair for each of the last `axes` dimensions, starting from the last: the
 * elements to add before it and after it. A negative amount removes elements. */
struct padding {
    int axes;
    int64_t amounts[MAX_RANK];
    ag_padding mode;
    double value; /* for AG_PAD_CONSTANT */
};

const struct view *op_pad(struct frame *, const struct view *input, const struct padding *);
const struct view *op_pad_gradient(struct frame *, const struct view *gradient,
                                   const struct layout *input, const struct padding *);

#endif
