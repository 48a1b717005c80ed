/* Scaled dot-product attention over [batch, heads, length, width], in memory that grows with the
 * length and not with its square. */
#ifndef ANYGPU_OPS_NN_ATTENTION_H
#define ANYGPU_OPS_NN_ATTENTION_H

#include "ops/math/random.h"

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

    /* In place of `causal`, or NULL: int32 [batch or 1, queries, 2], the first key that each query
     * sees and the end. They lie within the keys, and never decrease. ops/nn/packed_sequences.h
     * makes them.
     */
    const struct view *spans;
    const struct view *logarithms_gradient; /* of op_attention_logarithms, or NULL */
};

bool check_attention_operands(struct frame *, const struct attention *);

/* A query that may attend to nothing gets zeros. */
void op_attention(struct frame *, struct attention *);
/* Of the query, the key and the value, where they are `wanted`. */
void op_attention_gradients(struct frame *, const struct attention *, const struct view *gradient,
                            const bool wanted[3], const struct view *results[3]);

/* Of the bias as it is broadcast. Unlike the others, this holds all the scores. */
const struct view *op_attention_bias_gradient(struct frame *, const struct attention *,
                                              const struct view *gradient);

/* Each query's logarithm of the sum of its scores' exponentials, [batch, heads, queries]. */
const struct view *op_attention_logarithms(struct frame *, const struct attention *);
/* Sets the statistics from those. */
void op_attention_restore(struct frame *, struct attention *, const struct view *logarithms);

/* The spans turned around: for each key, the queries that see it. */
const struct view *op_attention_spans_of_keys(struct frame *, const struct attention *);

#endif
