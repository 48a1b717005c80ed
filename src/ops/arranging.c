#include "ops/arranging.h"

#include "base/arithmetic.h"
#include "ops/creation.h"
#include "ops/views.h"
#include "stream/primitives.h"

bool suits_matrix_units(const struct view *operand) {
    return operand->storage &&
           stream_backend(view_stream(operand))->capabilities & tiles_of(operand->dtype);
}

static bool has_aligned_lines(const struct layout *layout, int along) {
    bool aligned = layout->strides[along] == 1 && layout->offset % OCTET == 0;
    for (int d = 0; d < layout->rank; d++)
        aligned &= d == along || layout->sizes[d] == 1 || layout->strides[d] % OCTET == 0;
    return aligned;
}

const struct view *op_empty_aligned(struct frame *frame, struct stream *stream, ag_dtype dtype,
                                    const struct layout *shape) {
    struct layout padded = *shape;
    int last = shape->rank - 1;
    padded.sizes[last] = round_up(shape->sizes[last], OCTET);
    return op_slice(frame, op_empty(frame, stream, dtype, &padded),
                    (struct slice){last, 0, shape->sizes[last], 1});
}

const struct view *op_with_aligned_lines(struct frame *frame, const struct view *matrices) {
    const struct layout *layout = &matrices->layout;
    int last = layout->rank - 1;
    if (has_aligned_lines(layout, last) || has_aligned_lines(layout, last - 1) ||
        layout_repeats(layout))
        return matrices;
    bool by_columns = layout->strides[last - 1] < layout->strides[last];
    const struct view *lines = by_columns ? op_transpose(frame, matrices, -2, -1) : matrices;
    const struct view *copy =
        op_empty_aligned(frame, view_stream(lines), lines->dtype, &lines->layout);
    op_copy_into(frame, copy, lines);
    return by_columns ? op_transpose(frame, copy, -2, -1) : copy;
}

const struct view *op_empty_channels_last(struct frame *frame, struct stream *stream,
                                          ag_dtype dtype, const struct layout *shape) {
    const int64_t *sizes = shape->sizes;
    struct layout permuted = {
        IMAGE_RANK, 0, {sizes[IMAGE_BATCH], sizes[IMAGE_Y], sizes[IMAGE_X], sizes[IMAGE_CHANNEL]}};
    const struct view *empty = op_empty(frame, stream, dtype, &permuted);
    return frame_failed(frame) ? empty : op_permute(frame, empty, (int[]){0, 3, 1, 2});
}

const struct view *op_with_channels_last(struct frame *frame, const struct view *images) {
    struct layout padded = images->layout;
    int64_t channels = padded.sizes[IMAGE_CHANNEL];
    if (frame_failed(frame) || (channels % OCTET == 0 && has_aligned_lines(&padded, IMAGE_CHANNEL)))
        return images;
    padded.sizes[IMAGE_CHANNEL] = round_up(channels, OCTET);
    const struct view *copy =
        op_empty_channels_last(frame, view_stream(images), images->dtype, &padded);
    if (channels % OCTET)
        op_copy_into(frame, copy, INTEGER(0));
    op_copy_into(frame, op_slice(frame, copy, (struct slice){IMAGE_CHANNEL, 0, channels, 1}),
                 images);
    return copy;
}
