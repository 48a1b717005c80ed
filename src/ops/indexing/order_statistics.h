/* Order statistics, distinct values and histograms. */
#ifndef ANYGPU_OPS_INDEXING_ORDER_STATISTICS_H
#define ANYGPU_OPS_INDEXING_ORDER_STATISTICS_H

#include "ops/core/frame.h"

/* The positions of the `count` largest or smallest elements along `dimension`, the best first. */
const struct view *op_topk_positions(struct frame *, const struct view *input, int dimension,
                                     int64_t count, bool largest);

/* The position of the element that has `rank` others before it in a stable sort. Like the median's
 * and the mode's position, the result keeps `dimension` with size 1. */
const struct view *op_kthvalue_position(struct frame *, const struct view *input, int dimension,
                                        int64_t rank);
/* The position of the lower median. A NaN is the median, unless NaNs are skipped. */
const struct view *op_median_position(struct frame *, const struct view *input, int dimension,
                                      bool skips_nan);
/* The last position of the most common value, and of the smallest one if several tie. */
const struct view *op_mode_position(struct frame *, const struct view *input, int dimension);

/* The lower median of all the elements, with no dimensions. */
const struct view *op_median(struct frame *, const struct view *input, bool skips_nan);

struct unique {
    const struct view *values;  /* in order, or as they come */
    const struct view *inverse; /* for each slice of the input, its place among the values */
    const struct view *counts;
};

/* The distinct slices along `dimension`. Unless `sorted`, only equal neighbours are merged.
 * `wanted` says whether to compute the inverse and the counts. Waits for the device. */
struct unique op_unique(struct frame *, const struct view *input, int dimension, bool sorted,
                        const bool wanted[2]);

/* Whether each element equals some candidate. */
const struct view *op_isin(struct frame *, const struct view *elements,
                           const struct view *candidates);

/* For each integer from 0 on, the sum of its `weights`, or its count if `weights` is NULL. Waits
 * for the device. */
const struct view *op_bincount(struct frame *, const struct view *values,
                               const struct view *weights, int64_t fewest);
/* Counts the values in equal bins from `low` to `high`. If the two are equal, the values' own range
 * is used. */
const struct view *op_histogram(struct frame *, const struct view *values, int64_t bins, double low,
                                double high);
/* Like op_histogram, but for integers, and exact. */
const struct view *op_integer_histogram(struct frame *, const struct view *values, int64_t bins,
                                        int64_t low, int64_t high);

#endif
