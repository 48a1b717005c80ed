/* Stable sorting, and searching in what is sorted. NaN is the largest value. */
#ifndef ANYGPU_OPS_INDEXING_SORTING_H
#define ANYGPU_OPS_INDEXING_SORTING_H

#include "ops/core/frame.h"

/* The fewer bits the values differ in, the fewer passes they take. */
struct key_range {
    int32_t lowest, highest;
};

/* The keys of ir/primitive.h for rows of integers, sorted along the last dimension. In place of
 * its position, a key may have 32 bits that are `carried`; or that is NULL. */
const struct view *op_sorted_keys(struct frame *, const struct view *values,
                                  const struct view *carried, struct key_range);

/* The positions along `dimension` that put the input in order. */
const struct view *op_argsort(struct frame *, const struct view *input, int dimension,
                              bool descending);

/* The same positions, and the values there. */
const struct view *op_sort(struct frame *, const struct view *input, int dimension, bool descending,
                           const struct view **order);

/* The first `count` of those positions. A few are found without sorting the rest. */
const struct view *op_first_in_order(struct frame *, const struct view *input, int dimension,
                                     bool descending, int64_t count);

/* Where each value would go in its row of `sorted`, before its equals or else `after` them. Either
 * `sorted` is a vector, or the two differ only in their last size. They have one dtype. */
const struct view *op_search_sorted(struct frame *, const struct view *sorted,
                                    const struct view *values, bool after);

#endif
