#include "ops/nn/packed_sequences.h"

#include "base/arithmetic.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/reordering.h"
#include "ops/indexing/sorting.h"
#include "stream/storage.h"

/* As int64: a vector for all sequences, or the bounds of each row's own. */
struct bounds {
    const struct view *first, *end;
};

static bool is_integer_vector(const struct view *view) {
    return view->layout.rank == 1 && dtypes[view->dtype].category == CATEGORY_INTEGER;
}

static struct bounds bounds_from(struct frame *frame, const struct view *starts) {
    if (!is_integer_vector(starts) || view_count(starts) < 2)
        frame_reject(frame, "the starts of sequences must be a vector of two integers or more");
    int64_t count = view_count(starts) - 1;
    starts = op_cast(frame, starts, AG_INT64);
    return (struct bounds){op_narrow(frame, starts, 0, 0, count),
                           op_narrow(frame, starts, 0, 1, count)};
}

static const struct view *is_between(struct frame *frame, const struct view *values,
                                     const struct view *lowest, const struct view *highest) {
    return OP(frame, logical_and, OP(frame, ge, values, lowest), OP(frame, le, values, highest));
}

static const struct view *are_in_order(struct frame *frame, struct bounds all, int64_t total) {
    return OP(frame, logical_and, is_between(frame, all.first, INTEGER(0), all.end),
              OP(frame, le, all.end, INTEGER(total)));
}

/* The sequence that each row belongs to. A row before or after all the sequences gets the nearest
 * one. */
static const struct view *sequence_of(struct frame *frame, struct bounds all,
                                      const struct view *rows) {
    return OP(frame, minimum, op_search_sorted(frame, all.end, rows, true),
              INTEGER(view_count(all.end) - 1));
}

static struct bounds bounds_of(struct frame *frame, struct bounds all,
                               const struct view *sequences) {
    return (struct bounds){op_gather_unchecked(frame, all.first, 0, sequences),
                           op_gather_unchecked(frame, all.end, 0, sequences)};
}

static const char *const disorder = "the starts of the sequences are out of order or out of range";

/* ---- Padding */

/* Picks rows, with zeros for those that the source lacks, even if it has no rows at all. */
static const struct view *rows_or_zeros(struct frame *frame, const struct view *source,
                                        const struct view *rows) {
    struct layout shape = source->layout;
    if (frame_failed(frame) || shape.sizes[0] > 0)
        return op_rows_unchecked(frame, source, rows);
    shape.sizes[0] = view_count(rows);
    return op_zeros(frame, source, source->dtype, &shape);
}

const struct view *op_pad_sequences(struct frame *frame, const struct view *packed,
                                    const struct view *starts, int64_t length,
                                    const struct view *filler) {
    struct bounds all = bounds_from(frame, starts);
    struct layout shape = packed->layout;
    if (frame_failed(frame) || shape.rank == 0 || shape.rank == MAX_RANK || length < 0)
        return frame_reject(frame, "%s cannot be padded", shape_text(&shape).text);
    const struct view *rows = OP(frame, add, op_unsqueeze(frame, all.first, 1),
                                 op_count_to(frame, starts, AG_INT64, length));
    const struct view *exists = OP(frame, lt, rows, op_unsqueeze(frame, all.end, 1));
    shape.sizes[0] = length;
    layout_insert_dimension(&shape, 0, view_count(all.first), 0);
    const struct view *taken =
        op_reshape(frame, rows_or_zeros(frame, packed, op_flatten(frame, rows)), &shape);
    const struct view *padded =
        OP(frame, where, op_with_trailing(frame, exists, shape.rank - 2), taken,
           op_full(frame, view_stream(packed), packed->dtype, &(struct layout){0}, filler));
    return op_require(frame, padded, are_in_order(frame, all, packed->layout.sizes[0]), disorder);
}

const struct view *op_pack_sequences(struct frame *frame, const struct view *padded,
                                     const struct view *starts, int64_t total) {
    struct bounds all = bounds_from(frame, starts);
    if (frame_failed(frame) || padded->layout.rank < 2 || total < 0 ||
        padded->layout.sizes[0] != view_count(all.first))
        return frame_reject(frame, "%s does not have a row for each sequence",
                            shape_text(&padded->layout).text);
    const struct view *length = INTEGER(padded->layout.sizes[1]);
    const struct view *rows = op_count_to(frame, starts, AG_INT64, total);
    const struct view *sequences = sequence_of(frame, all, rows);
    struct bounds own = bounds_of(frame, all, sequences);
    const struct view *end = OP(frame, minimum, own.end, OP(frame, add, own.first, length));
    const struct view *places =
        OP(frame, where, is_between(frame, rows, own.first, OP(frame, sub, end, INTEGER(1))),
           OP(frame, add_scaled, OP(frame, sub, rows, own.first), sequences, length), INTEGER(-1));
    return op_require(frame, rows_or_zeros(frame, op_merge_dimensions(frame, padded, 0, 2), places),
                      are_in_order(frame, all, total), disorder);
}

const struct view *op_join_pages(struct frame *frame, const struct view *pool,
                                 const struct view *table, const struct view *counts) {
    if (pool->layout.rank < 2 || table->layout.rank != 2 || !is_integer_vector(counts) ||
        view_count(counts) != table->layout.sizes[0])
        return frame_reject(frame, "a table of pages needs a row and a count for each sequence");
    const struct view *first_rows =
        op_sequence(frame, view_stream(table), AG_INT64, table->layout.sizes[1], INTEGER(0),
                    INTEGER(pool->layout.sizes[1]));
    const struct view *pages = OP(
        frame, where, OP(frame, lt, first_rows, op_unsqueeze(frame, counts, 1)), table, INTEGER(0));
    return op_merge_dimensions(frame, op_index_select(frame, pool, 0, op_flatten(frame, pages)), 0,
                               2);
}

/* ---- Attention */

static int64_t length_of(const struct view *operand) { return operand->layout.sizes[2]; }

static const struct view *spans_within(struct frame *frame, const struct attention *attention,
                                       const struct attention_window *window,
                                       const struct view *rows, struct bounds queries,
                                       struct bounds keys) {
    int64_t everything = length_of(attention->query) + length_of(attention->key);
    int64_t behind = window->behind < 0 ? everything : smaller(window->behind, everything);
    int64_t ahead = window->ahead < 0 ? everything : smaller(window->ahead, everything);
    const struct view *diagonal =
        window->aligns_ends ? OP(frame, add, OP(frame, sub, rows, queries.end), keys.end)
                            : OP(frame, add, OP(frame, sub, rows, queries.first), keys.first);
    const struct view *ends[] = {OP(frame, sub, diagonal, INTEGER(behind)),
                                 OP(frame, add, diagonal, INTEGER(ahead + 1))};
    for (int i = 0; i < 2; i++) {
        const struct view *end = OP(frame, clamp, ends[i], keys.first, keys.end);
        end = OP(frame, where, OP(frame, lt, rows, queries.first), keys.first, end);
        end = OP(frame, where, OP(frame, ge, rows, queries.end), keys.end, end);
        /* The kernels trust the spans, so they are clamped to the keys even where the starts are
         * wrong. */
        end = OP(frame, clamp, end, INTEGER(0), INTEGER(length_of(attention->key)));
        ends[i] = op_unsqueeze(frame, op_cast(frame, end, AG_INT32), -1);
    }
    const struct view *spans = op_concatenate(frame, ends, 2, -1);
    return spans->layout.rank == 2 ? op_unsqueeze(frame, spans, 0) : spans;
}

static const struct view *counts_of_keys(struct frame *frame, const struct attention_window *window,
                                         int64_t sequences) {
    if (!is_integer_vector(window->key_counts) || view_count(window->key_counts) != sequences)
        return frame_reject(frame, "the counts of keys must be one integer for each sequence");
    return op_cast(frame, window->key_counts, AG_INT64);
}

static const char *const bad_count = "a count of keys does not fit its sequence";

static const struct view *spans_in_images(struct frame *frame, const struct attention *attention,
                                          const struct attention_window *window,
                                          const struct view *rows) {
    struct bounds queries = {INTEGER(0), INTEGER(length_of(attention->query))};
    struct bounds room = {INTEGER(0), INTEGER(length_of(attention->key))};
    if (!window->key_counts)
        return spans_within(frame, attention, window, rows, queries, room);
    const struct view *counts = counts_of_keys(frame, window, attention->key->layout.sizes[0]);
    struct bounds keys = {room.first, op_unsqueeze(frame, counts, 1)};
    return op_require(frame, spans_within(frame, attention, window, rows, queries, keys),
                      is_between(frame, counts, room.first, room.end), bad_count);
}

static const struct view *spans_in_packs(struct frame *frame, const struct attention *attention,
                                         const struct attention_window *window,
                                         const struct view *rows) {
    struct bounds queries = bounds_from(frame, window->query_starts);
    struct bounds room = bounds_from(frame, window->key_starts), keys = room;
    if (frame_failed(frame) || view_count(queries.first) != view_count(room.first) ||
        attention->query->layout.sizes[0] != 1)
        return frame_reject(frame, "there must be one batch, with as many sequences of keys as of "
                                   "queries");
    if (window->key_counts)
        keys.end =
            OP(frame, add, room.first, counts_of_keys(frame, window, view_count(room.first)));
    const struct view *sequences = sequence_of(frame, queries, rows);
    const struct view *spans =
        spans_within(frame, attention, window, rows, bounds_of(frame, queries, sequences),
                     bounds_of(frame, keys, sequences));
    op_require(frame, spans,
               OP(frame, logical_and, are_in_order(frame, queries, length_of(attention->query)),
                  are_in_order(frame, room, length_of(attention->key))),
               disorder);
    if (window->key_counts)
        op_require(frame, spans, is_between(frame, keys.end, room.first, room.end), bad_count);
    if (window->most_queries >= 0)
        op_require(frame, spans,
                   OP(frame, le, OP(frame, sub, queries.end, queries.first),
                      INTEGER(window->most_queries)),
                   "a sequence has more queries than the most that was given");
    return spans;
}

void op_limit_attention(struct frame *frame, struct attention *attention,
                        const struct attention_window *window) {
    if (!window->query_starts != !window->key_starts) {
        frame_reject(frame, "the starts of the queries and of the keys go together");
        return;
    }
    if (!check_attention_operands(frame, attention))
        return;
    int64_t queries = length_of(attention->query), keys = length_of(attention->key);
    if (!window->query_starts && !window->key_counts && window->behind < 0 &&
        (window->ahead < 0 || (window->ahead == 0 && (!window->aligns_ends || queries == keys)))) {
        attention->causal = window->ahead == 0;
        return;
    }
    if (larger(queries, keys) > INT32_MAX) {
        frame_reject(frame, "there may be 2^31 - 1 queries and keys at most");
        return;
    }
    const struct view *rows = op_count_to(frame, attention->query, AG_INT64, queries);
    attention->spans = window->query_starts ? spans_in_packs(frame, attention, window, rows)
                                            : spans_in_images(frame, attention, window, rows);
    if (!window->key_counts)
        return;
    const struct view *viewers = op_attention_spans_of_keys(frame, attention);
    const struct view *is_seen =
        OP(frame, lt, op_narrow(frame, viewers, 2, 0, 1), op_narrow(frame, viewers, 2, 1, 1));
    attention->value =
        OP(frame, where, op_unsqueeze(frame, is_seen, 1), attention->value, INTEGER(0));
}
