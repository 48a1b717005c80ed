#include "ops/vision/roi_pool.h"

#include "base/arithmetic.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/vision/taps.h"
#include "stream/storage.h"

enum { MOST_TERMS = 1 << 26 }; /* that are gathered at once */

/* The bins along one axis. The bounds are [boxes, bins]. */
struct bins {
    const struct view *starts, *ends;
    int64_t widest;
};

/* Halves go away from zero. */
static const struct view *nearest_pixel(struct frame *frame, const struct roi_pool *regions,
                                        int column) {
    const struct view *place =
        OP(frame, mul, op_widen(frame, op_narrow(frame, regions->boxes, 1, column, 1)),
           REAL(regions->scale));
    return OP(frame, add, OP(frame, trunc, place),
              OP(frame, trunc, OP(frame, mul, OP(frame, frac, place), REAL(2))));
}

static struct bins bins_along(struct frame *frame, const struct roi_pool *regions, int axis,
                              int64_t size) {
    const struct view *first = nearest_pixel(frame, regions, 2 - axis),
                      *last = nearest_pixel(frame, regions, 4 - axis);
    const struct view *length =
        OP(frame, add, OP(frame, relu, OP(frame, sub, last, first)), REAL(1));
    const struct view *edges = OP(frame, mul, OP(frame, div, length, INTEGER(regions->bins[axis])),
                                  op_ramp(frame, SIZES(regions->bins[axis] + 1), 1)),
                      *bounds[2];
    for (int end = 0; end < 2; end++) {
        const struct view *own = op_narrow(frame, edges, 1, end, regions->bins[axis]);
        own = OP(frame, add, first, end ? OP(frame, ceil, own) : OP(frame, floor, own));
        bounds[end] =
            OP(frame, clamp, op_cast(frame, OP(frame, fmin, own, INTEGER(size)), AG_INT64),
               INTEGER(0), INTEGER(size));
    }
    struct bins bins = {bounds[0], bounds[1]};
    op_to_host(
        frame, &bins.widest,
        op_reduce(frame, REDUCE_MAXIMUM, OP(frame, sub, bins.ends, bins.starts), EVERY_DIMENSION));
    bins.widest = larger(bins.widest, 1);
    return bins;
}

/* The positions in a plane that some boxes' bins take in, as [boxes, bins, taps]. The rest are -1.
 */
static const struct view *windows_of(struct frame *frame, const struct bins bins[2], int64_t first,
                                     int64_t count, int64_t width) {
    const struct view *places[2], *are_inside[2];
    for (int axis = 0; axis < 2; axis++) {
        const struct view *own = op_window_positions(
            frame, op_narrow(frame, bins[axis].starts, 0, first, count), bins[axis].widest, 1);
        places[axis] = op_unsqueeze(frame, op_unsqueeze(frame, own, 2 - axis), 4 - axis);
        const struct view *ends =
            op_unsqueeze(frame, op_narrow(frame, bins[axis].ends, 0, first, count), 2 - axis);
        are_inside[axis] = OP(frame, lt, places[axis], op_with_trailing(frame, ends, 2));
    }
    const struct view *positions =
        OP(frame, where, OP(frame, logical_and, are_inside[0], are_inside[1]),
           OP(frame, add_scaled, places[1], places[0], INTEGER(width)), INTEGER(-1));
    return op_merge_dimensions(frame, op_merge_dimensions(frame, positions, 3, 2), 1, 2);
}

/* `starts` has the first pixel of each box's image. As in torchvision, NaN is passed over. */
static void pool_windows(struct frame *frame, const struct view *pixels, const struct view *starts,
                         const struct view *windows, const struct view *maxima,
                         const struct view *positions) {
    struct taps taps = {op_merge_dimensions(frame, OP(frame, add, windows, starts), 0, 2)};
    const struct view *lowest = REAL(-dtypes[wide_dtype(pixels->dtype)].largest);
    windows = op_unsqueeze(frame, op_merge_dimensions(frame, windows, 0, 2), 2);
    const struct view *is_inside = OP(frame, ge, windows, INTEGER(0));
    const struct view *terms =
        OP(frame, where, is_inside,
           OP(frame, fmax, op_widen(frame, op_tapped(frame, pixels, 0, &taps)), lowest), lowest);
    const struct view *highest = op_reduce(frame, REDUCE_MAXIMUM, terms, 1u << 1);
    const struct view *wins =
        OP(frame, logical_and, OP(frame, eq, terms, highest), OP(frame, gt, highest, lowest));
    const struct view *first = op_reduce(
        frame, REDUCE_MINIMUM, OP(frame, where, wins, windows, INTEGER(INT32_MAX)), 1u << 1);
    op_copy_into(
        frame, maxima,
        op_as_images(frame,
                     OP(frame, where, op_narrow(frame, is_inside, 1, 0, 1), highest, REAL(0)),
                     &maxima->layout));
    op_copy_into(
        frame, positions,
        op_as_images(frame, OP(frame, index_within, first, INTEGER(INT32_MAX)), &maxima->layout));
}

static bool check_regions(struct frame *frame, const struct layout *images,
                          const struct roi_pool *regions) {
    const struct layout *boxes = &regions->boxes->layout;
    if (!frame_require_float(frame, regions->boxes, "boxes") || boxes->rank != 2 ||
        boxes->sizes[1] != 5 || images->rank != IMAGE_RANK || layout_count(images) == 0 ||
        term_count(images, ~3u) >= INT32_MAX || smaller(regions->bins[0], regions->bins[1]) < 1)
        frame_reject(frame, "it takes a batch of images, and five numbers for each region");
    return !frame_failed(frame);
}

/* Each box's image, as [boxes, 1, 1]. */
static const struct view *images_of(struct frame *frame, const struct layout *images,
                                    const struct roi_pool *regions) {
    const struct view *numbers = op_cast(frame, op_select(frame, regions->boxes, 1, 0), AG_INT64);
    return op_with_trailing(frame, op_checked_index(frame, numbers, images->sizes[IMAGE_BATCH]), 2);
}

const struct view *op_roi_pool(struct frame *frame, const struct view *images,
                               struct roi_pool *regions) {
    struct stream *stream =
        frame_common_stream(frame, (const struct view *[]){images, regions->boxes}, 2);
    regions->positions = &failed_view;
    if (!frame_require_float(frame, images, "images") ||
        !check_regions(frame, &images->layout, regions))
        return &failed_view;
    const int64_t *sizes = images->layout.sizes, count = regions->boxes->layout.sizes[0];
    const struct layout *shape =
        SIZES(count, sizes[IMAGE_CHANNEL], regions->bins[0], regions->bins[1]);
    const struct view *maxima = op_empty(frame, stream, images->dtype, shape);
    regions->positions = op_empty(frame, stream, AG_INT32, shape);
    if (count == 0 || frame_failed(frame))
        return maxima;
    struct bins bins[] = {bins_along(frame, regions, 0, sizes[IMAGE_Y]),
                          bins_along(frame, regions, 1, sizes[IMAGE_X])};
    const struct view *pixels = op_as_pixels(frame, images);
    const struct view *starts = OP(frame, mul, images_of(frame, &images->layout, regions),
                                   INTEGER(sizes[IMAGE_Y] * sizes[IMAGE_X]));
    int64_t at_once =
        larger(MOST_TERMS / term_count(shape, ~1u) / bins[0].widest / bins[1].widest, 1);
    for (int64_t first = 0; first < count && !frame_failed(frame); first += at_once) {
        struct frame step;
        frame_open(&step, frame->name);
        pool_windows(&step, pixels, op_narrow(&step, starts, 0, first, at_once),
                     windows_of(&step, bins, first, at_once, sizes[IMAGE_X]),
                     op_narrow(&step, maxima, 0, first, at_once),
                     op_narrow(&step, regions->positions, 0, first, at_once));
        frame_close_within(frame, &step);
    }
    return maxima;
}

const struct view *op_roi_pool_gradient(struct frame *frame, const struct view *gradient,
                                        const struct layout *images,
                                        const struct roi_pool *regions) {
    if (!check_regions(frame, images, regions))
        return &failed_view;
    const struct layout *shape =
        SIZES(regions->boxes->layout.sizes[0], images->sizes[IMAGE_CHANNEL], regions->bins[0],
              regions->bins[1]);
    int64_t area = term_count(images, ~3u);
    const struct view *planes = OP(frame, add_scaled, op_ramp(frame, SIZES(shape->sizes[1], 1), 1),
                                   images_of(frame, images, regions), INTEGER(shape->sizes[1]));
    const struct view *positions =
        OP(frame, index_within,
           op_merge_dimensions(frame, op_expand(frame, regions->positions, shape), 2, 2),
           INTEGER(area));
    const struct view *places =
        OP(frame, where, OP(frame, lt, OP(frame, minimum, planes, positions), INTEGER(0)),
           INTEGER(-1), OP(frame, add_scaled, positions, planes, INTEGER(area)));
    return op_view(frame,
                   op_sum_by_source(frame, op_flatten(frame, op_expand(frame, gradient, shape)), 0,
                                    op_flatten(frame, places), layout_count(images)),
                   images);
}
