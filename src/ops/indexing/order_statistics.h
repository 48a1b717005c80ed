/* What sorting tells of a tensor: order statistics, distinct values and their counts. */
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

/* Of the slices along `dimension`; if not `sorted`, only neighbours are merged. It waits. Only the
 * results that are `wanted` are computed, after the values. */
struct unique op_unique(struct frame *, const struct view *input, int dimension, bool sorted,
                        const bool wanted[2]);

/* Whether each element equals some candidate. */
const struct view *op_isin(struct frame *, const struct view *elements,
                           const struct view *candidates);

/* Sums of `weights`, or counts if that is NULL, for each value from 0 on. It waits. */
const struct view *op_bincount(struct frame *, const struct view *values,
                               const struct view *weights, int64_t fewest);
/* Counts in equal bins from `low` to `high`, or if those are equal over the values' own range. */
const struct view *op_histogram(struct frame *, const struct view *values, int64_t bins, double low,
                                double high);
/* The same of integers, exactly. */
const struct view *op_integer_histogram(struct frame *, const struct view *values, int64_t bins,
                                        int64_t low, int64_t high);

#endif
