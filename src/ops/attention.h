/* Scaled dot-product attention over [batch, heads, length, width]. The gradients work the weights
 * out again, so nothing of size length x length is kept between the two. */
#ifndef ANYGPU_OPS_ATTENTION_H
#define ANYGPU_OPS_ATTENTION_H

#include "ops/random.h"

struct attention {
    const struct view *query, *key, *value;
    const struct view *bias; /* added to the scores, or NULL */
    double scale, dropout;
    bool causal;
    const struct generator *generator; /* must repeat its draw for the gradients */
};

/* A query that may attend to nothing gets zeros. */
const struct view *op_attention(struct frame *, const struct attention *);
/* Of the query, the key and the value, where they are `wanted`. */
void op_attention_gradients(struct frame *, const struct attention *, const struct view *gradient,
                            const bool wanted[3], const struct view *results[3]);

#endif
