/* Scans, or running totals. The results are contiguous. */
#ifndef ANYGPU_OPS_MATH_SCANS_H
#define ANYGPU_OPS_MATH_SCANS_H

#include "ops/core/frame.h"

/* The inclusive scan by add, mul, maximum, minimum, fmax or logaddexp. The result has the input's
 * dtype. */
const struct view *op_scan(struct frame *, enum function, const struct view *input, int dimension);

/* How many of a vector of bools are true, up to and with each. The counts are int32 if they fit. */
const struct view *op_running_count(struct frame *, const struct view *mask);

/* The gradient of a scan by add, mul or logaddexp. A scan by add reads neither `input` nor
 * `result`. `dimension` is not negative. */
const struct view *op_scan_gradient(struct frame *, enum function, const struct view *gradient,
                                    const struct view *input, const struct view *result,
                                    int dimension);

/* Where each of `extremes`, the input's running maxima or minima, was last met. */
const struct view *op_scan_positions(struct frame *, const struct view *input,
                                     const struct view *extremes, int dimension);

/* A scan down the rows of [terms, ...], which starts afresh wherever the sorted vector `segments`
 * changes. */
const struct view *op_segmented_scan(struct frame *, enum function, const struct view *input,
                                     const struct view *segments);

#endif
