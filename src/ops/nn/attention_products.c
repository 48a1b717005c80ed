/* Attention as plain matrix products, which store their scores. Heads that are too wide for a
 * thread's registers go this way, a block at a time, so that memory still grows with the
 * length and not with its square. At such widths the products far outweigh the scores' traffic. */
#include "ops/nn/attention_parts.h"

#include "base/arithmetic.h"
#include "ir/attention.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/math/matmul.h"
#include "stream/primitives.h"

#include <math.h>

/* A range of the batch, of the heads that have keys, and of the queries. */
struct block {
    const struct attention *attention;
    const struct view *seeds; /* of all the queries, or NULL */
    int64_t first[DIMENSION_WIDTH], count[DIMENSION_WIDTH];
    bool has_all_keys; /* even those that none of its queries sees */
};

/* How many keys the block's queries may see. */
static int64_t count_keys(const struct block *block) {
    int64_t keys = block->attention->key->layout.sizes[DIMENSION_ROWS];
    return block->attention->causal && !block->has_all_keys
               ? smaller(keys, block->first[DIMENSION_ROWS] + block->count[DIMENSION_ROWS])
               : keys;
}

static const struct view *heads_of(struct frame *frame, const struct block *block,
                                   const struct view *all) {
    int64_t sharing =
        all->layout.sizes[DIMENSION_HEADS] / block->attention->key->layout.sizes[DIMENSION_HEADS];
    return op_narrow(frame,
                     op_narrow(frame, all, DIMENSION_BATCH, block->first[DIMENSION_BATCH],
                               block->count[DIMENSION_BATCH]),
                     DIMENSION_HEADS, block->first[DIMENSION_HEADS] * sharing,
                     block->count[DIMENSION_HEADS] * sharing);
}

/* The block's part of a tensor that has a row for each query, or else for each key. */
static const struct view *rows_of(struct frame *frame, const struct block *block,
                                  const struct view *all) {
    return op_narrow(frame, heads_of(frame, block, all), DIMENSION_ROWS,
                     block->first[DIMENSION_ROWS], block->count[DIMENSION_ROWS]);
}

static const struct view *keys_of(struct frame *frame, const struct block *block,
                                  const struct view *all) {
    return op_narrow(frame, heads_of(frame, block, all), DIMENSION_ROWS, 0, count_keys(block));
}

/* The rows of all the heads that share their keys become those of one head. */
static const struct view *by_shared_head(struct frame *frame, const struct block *block,
                                         const struct view *rows) {
    const int64_t *sizes = rows->layout.sizes;
    int64_t shared = block->count[DIMENSION_HEADS];
    return op_reshape(frame, rows,
                      SIZES(sizes[DIMENSION_BATCH], shared,
                            sizes[DIMENSION_HEADS] / shared * sizes[DIMENSION_ROWS],
                            sizes[DIMENSION_WIDTH]));
}

/* Rows of the queries' heads, times a matrix of each head that they share. */
static const struct view *times_shared(struct frame *frame, const struct block *block,
                                       const struct view *rows, const struct view *shared) {
    struct layout shape = rows->layout;
    shape.sizes[DIMENSION_WIDTH] = shared->layout.sizes[DIMENSION_WIDTH];
    return op_reshape(
        frame,
        op_wide_matmul(frame, by_shared_head(frame, block, op_cast(frame, rows, shared->dtype)),
                       shared),
        &shape);
}

static const struct view *transposed(struct frame *frame, const struct view *matrices) {
    return op_transpose(frame, matrices, DIMENSION_ROWS, DIMENSION_WIDTH);
}

static const struct view *key_numbers(struct frame *frame, const struct block *block) {
    return op_count_to(frame, block->attention->key, AG_INT32, count_keys(block));
}

static const struct view *is_seen(struct frame *frame, const struct block *block) {
    const struct attention *attention = block->attention;
    const struct view *keys = key_numbers(frame, block);
    if (attention->causal) {
        const struct view *queries =
            op_sequence(frame, view_stream(attention->key), AG_INT32, block->count[DIMENSION_ROWS],
                        INTEGER(block->first[DIMENSION_ROWS]), INTEGER(1));
        return OP(frame, le, keys, op_unsqueeze(frame, queries, 1));
    }
    struct layout pairs = for_each_query(attention, 2);
    const struct view *spans =
        rows_of(frame, block,
                op_expand(frame, op_unsqueeze(frame, attention->spans, DIMENSION_HEADS), &pairs));
    return OP(frame, logical_and,
              OP(frame, ge, keys, op_narrow(frame, spans, DIMENSION_WIDTH, 0, 1)),
              OP(frame, lt, keys, op_narrow(frame, spans, DIMENSION_WIDTH, 1, 1)));
}

static const struct view *scores_of(struct frame *frame, const struct block *block) {
    const struct attention *attention = block->attention;
    struct layout all = for_each_query(attention, attention->key->layout.sizes[DIMENSION_ROWS]);
    const struct view *scores =
        OP(frame, mul,
           times_shared(frame, block, rows_of(frame, block, attention->query),
                        transposed(frame, keys_of(frame, block, attention->key))),
           REAL(attention->scale));
    if (attention->bias) {
        const struct view *bias = rows_of(frame, block, op_expand(frame, attention->bias, &all));
        scores = OP_AS(frame, AG_FLOAT32, add, scores,
                       op_narrow(frame, bias, DIMENSION_WIDTH, 0, count_keys(block)));
    }
    return attention->causal || attention->spans
               ? OP(frame, where, is_seen(frame, block), scores, REAL(-INFINITY))
               : scores;
}

static const struct view *statistic(struct frame *frame, const struct block *block, int which) {
    return op_narrow(frame, rows_of(frame, block, block->attention->row_statistics),
                     DIMENSION_WIDTH, which, 1);
}

static const struct view *after_dropout(struct frame *frame, const struct block *block,
                                        const struct view *values) {
    if (!block->seeds)
        return values;
    union {
        float real;
        int32_t bits;
    } dropout = {(float)block->attention->dropout};
    return OP(frame, mul, values,
              OP(frame, attention_share, rows_of(frame, block, block->seeds),
                 key_numbers(frame, block), INTEGER(dropout.bits)));
}

static void attend_block(struct frame *frame, const struct block *block) {
    const dimension_set keys = 1u << DIMENSION_WIDTH;
    const struct view *scores = scores_of(frame, block),
                      *highest = op_reduce(frame, REDUCE_MAXIMUM, scores, keys);
    highest = OP(frame, where, OP(frame, isneginf, highest), REAL(0), highest);
    const struct view *shares = OP(frame, exp, OP(frame, sub, scores, highest)),
                      *total = op_reduce(frame, REDUCE_SUM, shares, keys);
    const struct view *inverse =
        OP(frame, where, OP(frame, eq, total, REAL(0)), REAL(0), OP(frame, reciprocal, total));
    const struct view *weights = after_dropout(frame, block, OP(frame, mul, shares, inverse));
    op_copy_into(
        frame, rows_of(frame, block, block->attention->result),
        times_shared(frame, block, weights, keys_of(frame, block, block->attention->value)));
    op_copy_into(frame, statistic(frame, block, 0), highest);
    op_copy_into(frame, statistic(frame, block, 1), inverse);
}

static const struct view *weights_of(struct frame *frame, const struct block *block) {
    return OP(frame, mul,
              OP(frame, exp, OP(frame, sub, scores_of(frame, block), statistic(frame, block, 0))),
              statistic(frame, block, 1));
}

/* `gradient` and `means` are those of all the queries. */
static const struct view *score_gradients_of(struct frame *frame, const struct block *block,
                                             const struct view *weights,
                                             const struct view *gradient,
                                             const struct view *means) {
    const struct view *weight_gradients =
        times_shared(frame, block, rows_of(frame, block, gradient),
                     transposed(frame, keys_of(frame, block, block->attention->value)));
    return OP(frame, mul, weights,
              OP(frame, sub, after_dropout(frame, block, weight_gradients),
                 rows_of(frame, block, means)));
}

/* sums += the transposed factors, times the block's rows. */
static void accumulate(struct frame *frame, const struct block *block, const struct view *sums,
                       const struct view *factors, const struct view *rows) {
    factors = by_shared_head(frame, block, op_cast(frame, factors, rows->dtype));
    sums = keys_of(frame, block, sums);
    OP_INTO(frame, sums, add, sums,
            op_wide_matmul(frame, transposed(frame, factors),
                           by_shared_head(frame, block, rows_of(frame, block, rows))));
}

/* A block is cut from the batch first, and from the queries last, so that its products stay tall.
 */
static struct block block_of_size(struct frame *frame, const struct attention *attention,
                                  int64_t most_scores) {
    const int64_t *keys = attention->key->layout.sizes, *queries = attention->query->layout.sizes;
    struct block block = {attention, attention_seeds(frame, attention)};
    int64_t room =
        most_scores / keys[DIMENSION_ROWS] / (queries[DIMENSION_HEADS] / keys[DIMENSION_HEADS]);
    for (int d = DIMENSION_ROWS; d >= DIMENSION_BATCH; d--) {
        int64_t size = d == DIMENSION_ROWS ? queries[d] : keys[d];
        block.count[d] = smaller(room, size);
        if (block.count[d] < size) /* products go fastest in whole tiles */
            block.count[d] = (int64_t)1 << (log2_up(larger(room, 1) + 1) - 1);
        room /= size;
    }
    return block;
}

/* `whole` is the first block, which has the full counts. */
static bool next_block(struct block *block, const struct block *whole) {
    for (int d = DIMENSION_ROWS; d >= DIMENSION_BATCH; d--) {
        int64_t size = (d == DIMENSION_ROWS ? block->attention->query : block->attention->key)
                           ->layout.sizes[d];
        block->first[d] =
            block->first[d] + block->count[d] < size ? block->first[d] + block->count[d] : 0;
        block->count[d] = smaller(whole->count[d], size - block->first[d]);
        if (block->first[d] > 0)
            return true;
    }
    return false;
}

static struct block first_block(struct frame *frame, const struct attention *attention) {
    return block_of_size(frame, attention, view_profile(attention->query)->attention_stored_scores);
}

void attend_by_products(struct frame *frame, const struct attention *attention) {
    const struct block first = first_block(frame, attention);
    struct block block = first;
    struct frame step;
    do {
        frame_open(&step, frame->name);
        attend_block(&step, &block);
    } while (frame_close_within(frame, &step) && next_block(&block, &first));
}

void attention_gradients_by_products(struct frame *frame, const struct attention *attention,
                                     const struct view *gradient,
                                     const struct view *const results[3]) {
    const struct view *means = attention_mean_gradients(frame, attention, gradient), *sums[3] = {0};
    gradient = op_cast(frame, gradient, attention->value->dtype);
    for (int i = KEY; i <= VALUE; i++)
        sums[i] = results[i] ? op_zeros(frame, gradient, AG_FLOAT32, &results[i]->layout) : NULL;
    const struct block first = first_block(frame, attention);
    struct block block = first;
    struct frame step;
    do {
        frame_open(&step, frame->name);
        const struct view *weights = weights_of(&step, &block);
        if (sums[VALUE])
            accumulate(&step, &block, sums[VALUE], after_dropout(&step, &block, weights), gradient);
        const struct view *scores = OP_AS(
            &step, gradient->dtype, mul,
            score_gradients_of(&step, &block, weights, gradient, means), REAL(attention->scale));
        if (sums[KEY])
            accumulate(&step, &block, sums[KEY], scores, attention->query);
        if (results[QUERY])
            op_copy_into(
                &step, rows_of(&step, &block, results[QUERY]),
                times_shared(&step, &block, scores, keys_of(&step, &block, attention->key)));
    } while (frame_close_within(frame, &step) && next_block(&block, &first));
    for (int i = KEY; i <= VALUE; i++)
        if (sums[i])
            op_copy_into(frame, results[i], sums[i]);
}

const struct view *op_attention_bias_gradient(struct frame *frame,
                                              const struct attention *attention,
                                              const struct view *gradient) {
    if (!check_attention_operands(frame, attention))
        return &failed_view;
    struct block all = block_of_size(frame, attention, INT64_MAX);
    all.has_all_keys = true;
    const struct view *means = attention_mean_gradients(frame, attention, gradient);
    return op_cast(frame, score_gradients_of(frame, &all, weights_of(frame, &all), gradient, means),
                   attention->bias->dtype);
}
