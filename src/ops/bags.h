/* Sums, means or maxima of the rows of a table that each bag of indices names. */
#ifndef ANYGPU_OPS_BAGS_H
#define ANYGPU_OPS_BAGS_H

#include "ops/reductions.h"

struct bags {
    enum reducer reducer;
    const struct view *indices;
    const struct view *weights; /* one for each index, or NULL */
    int64_t skipped;            /* an index that does not count */

    /* op_bags sets these, and the gradients need them. */
    const struct view *owners; /* each index's bag; one past the last is none */
    const struct view *sizes;
    const struct view *winners; /* of a maximum: the index that each element came from */
};

/* Each offset starts a bag, but only the first `count` are kept. An empty bag gives zeros. */
const struct view *op_bags(struct frame *, const struct view *table, const struct view *offsets,
                           int64_t count, struct bags *);
const struct view *op_bags_gradient(struct frame *, const struct view *gradient, int64_t rows,
                                    const struct bags *);
const struct view *op_bags_weight_gradient(struct frame *, const struct view *gradient,
                                           const struct view *table, const struct bags *);

#endif
