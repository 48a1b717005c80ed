#include "ops/indexing/reordering.h"

#include "base/arithmetic.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/sorting.h"
#include "ops/math/scans.h"
#include "stream/primitives.h"
#include "stream/storage.h"

#include <inttypes.h>

static bool is_slice(const struct view *part) {
    return part->storage && view_count(part) * dtypes[part->dtype].size < part->storage->bytes;
}

/* A copy of a slice would be a kernel of its own. Where two halves alternate in short runs, as in a
 * rotary embedding, one map can choose between them instead, and fuse with what reads it. */
static bool suits_selection(const struct view *const *parts, int dimension) {
    const struct layout *half = &parts[0]->layout;
    return layout_same_shape(half, &parts[1]->layout) && half->rank < MAX_RANK &&
           (is_slice(parts[0]) || is_slice(parts[1])) &&
           term_count(half, EVERY_DIMENSION << dimension) <= view_profile(parts[0])->selected_run;
}

static void select_halves(struct frame *frame, const struct view *result,
                          const struct view *const *parts, int dimension) {
    const struct view *pairs =
        op_split_dimension(frame, result, dimension, parts[0]->layout.sizes[dimension]);
    const struct view *inputs[] = {op_ramp(frame, &pairs->layout, 1u << dimension),
                                   op_unsqueeze(frame, parts[1], dimension),
                                   op_unsqueeze(frame, parts[0], dimension)};
    if (!frame_failed(frame))
        frame_check(frame, primitive_map(frame->name, FUNCTION_where, result->dtype, pairs, inputs),
                    pairs);
}

const struct view *op_concatenate(struct frame *frame, const struct view *const *parts, int count,
                                  int dimension) {
    struct stream *stream = frame_common_stream(frame, parts, count);
    if (!stream || parts[0]->layout.rank == 0 ||
        !frame_wrap_dimension(frame, &dimension, parts[0]->layout.rank))
        return frame_reject(frame, "tensors with no dimensions cannot be joined");
    struct layout shape = parts[0]->layout;
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        shape.sizes[dimension] =
            parts[i]->layout.rank == shape.rank ? parts[i]->layout.sizes[dimension] : 0;
        if (!layout_same_shape(&shape, &parts[i]->layout) || parts[i]->dtype != parts[0]->dtype)
            return frame_reject(frame, "part %d does not fit the first", i);
        if (__builtin_add_overflow(total, shape.sizes[dimension], &total))
            return frame_reject(frame, "the parts have too many elements");
    }
    shape.sizes[dimension] = total;
    const struct view *result = op_empty(frame, stream, parts[0]->dtype, &shape);
    if (count == 2 && view_count(result) > 0 && suits_selection(parts, dimension)) {
        select_halves(frame, result, parts, dimension);
        return result;
    }
    struct view *place = frame_alias(frame, result);
    for (int i = 0; i < count && !frame_failed(frame); i++) {
        place->layout.sizes[dimension] = parts[i]->layout.sizes[dimension];
        op_copy_into(frame, place, parts[i]);
        place->layout.offset += place->layout.sizes[dimension] * place->layout.strides[dimension];
    }
    return result;
}

const struct view *op_flip(struct frame *frame, const struct view *input,
                           dimension_set dimensions) {
    const struct view *flipped = input;
    for (int d = 0; d < input->layout.rank; d++) {
        int64_t size = input->layout.sizes[d];
        if (has_dimension(dimensions, d) && size > 1)
            flipped = op_index_select(frame, flipped, d,
                                      op_sequence(frame, view_stream(input), AG_INT64, size,
                                                  INTEGER(size - 1), INTEGER(-1)));
    }
    const struct view *result = op_empty_like(frame, input, input->dtype);
    op_copy_into(frame, result, flipped);
    return result;
}

const struct view *op_roll(struct frame *frame, const struct view *input, int dimension,
                           int64_t shift) {
    if (input->layout.rank == 0)
        return frame_reject(frame, "a tensor with no dimensions cannot be rolled along one");
    if (!frame_wrap_dimension(frame, &dimension, input->layout.rank) || view_count(input) == 0)
        return input;
    int64_t size = input->layout.sizes[dimension], moved = (shift % size + size) % size;
    const struct view *parts[] = {op_narrow(frame, input, dimension, size - moved, moved),
                                  op_narrow(frame, input, dimension, 0, size - moved)};
    return op_concatenate(frame, parts, 2, dimension);
}

const struct view *op_roll_flattened(struct frame *frame, const struct view *input, int64_t shift) {
    return op_reshape(frame, op_roll(frame, op_flatten(frame, input), 0, shift), &input->layout);
}

const struct view *op_channel_shuffle(struct frame *frame, const struct view *input,
                                      int64_t groups) {
    const struct layout *shape = &input->layout;
    if (shape->rank <= 2 || groups < 1 || shape->sizes[IMAGE_CHANNEL] % groups != 0)
        return frame_reject(frame, "the channels of %s do not make %" PRId64 " equal groups",
                            shape_text(shape).text, groups);
    if (view_count(input) == 0)
        return input;
    const struct view *grouped =
        op_split_dimension(frame, input, IMAGE_CHANNEL, shape->sizes[IMAGE_CHANNEL] / groups);
    return op_contiguous(frame,
                         op_merge_dimensions(frame, op_transpose(frame, grouped, 1, 2), 1, 2));
}

const struct view *op_repeat_interleave_indices(struct frame *frame, const struct view *repeats,
                                                int64_t total) {
    if (repeats->layout.rank != 1 || dtypes[repeats->dtype].category != CATEGORY_INTEGER)
        return frame_reject(frame, "the repeats must be a vector of integers");
    repeats = op_require(frame, op_clone(frame, repeats, repeats->dtype),
                         OP(frame, ge, repeats, INTEGER(0)), "repeats cannot be negative");
    const struct view *sum = op_reduce(frame, REDUCE_SUM, repeats, 1);
    if (total < 0)
        op_to_host(frame, &total, sum);
    else
        op_require(frame, repeats, OP(frame, eq, sum, INTEGER(total)),
                   "the repeats do not add up to the given size");
    const struct view *ends = op_scan(frame, FUNCTION_add, op_cast(frame, repeats, AG_INT64), 0);
    const struct view *places = op_count_to(frame, repeats, AG_INT64, larger(total, 0));
    return op_cast(frame, op_search_sorted(frame, ends, places, true), repeats->dtype);
}

static const struct view *reject_amounts(struct frame *frame, const struct layout *input,
                                         const int64_t amounts[2]) {
    return frame_reject(
        frame, "a tensor of shape %s cannot be padded by %" PRId64 " and %" PRId64 " in this mode",
        shape_text(input).text, amounts[0], amounts[1]);
}

/* With a `direction` of -1 the amounts are negated, which undoes the padding. */
static const struct view *pad_with_constant(struct frame *frame, const struct view *input,
                                            const struct padding *padding, int direction,
                                            double value) {
    struct layout shape = input->layout;
    const struct view *kept = input;
    for (int axis = 0; axis < padding->axes; axis++) {
        const int64_t *amounts = padding->amounts + 2 * axis;
        int d = shape.rank - 1 - axis;
        if (d < 0 || larger(amounts[0], amounts[1]) > MAX_ELEMENTS ||
            smaller(amounts[0], amounts[1]) < -MAX_ELEMENTS)
            return reject_amounts(frame, &input->layout, amounts);
        int64_t before = direction * amounts[0], after = direction * amounts[1];
        int64_t count = shape.sizes[d] + smaller(before, 0) + smaller(after, 0);
        if (count < 0)
            return reject_amounts(frame, &input->layout, amounts);
        kept = op_narrow(frame, kept, d, larger(-before, 0), count);
        shape.sizes[d] += before + after;
    }
    const struct view *result =
        op_full(frame, view_stream(input), input->dtype, &shape, REAL(value));
    const struct view *inside = result;
    for (int axis = 0; axis < padding->axes && !frame_failed(frame); axis++) {
        int d = shape.rank - 1 - axis;
        inside = op_narrow(frame, inside, d, larger(direction * padding->amounts[2 * axis], 0),
                           kept->layout.sizes[d]);
    }
    op_copy_into(frame, inside, kept);
    return result;
}

/* For each position of the padded result along one axis, the position in the input that it copies.
 */
static const struct view *padded_sources(struct frame *frame, const struct view *beside,
                                         const struct layout *input, const struct padding *padding,
                                         int axis) {
    int64_t size = axis < input->rank ? input->sizes[input->rank - 1 - axis] : 0;
    const int64_t *amounts = padding->amounts + 2 * axis;
    bool reflects = padding->mode == AG_PAD_REFLECT, wraps = padding->mode == AG_PAD_CIRCULAR;
    int64_t most = reflects ? size - 1
                   : wraps  ? size
                            : INT32_MAX - 1,
            least = wraps ? 0 : -INT32_MAX;
    if (frame_failed(frame) || size == 0 || larger(amounts[0], amounts[1]) > most ||
        smaller(amounts[0], amounts[1]) < least || size + amounts[0] + amounts[1] < 1)
        return reject_amounts(frame, input, amounts);
    const struct view *places =
        op_sequence(frame, view_stream(beside), AG_INT64, size + amounts[0] + amounts[1],
                    INTEGER(-amounts[0]), INTEGER(1));
    const struct view *last = INTEGER(size - 1);
    if (wraps)
        return OP(frame, unsigned_remainder, OP(frame, add, places, INTEGER(size)), INTEGER(size));
    return reflects
               ? OP(frame, sub, last, OP(frame, abs, OP(frame, sub, last, OP(frame, abs, places))))
               : OP(frame, clamp, places, INTEGER(0), last);
}

const struct view *op_pad(struct frame *frame, const struct view *input,
                          const struct padding *padding) {
    if (padding->mode == AG_PAD_CONSTANT)
        return pad_with_constant(frame, input, padding, 1, padding->value);
    for (int axis = 0; axis < padding->axes; axis++)
        input = op_index_select(frame, input, -1 - axis,
                                padded_sources(frame, input, &input->layout, padding, axis));
    return input;
}

const struct view *op_pad_gradient(struct frame *frame, const struct view *gradient,
                                   const struct layout *input, const struct padding *padding) {
    if (padding->mode == AG_PAD_CONSTANT)
        return pad_with_constant(frame, gradient, padding, -1, 0);
    const struct view *sums = op_widen(frame, gradient);
    for (int axis = 0; axis < padding->axes; axis++) {
        const struct view *sources = padded_sources(frame, gradient, input, padding, axis);
        int dimension = input->rank - 1 - axis;
        if (frame_failed(frame) || gradient->layout.rank != input->rank)
            return frame_reject(frame, "the gradient does not fit the input");
        sums = op_sum_by_source(frame, sums, dimension, sources, input->sizes[dimension]);
    }
    return op_cast(frame, sums, gradient->dtype);
}
