/* Sequences of uneven length that lie end to end. Their `starts` are a vector of integers with one
 * more, where the last sequence ends. Nothing here waits: starts that are out of order, or out of
 * range, spoil the result. */
#ifndef ANYGPU_OPS_NN_PACKED_SEQUENCES_H
#define ANYGPU_OPS_NN_PACKED_SEQUENCES_H

#include "ops/nn/attention.h"

/* Pads [total, ...] to [sequences, length, ...]. Sequences longer than `length` are cut. */
const struct view *op_pad_sequences(struct frame *, const struct view *packed,
                                    const struct view *starts, int64_t length,
                                    const struct view *filler);
/* The inverse of op_pad_sequences. Rows that were cut, or belong to no sequence, are zero. */
const struct view *op_pack_sequences(struct frame *, const struct view *padded,
                                     const struct view *starts, int64_t total);

/* Lays each sequence's pages end to end. `pool` is [pages, rows, ...] and `table` is [sequences,
 * pages]. Its entries past a sequence's count of rows may hold anything. */
const struct view *op_join_pages(struct frame *, const struct view *pool, const struct view *table,
                                 const struct view *counts);

enum { UNLIMITED = -1 };

/* Which keys each query sees: those of its own sequence that are near its diagonal. */
struct attention_window {
    const struct view *query_starts,
        *key_starts;               /* or NULL, and each item of the batch is one sequence */
    const struct view *key_counts; /* of the keys in use in each, or NULL */
    int64_t most_queries;          /* in one sequence, or UNLIMITED */
    int64_t behind, ahead;         /* of the diagonal, or UNLIMITED */
    bool aligns_ends; /* the diagonal ends at the last key, or else it starts at the first */
};

/* Sets `causal` or `spans`. Values that are not in use become zeros, since they may be NaN. */
void op_limit_attention(struct frame *, struct attention *, const struct attention_window *);

#endif
