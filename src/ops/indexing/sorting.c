#include "ops/indexing/sorting.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/routines.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/math/scans.h"
#include "stream/storage.h"

static const int64_t key_step = (int64_t)1 << KEY_SHIFT;

/* As [1, 1, lines, length]. */
static const struct view *keys_of(struct frame *frame, const struct view *values,
                                  const struct view *carried) {
    if (frame_failed(frame))
        return &failed_view;
    int last = values->layout.rank - 1;
    int64_t length = values->layout.sizes[last];
    if (length >= key_step)
        return frame_reject(frame, "it sorts fewer than 2^%d elements", KEY_SHIFT);
    const struct view *keys = op_empty(frame, view_stream(values), AG_INT64, &values->layout);
    OP_INTO(frame, keys, add_scaled,
            carried ? carried : op_ramp(frame, &values->layout, 1u << last), values,
            INTEGER(key_step));
    return op_view(frame, keys, SIZES(1, 1, view_count(values) / larger(length, 1), length));
}

static struct routine routine_for_keys(enum primitive primitive, const struct view *keys,
                                       int64_t tasks) {
    return (struct routine){primitive,          .tasks = tasks,     .rounds = 1024,
                            .team = LARGE_TEAM, .size = SORT_BLOCK, .inputs = {keys}};
}

/* At least the `count` smallest keys of each line, in order. Each pass keeps so many of each block.
 */
static const struct view *smallest_keys(struct frame *frame, const struct view *keys,
                                        int64_t count) {
    struct frame_mark start = frame_mark(frame);
    for (int64_t pieces = 0; pieces != 1 && view_count(keys) > 0 && !frame_failed(frame);) {
        int64_t lines = keys->layout.sizes[2], length = keys->layout.sizes[3];
        int whole = log2_up(smaller(length, SORT_BLOCK)), kept = log2_up(clamped(count, 1, length));
        pieces = divide_up(length, (int64_t)1 << whole);
        struct routine routine = routine_for_keys(PRIMITIVE_SORT_PIECES, keys,
                                                  divide_up(lines * pieces, SORT_BLOCK >> whole));
        routine.first = whole, routine.second = kept;
        routine.outputs[0] = op_empty(frame, view_stream(keys), AG_INT64,
                                      SIZES(1, 1, lines, smaller(pieces << kept, length)));
        queue_routine(frame, &routine);
        keys = frame_keep_only(frame, start, routine.outputs[0]);
    }
    return keys;
}

static const struct view *sorted_by_digit(struct frame *frame, const struct view *keys, int bit,
                                          int32_t lowest) {
    struct stream *stream = view_stream(keys);
    int64_t lines = keys->layout.sizes[2], blocks = divide_up(keys->layout.sizes[3], SORT_BLOCK);
    struct routine ranking = routine_for_keys(PRIMITIVE_RANK_DIGITS, keys, lines * blocks);
    ranking.first = bit, ranking.second = lowest;
    struct routine moving = ranking;
    moving.primitive = PRIMITIVE_MOVE_KEYS;
    moving.inputs[1] = ranking.outputs[0] = op_empty(frame, stream, AG_INT16, &keys->layout);
    moving.inputs[2] = ranking.outputs[1] =
        op_empty(frame, stream, AG_INT16, SIZES(lines, blocks, RADIX));
    ranking.outputs[2] = op_empty(frame, stream, AG_INT32, SIZES(lines, RADIX * blocks));
    queue_routine(frame, &ranking);
    moving.inputs[3] = op_scan(frame, FUNCTION_add, ranking.outputs[2], 1);
    moving.outputs[0] = op_empty(frame, stream, AG_INT64, &keys->layout);
    queue_routine(frame, &moving);
    return moving.outputs[0];
}

/* The first `count` keys of each line. */
static const struct view *first_keys(struct frame *frame, const struct view *values,
                                     const struct view *carried, struct key_range range,
                                     int64_t count) {
    struct frame_mark start = frame_mark(frame);
    const struct view *keys = keys_of(frame, values, carried);
    if (frame_failed(frame))
        return &failed_view;
    if (keys->layout.sizes[3] <= SORT_BLOCK || count <= SORT_BLOCK / 4) {
        keys = smallest_keys(frame, keys, count);
    } else {
        int bits = log2_up((int64_t)range.highest - range.lowest + 1);
        for (int bit = 0; bit < bits && !frame_failed(frame); bit += RADIX_BITS)
            keys = frame_keep_only(frame, start, sorted_by_digit(frame, keys, bit, range.lowest));
    }
    struct layout shape = values->layout;
    shape.sizes[shape.rank - 1] = count;
    return frame_keep_only(frame, start,
                           op_reshape(frame, op_narrow(frame, keys, 3, 0, count), &shape));
}

static int64_t length_of(const struct view *lines) {
    return lines->layout.sizes[larger(lines->layout.rank - 1, 0)];
}

const struct view *op_sorted_keys(struct frame *frame, const struct view *values,
                                  const struct view *carried, struct key_range range) {
    return first_keys(frame, values, carried, range, length_of(values));
}

static const struct view *first_places(struct frame *frame, const struct view *values,
                                       struct key_range range, int64_t count) {
    return OP(frame, bitwise_and, first_keys(frame, values, NULL, range, count),
              INTEGER(key_step - 1));
}

/* Signed integers in the order of the input, with both zeros equal. No float arithmetic is done, so
 * subnormal numbers keep their places. */
static const struct view *as_ordered_integers(struct frame *frame, const struct view *input) {
    if (!dtype_is_float(input->dtype))
        return dtypes[input->dtype].type == TYPE_I32 ? op_cast(frame, input, AG_INT32) : input;
    const struct view *largest = INTEGER(INT64_MAX >> (64 - 8 * dtypes[input->dtype].size));
    const struct view *bits = op_bits(frame, input), *size = OP(frame, bitwise_and, bits, largest);
    return OP(frame, where, OP(frame, isnan, input), largest,
              OP(frame, where, OP(frame, lt, bits, INTEGER(0)), OP(frame, neg, size), size));
}

/* What as_ordered_integers gives for a dtype of 32 bits or fewer. */
static struct key_range range_of(ag_dtype dtype) {
    int32_t highest = INT32_MAX >> (32 - 8 * dtypes[dtype].size);
    return dtype == AG_BOOL || dtype == AG_UINT8 ? (struct key_range){0, UINT8_MAX}
                                                 : (struct key_range){~highest, highest};
}

const struct view *op_first_in_order(struct frame *frame, const struct view *input, int dimension,
                                     bool descending, int64_t count) {
    if (!frame_wrap_dimension(frame, &dimension, input->layout.rank))
        return &failed_view;
    if (input->layout.rank == 0 || view_count(input) == 0) {
        struct layout shape = input->layout;
        shape.sizes[dimension] = count;
        return op_zeros(frame, input, AG_INT64, &shape);
    }
    struct frame_mark start = frame_mark(frame);
    const struct view *ranks =
                          as_ordered_integers(frame, op_transpose(frame, input, dimension, -1)),
                      *order;
    ranks = descending ? OP(frame, bitwise_not, ranks) : ranks;
    struct key_range range = range_of(ranks->dtype == AG_INT64 ? AG_INT32 : input->dtype);
    range = descending ? (struct key_range){~range.highest, ~range.lowest} : range;
    if (ranks->dtype == AG_INT64) { /* by the low word, and then by the high one */
        const struct view *low = OP(frame, bitwise_and, ranks, INTEGER(key_step - 1));
        order = first_places(frame, OP(frame, sub, low, INTEGER(key_step / 2)), range,
                             length_of(ranks));
        const struct view *high = OP(
            frame, shift_right, op_gather_unchecked(frame, ranks, -1, order), INTEGER(KEY_SHIFT));
        order = op_gather_unchecked(frame, order, -1, first_places(frame, high, range, count));
    } else {
        order = first_places(frame, ranks, range, count);
    }
    return op_transpose(frame, frame_keep_only(frame, start, order), dimension, -1);
}

/* Undoes as_ordered_integers for a sorted key. Zeros and NaNs have lost their bits, so only those
 * are gathered. */
static const struct view *float_bits_from(struct frame *frame, const struct view *lines,
                                          const struct view *ranks, const struct view *order) {
    const struct view *largest = INTEGER(range_of(lines->dtype).highest),
                      *size = OP(frame, abs, ranks);
    const struct view *is_lost =
        OP(frame, logical_or, OP(frame, eq, size, INTEGER(0)), OP(frame, eq, size, largest));
    const struct view *bits =
        OP(frame, where, OP(frame, lt, ranks, INTEGER(0)),
           OP(frame, add, size, INTEGER(range_of(lines->dtype).lowest)), size);
    return OP(frame, where, is_lost,
              op_gather_unchecked(frame, op_bits(frame, lines), -1,
                                  OP(frame, where, is_lost, order, INTEGER(-1))),
              bits);
}

const struct view *op_sort(struct frame *frame, const struct view *input, int dimension,
                           bool descending, const struct view **order) {
    if (!frame_wrap_dimension(frame, &dimension, input->layout.rank) ||
        !is_float32_or_narrower(input->dtype) ||
        term_count(&input->layout, 1u << dimension) <= SORT_BLOCK || view_count(input) == 0) {
        *order = op_argsort(frame, input, dimension, descending);
        return op_gather(frame, input, dimension, *order);
    }
    const struct view *lines = op_transpose(frame, input, dimension, -1),
                      *ranks = as_ordered_integers(frame, lines);
    const struct view *keys = op_sorted_keys(
        frame, descending ? OP(frame, bitwise_not, ranks) : ranks, NULL, range_of(input->dtype));
    const struct view *places = OP(frame, bitwise_and, keys, INTEGER(key_step - 1));
    ranks = op_cast(frame, OP(frame, shift_right, keys, INTEGER(KEY_SHIFT)), AG_INT32);
    const struct view *sorted = op_empty(frame, view_stream(input), input->dtype, &lines->layout);
    op_copy_into(
        frame, op_bits(frame, sorted),
        float_bits_from(frame, lines, descending ? OP(frame, bitwise_not, ranks) : ranks, places));
    *order = op_transpose(frame, places, dimension, -1);
    return op_transpose(frame, sorted, dimension, -1);
}

const struct view *op_argsort(struct frame *frame, const struct view *input, int dimension,
                              bool descending) {
    if (!frame_wrap_dimension(frame, &dimension, input->layout.rank))
        return &failed_view;
    return op_first_in_order(frame, input, dimension, descending,
                             term_count(&input->layout, 1u << dimension));
}

static bool rows_match(const struct layout *sorted, const struct layout *values) {
    struct layout shape = *sorted;
    if (shape.rank > 0 && values->rank > 0)
        shape.sizes[shape.rank - 1] = values->sizes[values->rank - 1];
    return shape.rank == 1 || (shape.rank > 1 && layout_same_shape(&shape, values));
}

const struct view *op_search_sorted(struct frame *frame, const struct view *sorted,
                                    const struct view *values, bool after) {
    if (frame_failed(frame) || !rows_match(&sorted->layout, &values->layout))
        return frame_reject(frame, "values of shape %s cannot be sought in rows of shape %s",
                            shape_text(&values->layout).text, shape_text(&sorted->layout).text);
    if (view_count(sorted) == 0 || view_count(values) == 0)
        return op_zeros(frame, sorted, AG_INT64, &values->layout);
    int64_t length = length_of(sorted), lines = view_count(sorted) / length;
    const struct layout *shape = SIZES(lines, view_count(values) / lines);
    struct routine routine = {
        PRIMITIVE_SEARCH,
        .features = after ? ROUTINE_BACKWARDS : 0,
        .tasks = view_count(values),
        .rounds = log2_up(length) + 1,
        .team = 1,
        .inputs = {op_reshape(frame, as_routines_read(frame, sorted), SIZES(lines, length)),
                   op_reshape(frame, as_routines_read(frame, op_cast(frame, values, sorted->dtype)),
                              shape)},
        .outputs = {op_empty(frame, view_stream(sorted), AG_INT64, shape)}};
    queue_routine(frame, &routine);
    return op_view(frame, routine.outputs[0], &values->layout);
}
