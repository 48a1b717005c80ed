#include "ops/core/operand_packing.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/views.h"
#include "stream/primitives.h"

bool suits_matrix_units(const struct view *operand) {
    return operand->storage &&
           stream_backend(view_stream(operand))->capabilities & dtypes[operand->dtype].matrix_units;
}

bool runs_down_columns(const struct view *matrices) {
    const int64_t *strides = matrices->layout.strides + matrices->layout.rank;
    return strides[-2] < strides[-1];
}

static const struct view *padded_rows(struct frame *frame, const struct view *matrices,
                                      int64_t rows, int64_t columns) {
    int last = matrices->layout.rank - 1;
    const int64_t *sizes = matrices->layout.sizes;
    struct layout padded = matrices->layout;
    padded.sizes[last - 1] = rows;
    padded.sizes[last] = columns;
    if (layout_same_shape(&padded, &matrices->layout) &&
        layout_has_aligned_runs(&matrices->layout, last, OCTET))
        return matrices;
    const struct view *copy = op_empty(frame, view_stream(matrices), matrices->dtype, &padded);
    const struct view *upper =
        op_slice(frame, copy, (struct slice){last - 1, 0, sizes[last - 1], 1});
    op_copy_into(frame, op_slice(frame, upper, (struct slice){last, 0, sizes[last], 1}), matrices);
    op_copy_into(frame, op_slice(frame, upper, (struct slice){last, sizes[last], columns, 1}),
                 INTEGER(0));
    op_copy_into(frame, op_slice(frame, copy, (struct slice){last - 1, sizes[last - 1], rows, 1}),
                 INTEGER(0));
    return copy;
}

const struct view *op_padded_matrices(struct frame *frame, const struct view *matrices,
                                      int64_t rows, int64_t columns) {
    if (!runs_down_columns(matrices))
        return padded_rows(frame, matrices, rows, columns);
    return op_transpose(
        frame, padded_rows(frame, op_transpose(frame, matrices, -2, -1), columns, rows), -2, -1);
}

const struct view *op_empty_channels_last(struct frame *frame, struct stream *stream,
                                          ag_dtype dtype, const struct layout *shape) {
    const int64_t *sizes = shape->sizes;
    struct layout permuted = {
        IMAGE_RANK, 0, {sizes[IMAGE_BATCH], sizes[IMAGE_Y], sizes[IMAGE_X], sizes[IMAGE_CHANNEL]}};
    const struct view *empty = op_empty(frame, stream, dtype, &permuted);
    return frame_failed(frame) ? empty : op_permute(frame, empty, (int[]){0, 3, 1, 2});
}

const struct view *op_with_channels_first(struct frame *frame, const struct view *images) {
    const int64_t *strides = images->layout.strides;
    return view_count(images) >= view_profile(images)->channels_first_elements &&
                   strides[IMAGE_CHANNEL] > 0 && strides[IMAGE_CHANNEL] < strides[IMAGE_X]
               ? op_contiguous(frame, images)
               : images;
}

const struct view *op_with_channels_last(struct frame *frame, const struct view *images) {
    struct layout padded = images->layout;
    int64_t channels = padded.sizes[IMAGE_CHANNEL];
    if (frame_failed(frame) ||
        (channels % OCTET == 0 && layout_has_aligned_runs(&padded, IMAGE_CHANNEL, OCTET)))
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
