/* Scaled dot-product attention over [batch, heads, length, width], in memory that grows with the
 * length and not with its square. */
#ifndef ANYGPU_OPS_ATTENTION_H
#define ANYGPU_OPS_ATTENTION_H

#include "ops/random.h"

struct attention {
    /* Of one float dtype, float32 or narrower. Groups of the queries' heads may share a head of
     * keys and values. None is empty, or wider than MAX_HEAD_WIDTH. */
    const struct view *query, *key, *value;
    const struct view *bias; /* added to the scores, or NULL */
    double scale, dropout;
    bool causal;
    const struct generator *generator; /* must repeat its one draw for the gradients */

    /* op_attention sets these, and the gradients need them. */
    const struct view *result, *statistics;
};

bool check_attention_operands(struct frame *, const struct attention *);

/* A query that may attend to nothing gets zeros. */
void op_attention(struct frame *, struct attention *);
/* Of the query, the key and the value, where they are `wanted`. */
void op_attention_gradients(struct frame *, const struct attention *, const struct view *gradient,
                            const bool wanted[3], const struct view *results[3]);

#endif
