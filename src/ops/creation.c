#include "ops/creation.h"

#include "ops/pointwise.h"
#include "ops/views.h"

#include <inttypes.h>
#include <stdlib.h>

const struct view *op_empty(struct frame *frame, struct stream *stream, ag_dtype dtype,
                            const struct layout *shape) {
    if ((unsigned)dtype >= DTYPE_COUNT)
        return frame_reject(frame, "%d is not a dtype", (int)dtype);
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
    return frame_check(
        frame, primitive_map(frame->name, FUNCTION_copy, target->dtype, target, &source), target);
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

const struct view *op_random(struct frame *frame, struct stream *stream, enum function function,
                             const struct layout *shape) {
    const struct view *result =
        op_empty(frame, stream, function_result_dtype(function, AG_INT64), shape);
    const struct view *positions = op_ramp(frame, shape, EVERY_DIMENSION);
    if (frame_failed(frame))
        return &failed_view;
    uint64_t seed, first;
    stream_reserve_random(stream, view_count(result), &seed, &first);
    const struct view *inputs[] = {INTEGER((int64_t)seed), INTEGER((int64_t)first), positions};
    return frame_check(frame, primitive_map(frame->name, function, AG_INT64, result, inputs),
                       result);
}

const struct view *op_random_integers(struct frame *frame, struct stream *stream,
                                      const struct layout *shape, int64_t low, int64_t high) {
    if (low >= high)
        return frame_reject(frame, "there is no integer in [%" PRId64 ", %" PRId64 ")", low, high);
    const struct view *bits = op_random(frame, stream, FUNCTION_random_bits, shape);
    int64_t range = (int64_t)((uint64_t)high - (uint64_t)low);
    return OP(frame, add, OP(frame, unsigned_remainder, bits, INTEGER(range)), INTEGER(low));
}

void op_to_host(struct frame *frame, void *destination, const struct view *input) {
    input = op_contiguous(frame, input);
    /* What the wait reports is already named for the operator that caused it. */
    if (!frame_failed(frame))
        frame->status = primitive_download(frame->name, destination, input);
}

void op_copy_into(struct frame *frame, const struct view *target, const struct view *source) {
    if (source->kind == VIEW_MEMORY && check_writable(frame, target, &source->layout))
        source = op_move(frame, source, view_stream(target));
    copied(frame, target, source);
}

const struct view *op_clone(struct frame *frame, const struct view *input, ag_dtype dtype) {
    if ((unsigned)dtype >= DTYPE_COUNT || layout_repeats(&input->layout))
        return copied(frame, op_empty(frame, view_stream(input), dtype, &input->layout), input);
    struct layout layout;
    layout_copy(&layout, &input->layout);
    layout_make_dense_like(&layout, &input->layout);
    return copied(frame, frame_allocate(frame, view_stream(input), dtype, &layout), input);
}

const struct view *op_contiguous(struct frame *frame, const struct view *input) {
    if (layout_is_contiguous(&input->layout))
        return input;
    return copied(frame, op_empty(frame, view_stream(input), input->dtype, &input->layout), input);
}

const struct view *op_cast(struct frame *frame, const struct view *input, ag_dtype dtype) {
    return input->dtype == dtype ? input : op_clone(frame, input, dtype);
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
