/* What the files that make up attention ask of each other. */
#ifndef ANYGPU_OPS_NN_ATTENTION_PARTS_H
#define ANYGPU_OPS_NN_ATTENTION_PARTS_H

#include "ops/nn/attention.h"

enum { DIMENSION_BATCH, DIMENSION_HEADS, DIMENSION_ROWS, DIMENSION_WIDTH, ATTENTION_RANK };

/* The query's shape, with another last size. */
static inline struct layout for_each_query(const struct attention *attention, int64_t size) {
    struct layout shape = attention->query->layout;
    shape.sizes[DIMENSION_WIDTH] = size;
    return shape;
}

/* attention.c. Each query's bits for dropout, or NULL if there is none. */
const struct view *attention_seeds(struct frame *, const struct attention *);
/* Each query's mean of its weights' gradients, weighted by the weights. */
const struct view *attention_mean_gradients(struct frame *, const struct attention *,
                                            const struct view *gradient);

/* attention_products.c, for heads that are too wide for the primitives. These fill in results that
 * have been allocated. A gradient that is not wanted is NULL. */
void attend_by_products(struct frame *, const struct attention *);
void attention_gradients_by_products(struct frame *, const struct attention *,
                                     const struct view *gradient,
                                     const struct view *const results[3]);

#endif
