/* Filters along one dimension, in which each result reads a few positions of its own choosing.
 * Resizing, pooling, unfolding and grid sampling are all made of these. */
#ifndef ANYGPU_OPS_VISION_TAPS_H
#define ANYGPU_OPS_VISION_TAPS_H

#include "ops/core/frame.h"

/* Both are [results, taps]. Any dimensions before those broadcast to the input's. */
struct taps {
    const struct view *sources; /* int64; -1 reads as zero */
    const struct view *weights; /* NULL for ones */
};

/* What the taps read, unweighted: `dimension` becomes two, of results and taps. */
const struct view *op_tapped(struct frame *, const struct view *input, int dimension,
                             const struct taps *);
/* `count` is the input's size along the dimension. */
const struct view *op_tapped_gradient(struct frame *, const struct view *gradient, int dimension,
                                      const struct taps *, int64_t count);

/* The weighted sums. These two give the wide_dtype. */
const struct view *op_filter(struct frame *, const struct view *input, int dimension,
                             const struct taps *);
const struct view *op_filter_gradient(struct frame *, const struct view *gradient, int dimension,
                                      const struct taps *, int64_t count);

/* For each of the positions `first`, that and the next ones, `dilation` apart. */
const struct view *op_window_positions(struct frame *, const struct view *first, int64_t taps,
                                       int64_t dilation);
/* Positions outside 0 to count - 1 become gaps. */
struct taps op_taps_within(struct frame *, const struct view *positions, int64_t count);

#endif
