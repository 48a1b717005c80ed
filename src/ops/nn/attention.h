/* Scaled dot-product attention over [batch, heads, length, width], in memory that grows with the
 * length and not with its square. */
#ifndef ANYGPU_OPS_NN_ATTENTION_H
#define ANYGPU_OPS_NN_ATTENTION_H

#include "ops/math/random.h"

struct attention {
    /* Of one float dtype, float32 or narrower. Groups of the queries' heads may share a head of
     * keys and values. None is empty. */
    const struct view *query, *key, *value;
    const struct view *bias; /* added to the scores, or NULL */
    double scale, dropout;
    bool causal;
    const struct view *dropout_key; /* of op_random_key; the gradients need the same */

    /* op_attention sets the result and the row statistics of the softmax, and the gradients need
     * both. */
    const struct view *result, *row_statistics;

    /* In place of `causal`, or NULL: int32 [batch or 1, queries, 2], the first key that each query
     * sees and the end. They lie within the keys, and never decrease. ops/nn/packed_sequences.h
     * makes them.
     */
    const struct view *spans;
    const struct view *logsumexp_gradient; /* of op_attention_logsumexp, or NULL */
};

bool check_attention_operands(struct frame *, const struct attention *);

/* A query that may attend to nothing gets zeros. */
void op_attention(struct frame *, struct attention *);
/* The gradients of the query, the key and the value, where they are `wanted`. */
void op_attention_gradients(struct frame *, const struct attention *, const struct view *gradient,
                            const bool wanted[3], const struct view *results[3]);

/* The gradient of the bias, in the shape that it is broadcast to. Unlike the other gradients, it
 * takes memory for all the scores. */
const struct view *op_attention_bias_gradient(struct frame *, const struct attention *,
                                              const struct view *gradient);

/* The logsumexp of each query's scores, as [batch, heads, queries]. */
const struct view *op_attention_logsumexp(struct frame *, const struct attention *);
/* Sets the row statistics from what op_attention_logsumexp gave. */
void op_attention_restore(struct frame *, struct attention *, const struct view *logsumexp);

/* The inverse of the spans: for each key, the range of queries that see it. */
const struct view *op_attention_spans_of_keys(struct frame *, const struct attention *);

#endif
