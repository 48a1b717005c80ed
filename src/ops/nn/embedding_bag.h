/* Sums, means or maxima of the rows of a table that each bag of indices names. */
#ifndef ANYGPU_OPS_NN_EMBEDDING_BAG_H
#define ANYGPU_OPS_NN_EMBEDDING_BAG_H

#include "ops/core/reductions.h"

struct embedding_bag {
    enum reducer reducer;
    const struct view *indices;
    const struct view *weights; /* one for each index, or NULL */
    int64_t skipped;            /* an index that does not count */

    /* op_embedding_bag sets the remaining members, and the gradients need them. */
    const struct view *owners; /* each index's bag; one past the last is none */
    const struct view *sizes;
    const struct view *winners; /* of a maximum: the index that each element came from */
};

/* Each offset starts a bag, but only the first `count` are kept. An empty bag gives zeros. */
const struct view *op_embedding_bag(struct frame *, const struct view *table,
                                    const struct view *offsets, int64_t count,
                                    struct embedding_bag *);
const struct view *op_embedding_bag_gradient(struct frame *, const struct view *gradient,
                                             int64_t rows, const struct embedding_bag *);
const struct view *op_embedding_bag_weight_gradient(struct frame *, const struct view *gradient,
                                                    const struct view *table,
                                                    const struct embedding_bag *);

#endif
