/* Filters along one dimension. Each result reads a few positions of the input, which are its taps.
 * Interpolation, pooling, im2col and grid sampling are all made of such filters. */
#ifndef ANYGPU_OPS_VISION_TAPS_H
#define ANYGPU_OPS_VISION_TAPS_H

#include "ops/core/frame.h"

/* The sources and the weights are [results, taps]. For op_tapped and its gradient, any dimensions
 * before those broadcast to the input's. */
struct taps {
    const struct view *sources; /* int64; -1 reads as zero */
    const struct view *weights; /* NULL for ones */
};

/* The elements that the taps read, unweighted. `dimension` becomes two dimensions, of results and
 * of taps. */
const struct view *op_tapped(struct frame *, const struct view *input, int dimension,
                             const struct taps *);
/* `count` is the input's size along the dimension. */
const struct view *op_tapped_gradient(struct frame *, const struct view *gradient, int dimension,
                                      const struct taps *, int64_t count);

/* The weighted sum of each result's taps. op_filter and its gradient give the wide_dtype. */
const struct view *op_filter(struct frame *, const struct view *input, int dimension,
                             const struct taps *);
const struct view *op_filter_gradient(struct frame *, const struct view *gradient, int dimension,
                                      const struct taps *, int64_t count);

/* The filter that gives another's gradient with no sorting. That one's taps move on from each
 * result to the next, so that each of `count` sources has its weights within a run of `most`
 * results. */
struct taps op_transposed_taps(struct frame *, const struct taps *, int64_t count, int64_t most);

/* The positions of windows of `taps` elements, `dilation` apart, that start at each of `first`. */
const struct view *op_window_positions(struct frame *, const struct view *first, int64_t taps,
                                       int64_t dilation);
/* Taps at `positions`. Those outside the range 0 to count - 1 read as zero. */
struct taps op_taps_within(struct frame *, const struct view *positions, int64_t count);

/* [batch, channels, ...] as a contiguous matrix with a row for each pixel, and back. */
const struct view *op_as_pixels(struct frame *, const struct view *images);
const struct view *op_as_images(struct frame *, const struct view *pixels,
                                const struct layout *images);

#endif
