/* The operands of the attention primitives, which are all [batch, heads, length, width]. */
#ifndef ANYGPU_IR_ATTENTION_H
#define ANYGPU_IR_ATTENTION_H

#include "ir/primitive.h"

enum {
    ATTENTION_CAUSAL = 1,
    ATTENTION_BIASED = 2,
    ATTENTION_DROPS = 4,
    ATTENTION_SPANNED = 8,
    /* The keys' gradients have a third output: those of the unscaled scores, as float32
     * [batch, heads, keys, queries]. Every query sees every key, and no matrix units are used. */
    ATTENTION_KEEPS_SCORES = 16,
    /* Attention has a third output, which `splits` above 1 needs as a workspace. It is float32
     * [batch, heads, splits * queries, width + 2]: a split's results, highest score and total. */
    ATTENTION_MAY_SPLIT = 32,
};
enum { MAX_HEAD_WIDTH = 256 };

/* For a vendor's library, the two statistics lie in two dense planes, one after the other. */

/* The first three operands. Several heads of queries may share one of keys and values. */
enum { QUERY, KEY, VALUE };
/* The scalars, which come after the other inputs. */
enum { ATTENTION_SCALE, ATTENTION_DROPOUT };

/* Where the rest are, or -1. They are in this order. */
struct attention_operands {
    int bias;       /* [batch, heads, queries, keys], of the inputs' dtype or float32 */
    int seeds;      /* int32 bits for each query's dropout */
    int spans;      /* two int32 for each query: the first key that it sees, and the end. For the
                     * key gradients, the same of each key's queries. Neither ever decreases */
    int gradient;   /* of the result */
    int means;      /* float32: each query's result times its gradient */
    int statistics; /* two float32 for each query, which attention writes and its gradients read:
                     * its highest score, and the inverse of its shares' total */
    int result;     /* attention's or the query's gradient; or the key's, then the value's */
};

static inline struct attention_operands attention_operands(enum primitive primitive, int features) {
    bool backward = primitive != PRIMITIVE_ATTENTION;
    struct attention_operands operands;
    int next = VALUE + 1;
    operands.bias = features & ATTENTION_BIASED ? next++ : -1;
    operands.seeds = features & ATTENTION_DROPS ? next++ : -1;
    operands.spans = features & ATTENTION_SPANNED ? next++ : -1;
    operands.gradient = backward ? next++ : -1;
    operands.means = backward ? next++ : -1;
    operands.statistics = next++;
    operands.result = next;
    return operands;
}

#endif
