#include "ops/core/views.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "stream/storage.h"

#include <inttypes.h>

static bool is_countable(const struct layout *shape) {
    int64_t count = 1;
    for (int d = 0; d < shape->rank; d++)
        if (__builtin_mul_overflow(count, larger(shape->sizes[d], 1), &count) ||
            count > MAX_ELEMENTS)
            return false;
    return true;
}

static const struct view *reject_uncountable(struct frame *frame, const struct layout *shape) {
    return frame_reject(frame, "the shape %s has too many elements", shape_text(shape).text);
}

bool check_countable(struct frame *frame, const struct layout *shape) {
    if (!is_countable(shape))
        reject_uncountable(frame, shape);
    return !frame_failed(frame);
}

bool shape_from_dims(struct frame *frame, ag_dims dims, bool inferred, struct layout *shape) {
    shape->rank = 0;
    if (dims.count < 0 || dims.count > MAX_RANK || (dims.count && !dims.values)) {
        frame_reject(frame, "a shape lists 0 to %d sizes, not %d", MAX_RANK, dims.count);
        dims.count = 0;
    }
    for (; shape->rank < dims.count && !frame_failed(frame); shape->rank++) {
        int64_t size = shape->sizes[shape->rank] = dims.values[shape->rank];
        if (size < (inferred ? -1 : 0))
            frame_reject(frame, "%" PRId64 " is not a valid size", size);
    }
    check_countable(frame, shape);
    if (frame_failed(frame))
        shape->rank = 0;
    layout_make_contiguous(shape);
    return !frame_failed(frame);
}

/* An alias whose sizes are those of `shape`, with its -1 worked out. Its strides are not set. */
static struct view *with_shape(struct frame *frame, const struct view *input,
                               const struct layout *shape) {
    struct view *result = frame_alias(frame, input);
    layout_copy(&result->layout, shape);
    int64_t count = view_count(input), known = 1;
    int unknowns = 0, unknown = 0;
    for (int d = 0; d < shape->rank; d++) {
        if (shape->sizes[d] >= 0) {
            known *= shape->sizes[d];
        } else {
            unknowns++;
            unknown = d;
        }
    }
    if (unknowns == 1 && known > 0 && count % known == 0)
        result->layout.sizes[unknown] = count / known;
    else if (unknowns > 0 || known != count)
        frame_reject(frame, "the shape %s does not fit a tensor of shape %s",
                     shape_text(shape).text, shape_text(&input->layout).text);
    return result;
}

const struct view *op_view(struct frame *frame, const struct view *input,
                           const struct layout *shape) {
    struct view *result = with_shape(frame, input, shape);
    if (frame_failed(frame) || !layout_reshape(&input->layout, &result->layout))
        return frame_reject(frame, "the strides of this %s do not allow a view as %s; use reshape",
                            shape_text(&input->layout).text, shape_text(shape).text);
    return result;
}

const struct view *op_reshape(struct frame *frame, const struct view *input,
                              const struct layout *shape) {
    struct view *result = with_shape(frame, input, shape);
    if (frame_failed(frame))
        return &failed_view;
    return layout_reshape(&input->layout, &result->layout)
               ? result
               : op_view(frame, op_contiguous(frame, input), shape);
}

const struct view *op_expand(struct frame *frame, const struct view *input,
                             const struct layout *shape) {
    struct view *result = frame_alias(frame, input);
    int added = shape->rank - input->layout.rank;
    bool fits = added >= 0;
    result->layout.rank = shape->rank;
    for (int d = 0; d < shape->rank && fits; d++) {
        int64_t own = d < added ? 1 : input->layout.sizes[d - added];
        int64_t size = shape->sizes[d] < 0 && d >= added ? own : shape->sizes[d];
        fits = size >= 0 && (own == size || own == 1);
        result->layout.sizes[d] = size;
        result->layout.strides[d] =
            own == size && d >= added ? input->layout.strides[d - added] : 0;
    }
    if (frame_failed(frame) || !fits || !is_countable(&result->layout))
        return frame_reject(frame, "a tensor of shape %s cannot be broadcast to %s",
                            shape_text(&input->layout).text, shape_text(shape).text);
    return result;
}

const struct view *op_flatten(struct frame *frame, const struct view *input) {
    return op_reshape(frame, input, SIZES(view_count(input)));
}

const struct view *op_merge_dimensions(struct frame *frame, const struct view *input, int first,
                                       int count) {
    if (frame_failed(frame) || count == 0)
        return op_unsqueeze(frame, input, first);
    struct layout shape = input->layout;
    for (int merged = 1; merged < count; merged++) {
        shape.sizes[first] *= shape.sizes[first + 1];
        layout_remove_dimension(&shape, first + 1);
    }
    return op_reshape(frame, input, &shape);
}

const struct view *op_with_trailing(struct frame *frame, const struct view *input, int count) {
    for (; count > 0; count--)
        input = op_unsqueeze(frame, input, -1);
    return input;
}

const struct view *op_bits(struct frame *frame, const struct view *input) {
    static const ag_dtype by_size[] = {
        [1] = AG_INT8, [2] = AG_INT16, [4] = AG_INT32, [8] = AG_INT64};
    struct view *bits = frame_alias(frame, input);
    bits->dtype = by_size[dtypes[input->dtype].size];
    return bits;
}

const struct view *op_permute(struct frame *frame, const struct view *input, const int *order) {
    struct view *result = frame_alias(frame, input);
    for (int d = 0; d < input->layout.rank; d++) {
        result->layout.sizes[d] = input->layout.sizes[order[d]];
        result->layout.strides[d] = input->layout.strides[order[d]];
    }
    return result;
}

const struct view *op_transpose(struct frame *frame, const struct view *input, int first,
                                int second) {
    int rank = input->layout.rank, order[MAX_RANK];
    if (!frame_wrap_dimension(frame, &first, rank) || !frame_wrap_dimension(frame, &second, rank))
        return &failed_view;
    for (int d = 0; d < MAX_RANK; d++)
        order[d] = d == first ? second : d == second ? first : d;
    return op_permute(frame, input, order);
}

const struct view *op_move_dimension(struct frame *frame, const struct view *input, int from,
                                     int to) {
    if (frame_failed(frame) || from == to)
        return input;
    struct view *result = frame_alias(frame, input);
    layout_remove_dimension(&result->layout, from);
    layout_insert_dimension(&result->layout, to, input->layout.sizes[from],
                            input->layout.strides[from]);
    return result;
}

const struct view *op_unsqueeze(struct frame *frame, const struct view *input, int dimension) {
    const struct layout *layout = &input->layout;
    if (layout->rank == MAX_RANK)
        return frame_reject(frame, "a tensor has at most %d dimensions", MAX_RANK);
    if (!frame_wrap_dimension(frame, &dimension, layout->rank + 1))
        return &failed_view;
    struct view *result = frame_alias(frame, input);
    layout_insert_dimension(
        &result->layout, dimension, 1,
        dimension < layout->rank ? layout->sizes[dimension] * layout->strides[dimension] : 1);
    return result;
}

const struct view *op_squeeze(struct frame *frame, const struct view *input, int dimension) {
    if (!frame_wrap_dimension(frame, &dimension, input->layout.rank))
        return &failed_view;
    struct view *result = frame_alias(frame, input);
    if (input->layout.rank > 0 && input->layout.sizes[dimension] == 1)
        layout_remove_dimension(&result->layout, dimension);
    return result;
}

const struct view *op_split_dimension(struct frame *frame, const struct view *input, int dimension,
                                      int64_t inner) {
    if (frame_failed(frame) || input->layout.rank == MAX_RANK)
        return frame_reject(frame, "a tensor has at most %d dimensions", MAX_RANK);
    struct view *result = frame_alias(frame, input);
    layout_insert_dimension(&result->layout, dimension + 1, inner,
                            input->layout.strides[dimension]);
    result->layout.sizes[dimension] /= inner;
    result->layout.strides[dimension] *= inner;
    return result;
}

const struct view *op_slice(struct frame *frame, const struct view *input, struct slice slice) {
    if (input->layout.rank == 0)
        return frame_reject(frame, "a tensor with no dimensions cannot be indexed");
    if (!frame_wrap_dimension(frame, &slice.dimension, input->layout.rank))
        return &failed_view;
    struct view *result = frame_alias(frame, input);
    int64_t *size = &result->layout.sizes[slice.dimension];
    int64_t *stride = &result->layout.strides[slice.dimension];
    int64_t start = slice.start < 0 ? slice.start + *size : slice.start;
    if (slice.step == 0) {
        if (start < 0 || start >= *size)
            return frame_reject(frame,
                                "position %" PRId64 " is outside a dimension of size %" PRId64,
                                slice.start, *size);
        result->layout.offset += start * *stride;
        layout_remove_dimension(&result->layout, slice.dimension);
        return result;
    }
    start = clamped(start, 0, *size);
    int64_t stop = clamped(slice.stop < 0 ? slice.stop + *size : slice.stop, start, *size);
    int64_t step = smaller(slice.step, larger(*size, 1));
    result->layout.offset += start * *stride;
    *size = divide_up(stop - start, step);
    *stride *= *size > 1 ? step : 1;
    return result;
}

const struct view *op_narrow(struct frame *frame, const struct view *input, int dimension,
                             int64_t start, int64_t count) {
    return op_slice(frame, input, (struct slice){dimension, start, start + count, 1});
}

const struct view *op_select(struct frame *frame, const struct view *input, int dimension,
                             int64_t position) {
    return op_slice(frame, input, (struct slice){dimension, position});
}

const struct view *op_slice_gradient(struct frame *frame, const struct view *gradient,
                                     const struct layout *input, struct slice slice) {
    if (slice.step == 0 && frame_wrap_dimension(frame, &slice.dimension, input->rank)) {
        /* The gradient of a select is written as one map, so that it fuses with the gradients of
         * the other positions. */
        int64_t position = slice.start + (slice.start < 0 ? input->sizes[slice.dimension] : 0);
        const struct view *places = op_with_trailing(
            frame, op_count_to(frame, gradient, AG_INT64, input->sizes[slice.dimension]),
            input->rank - 1 - slice.dimension);
        return OP(frame, where, OP(frame, eq, places, INTEGER(position)),
                  op_unsqueeze(frame, gradient, slice.dimension), INTEGER(0));
    }
    const struct view *whole =
        op_full(frame, view_stream(gradient), gradient->dtype, input, INTEGER(0));
    op_copy_into(frame, op_slice(frame, whole, slice), gradient);
    return whole;
}

const struct view *op_ramp(struct frame *frame, const struct layout *shape, dimension_set counted) {
    if (!is_countable(shape))
        return reject_uncountable(frame, shape);
    struct view *ramp = frame_alias(frame, &failed_view);
    ramp->kind = VIEW_RAMP;
    ramp->dtype = AG_INT64;
    ramp->layout.rank = shape->rank;
    int64_t stride = 1;
    for (int d = shape->rank - 1; d >= 0; d--) {
        ramp->layout.sizes[d] = shape->sizes[d];
        ramp->layout.strides[d] = has_dimension(counted, d) ? stride : 0;
        stride *= has_dimension(counted, d) ? shape->sizes[d] : 1;
    }
    return ramp;
}
