#include "ops/indexing/sorting.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "stream/primitives.h"

#include <math.h>

static const int64_t key_step = (int64_t)1 << KEY_SHIFT;

const struct view *op_sorted_keys(struct frame *frame, const struct view *values) {
    if (frame_failed(frame))
        return &failed_view;
    int last = values->layout.rank - 1;
    int64_t length = values->layout.sizes[last];
    if (length > key_step)
        return frame_reject(frame, "it sorts 2^%d elements at most", KEY_SHIFT);
    struct frame_mark start = frame_mark(frame);
    const struct view *keys = OP(frame, add_scaled, op_ramp(frame, &values->layout, 1u << last),
                                 values, INTEGER(key_step));
    keys = op_view(frame, op_contiguous(frame, keys),
                   SIZES(1, 1, view_count(values) / larger(length, 1), length));
    for (int64_t run = 1; run < length && !frame_failed(frame); run *= 2) {
        const struct view *merged = op_empty(frame, view_stream(keys), AG_INT64, &keys->layout);
        struct record record = {
            frame->name,
            {.primitive = PRIMITIVE_MERGE, .input_count = 1, .output_count = 1, .run = run},
            {keys, merged}};
        if (!frame_failed(frame))
            frame_check(frame, primitive_anchor(&record), NULL);
        keys = frame_keep_only(frame, start, merged);
    }
    return op_view(frame, keys, &values->layout);
}

static const struct view *order_of_words(struct frame *frame, const struct view *words) {
    return OP(frame, bitwise_and, op_sorted_keys(frame, words), INTEGER(key_step - 1));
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

const struct view *op_argsort(struct frame *frame, const struct view *input, int dimension,
                              bool descending) {
    if (!frame_wrap_dimension(frame, &dimension, input->layout.rank) || view_count(input) <= 1)
        return op_zeros(frame, input, AG_INT64, &input->layout);
    struct frame_mark start = frame_mark(frame);
    const struct view *ranks =
                          as_ordered_integers(frame, op_transpose(frame, input, dimension, -1)),
                      *order;
    ranks = descending ? OP(frame, bitwise_not, ranks) : ranks;
    if (ranks->dtype == AG_INT64) { /* by the low word, and then by the high one */
        const struct view *low = OP(frame, bitwise_and, ranks, INTEGER(key_step - 1));
        order = order_of_words(frame, OP(frame, sub, low, INTEGER(key_step / 2)));
        const struct view *high = OP(
            frame, shift_right, op_gather_unchecked(frame, ranks, -1, order), INTEGER(KEY_SHIFT));
        order = op_gather_unchecked(frame, order, -1, order_of_words(frame, high));
    } else {
        order = order_of_words(frame, ranks);
    }
    return op_transpose(frame, frame_keep_only(frame, start, order), dimension, -1);
}

static bool rows_match(const struct layout *sorted, const struct layout *values) {
    struct layout shape = *sorted;
    if (shape.rank > 0 && values->rank > 0)
        shape.sizes[shape.rank - 1] = values->sizes[values->rank - 1];
    return shape.rank == 1 || (shape.rank > 1 && layout_same_shape(&shape, values));
}

/* A binary search whose rounds fuse into one kernel. It probes the same positions as PyTorch's
 * does, which matters if a row holds NaN. */
const struct view *op_search_sorted(struct frame *frame, const struct view *sorted,
                                    const struct view *values, bool after) {
    if (frame_failed(frame) || !rows_match(&sorted->layout, &values->layout))
        return frame_reject(frame, "values of shape %s cannot be sought in rows of shape %s",
                            shape_text(&values->layout).text, shape_text(&sorted->layout).text);
    const struct view *sought = sorted->layout.rank == 1 ? op_flatten(frame, values) : values;
    int64_t length = sorted->layout.sizes[sorted->layout.rank - 1];
    struct frame_mark start = frame_mark(frame);
    const struct view *low = op_zeros(frame, sorted, AG_INT64, &sought->layout),
                      *high = INTEGER(length);
    for (int64_t left = length; left > 0 && !frame_failed(frame); left /= 2) {
        const struct view *middle = OP(frame, shift_right, OP(frame, add, low, high), INTEGER(1));
        const struct view *probe =
            op_gather_unchecked(frame, sorted, -1, OP(frame, minimum, middle, INTEGER(length - 1)));
        const struct view *is_past =
            after ? OP(frame, gt, probe, sought) : OP(frame, ge, probe, sought);
        high = OP(frame, where, is_past, middle, high);
        low = OP(frame, minimum, OP(frame, where, is_past, low, OP(frame, add, middle, INTEGER(1))),
                 high);
    }
    return op_reshape(frame, frame_keep_only(frame, start, low), &values->layout);
}
