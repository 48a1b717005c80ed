#include "ops/vision/im2col.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/vision/taps.h"
#include "ops/vision/windows.h"
#include "stream/storage.h"

static struct taps taps_of(struct frame *frame, const struct view *beside, int64_t size,
                           struct window_axis axis) {
    int64_t count = count_windows(frame, size, &axis, false);
    const struct view *first = op_sequence(frame, view_stream(beside), AG_INT64, count,
                                           INTEGER(-axis.padding), INTEGER(axis.stride));
    return op_taps_within(
        frame, op_window_positions(frame, first, larger(axis.size, 1), axis.dilation), size);
}

const struct view *op_im2col(struct frame *frame, const struct view *images,
                             const struct window *window) {
    if (images->layout.rank != IMAGE_RANK || term_count(&images->layout, ~1u) == 0)
        return frame_reject(frame, "a tensor of shape %s has no patches",
                            shape_text(&images->layout).text);
    const struct view *patches = images;
    for (int axis = 1; axis >= 0; axis--) {
        struct taps taps = taps_of(frame, images, images->layout.sizes[IMAGE_Y + axis],
                                   axis_of_window(window, axis));
        patches = op_tapped(frame, patches, IMAGE_Y + axis, &taps);
    }
    patches = op_permute(frame, patches, (const int[]){0, 1, 3, 5, 2, 4});
    return op_merge_dimensions(frame, op_merge_dimensions(frame, patches, 4, 2), 1, 3);
}

const struct view *op_col2im(struct frame *frame, const struct view *patches, int64_t height,
                             int64_t width, const struct window *window) {
    struct taps down = taps_of(frame, patches, height, axis_of_window(window, 0)),
                across = taps_of(frame, patches, width, axis_of_window(window, 1));
    const int64_t *sizes = patches->layout.sizes, *rows = down.sources->layout.sizes,
                  *columns = across.sources->layout.sizes;
    if (frame_failed(frame) || patches->layout.rank != 3 || smaller(height, width) < 1 ||
        sizes[1] == 0 || sizes[1] % (rows[1] * columns[1]) != 0 || sizes[2] != rows[0] * columns[0])
        return frame_reject(frame, "patches of shape %s do not fit the images",
                            shape_text(&patches->layout).text);
    const struct view *sums = op_reshape(frame, op_widen(frame, patches),
                                         SIZES(sizes[0], sizes[1] / (rows[1] * columns[1]), rows[1],
                                               columns[1], rows[0], columns[0]));
    sums = op_tapped_gradient(frame, op_permute(frame, sums, (const int[]){0, 1, 4, 2, 5, 3}),
                              IMAGE_Y, &down, height);
    return op_cast(frame, op_tapped_gradient(frame, sums, IMAGE_X, &across, width), patches->dtype);
}

const struct view *op_unfold_gradient(struct frame *frame, const struct view *gradient,
                                      const struct layout *input, int dimension, int64_t step) {
    if (!frame_wrap_dimension(frame, &dimension, input->rank) ||
        gradient->layout.rank != input->rank + 1)
        return frame_reject(frame, "the gradient does not fit the input");
    if (view_count(gradient) == 0 || input->rank == 0)
        return view_count(gradient) ? op_reshape(frame, gradient, input)
                                    : op_zeros(frame, gradient, gradient->dtype, input);
    int64_t size = input->sizes[dimension];
    struct taps taps =
        taps_of(frame, gradient, size,
                (struct window_axis){gradient->layout.sizes[input->rank], step, 0, 1});
    return op_tapped_gradient(frame, op_move_dimension(frame, gradient, input->rank, dimension + 1),
                              dimension, &taps, size);
}
