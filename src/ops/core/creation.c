#include "ops/core/creation.h"

#include "base/arithmetic.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "stream/casts.h"
#include "stream/primitives.h"

#include <stdlib.h>

const struct view *op_empty(struct frame *frame, struct stream *stream, ag_dtype dtype,
                            const struct layout *shape) {
    if ((unsigned)dtype >= DTYPE_COUNT)
        return frame_reject(frame, "%d is not a dtype", (int)dtype);
    if (!check_countable(frame, shape))
        return &failed_view;
    struct layout layout;
    layout_copy(&layout, shape);
    layout_make_contiguous(&layout);
    return frame_allocate(frame, stream, dtype, &layout);
}

static bool number_fits(const struct view *number, ag_dtype dtype) {
    if (dtypes[dtype].category != CATEGORY_INTEGER)
        return true;
    double limit = (double)((uint64_t)1 << (8 * dtypes[dtype].size - (dtype != AG_UINT8)));
    if (dtype_is_float(number->dtype))
        return number->number.real >= -limit && number->number.real < limit;
    double value = (double)number->number.integer;
    return dtype == AG_INT64 || (value >= -limit && value < limit);
}

static const struct view *copied(struct frame *frame, const struct view *target,
                                 const struct view *source) {
    if (source->kind == VIEW_NUMBER && !number_fits(source, target->dtype))
        frame_reject(frame, "the value does not fit %s", dtypes[target->dtype].name);
    if (frame_failed(frame))
        return &failed_view;
    ag_status status = primitive_map(frame->name, FUNCTION_copy, target->dtype, target, &source);
    if (status == AG_OK && source->dtype == AG_INT8)
        remember_cast(target, source, FORMAT_INT8);
    return frame_check(frame, status, target);
}

const struct view *op_full(struct frame *frame, struct stream *stream, ag_dtype dtype,
                           const struct layout *shape, const struct view *number) {
    return copied(frame, op_empty(frame, stream, dtype, shape), number);
}

const struct view *op_arange(struct frame *frame, struct stream *stream, ag_dtype dtype,
                             const struct layout *shape) {
    return copied(frame, op_empty(frame, stream, dtype, shape),
                  op_ramp(frame, shape, EVERY_DIMENSION));
}

const struct view *op_from_host(struct frame *frame, struct stream *stream, ag_dtype dtype,
                                const struct layout *shape, const void *data) {
    const struct view *result = op_empty(frame, stream, dtype, shape);
    if (frame_failed(frame) || (!data && view_count(result) > 0))
        return frame_reject(frame, "the data is NULL");
    return frame_check(frame, primitive_upload(frame->name, result, data), result);
}

const struct view *op_zeros(struct frame *frame, const struct view *beside, ag_dtype dtype,
                            const struct layout *shape) {
    return op_full(frame, view_stream(beside), dtype, shape, INTEGER(0));
}

const struct view *op_count_to(struct frame *frame, const struct view *beside, ag_dtype dtype,
                               int64_t count) {
    return op_arange(frame, view_stream(beside), dtype, SIZES(count));
}

ag_dtype widest_float(const struct stream *stream) {
    return stream_backend(stream)->capabilities & CAN(FLOAT64) ? AG_FLOAT64 : AG_FLOAT32;
}

const struct view *op_sequence(struct frame *frame, struct stream *stream, ag_dtype dtype,
                               int64_t count, const struct view *start, const struct view *step) {
    const struct view *steps = op_arange(
        frame, stream, dtype_is_float(dtype) ? widest_float(stream) : AG_INT64, SIZES(count));
    return op_cast(frame, OP(frame, add_scaled, start, steps, step), dtype);
}

const struct view *op_linspace(struct frame *frame, struct stream *stream, ag_dtype dtype,
                               int64_t count, double first, double last, const struct view *base) {
    if (count < 0)
        return frame_reject(frame, "the count must not be negative");
    const struct view *step = REAL((last - first) / (double)larger(count - 1, 1));
    const struct view *taken = op_arange(frame, stream, AG_INT64, SIZES(count));
    const struct view *left = OP(frame, sub, INTEGER(count - 1), taken);
    ag_dtype exact =
        dtype == AG_FLOAT32 || is_narrow_float(dtype) ? widest_float(stream) : AG_FLOAT64;
    const struct view *values =
        OP(frame, where, OP(frame, lt, taken, INTEGER(larger(count / 2, 1))),
           OP_AS(frame, exact, add_scaled, REAL(first), taken, step),
           OP_AS(frame, exact, sub_scaled, REAL(last), left, step));
    return op_cast(frame, base ? OP(frame, pow, base, values) : values, dtype);
}

const struct view *op_eye(struct frame *frame, struct stream *stream, ag_dtype dtype, int64_t rows,
                          int64_t columns) {
    if (rows < 0 || columns < 0)
        return frame_reject(frame, "a size must not be negative");
    const struct view *down = op_arange(frame, stream, AG_INT64, SIZES(rows, 1));
    return op_cast(frame, OP(frame, eq, down, op_ramp(frame, SIZES(columns), 1)), dtype);
}

void op_to_host(struct frame *frame, void *destination, const struct view *input) {
    input = op_contiguous(frame, input);
    /* frame_check is not used here, because a failure that the wait reports already names the
     * operator that caused it. */
    if (!frame_failed(frame))
        frame->status = primitive_download(frame->name, destination, input);
}

void op_copy_into(struct frame *frame, const struct view *target, const struct view *source) {
    if (source->kind == VIEW_MEMORY && check_writable(frame, target, &source->layout))
        source = op_move(frame, source, view_stream(target));
    copied(frame, target, source);
}

const struct view *op_empty_like(struct frame *frame, const struct view *model, ag_dtype dtype) {
    if ((unsigned)dtype >= DTYPE_COUNT || layout_repeats(&model->layout))
        return op_empty(frame, view_stream(model), dtype, &model->layout);
    struct layout layout;
    layout_copy(&layout, &model->layout);
    layout_make_dense_like(&layout, &model->layout);
    return frame_allocate(frame, view_stream(model), dtype, &layout);
}

const struct view *op_clone(struct frame *frame, const struct view *input, ag_dtype dtype) {
    return copied(frame, op_empty_like(frame, input, dtype), input);
}

const struct view *op_contiguous(struct frame *frame, const struct view *input) {
    if (layout_is_contiguous(&input->layout))
        return input;
    return copied(frame, op_empty(frame, view_stream(input), input->dtype, &input->layout), input);
}

const struct view *op_cast(struct frame *frame, const struct view *input, ag_dtype dtype) {
    return input->dtype == dtype ? input : op_clone(frame, input, dtype);
}

const struct view *op_widen(struct frame *frame, const struct view *input) {
    if (!input || !input->storage || dtypes[input->dtype].type != TYPE_F32)
        return input;
    return op_cast(frame, input, AG_FLOAT32);
}

const struct view *op_move(struct frame *frame, const struct view *input,
                           struct stream *destination) {
    if (frame_failed(frame) || view_stream(input) == destination)
        return input;
    input = op_contiguous(frame, input);
    void *host = malloc((size_t)view_count(input) * (size_t)dtypes[input->dtype].size + 1);
    if (!host)
        return frame_check(frame, FAIL_HOST_MEMORY(), NULL);
    op_to_host(frame, host, input);
    const struct view *result =
        op_from_host(frame, destination, input->dtype, &input->layout, host);
    free(host);
    return result;
}
