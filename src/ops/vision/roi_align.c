/* Aligning regions is a filter over the pixels of all the images, with channels last. */
#include "ops/vision/roi_align.h"

#include "base/arithmetic.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/vision/taps.h"
#include "stream/storage.h"

enum { MOST_SAMPLES = 1024, MOST_PRODUCTS = 1 << 26 };
enum { DOWN, ACROSS };

struct alignment {
    const struct roi_align *regions;
    const int64_t *sizes; /* of the images */
    int64_t samples[2];   /* the most that any bin has */
    int64_t at_once;      /* of the regions */
};

/* The extent of each box along one axis. */
struct extent {
    const struct view *start, *bin, *samples;
};

static struct extent extent_of(struct frame *frame, const struct roi_align *regions,
                               const struct view *boxes, int axis) {
    const struct view *ends[2];
    for (int end = 0; end < 2; end++) {
        const struct view *given = op_widen(frame, op_select(frame, boxes, 1, 2 - axis + 2 * end));
        ends[end] = OP(frame, sub, OP(frame, mul, given, REAL(regions->scale)),
                       REAL(regions->centres_pixels ? 0.5 : 0));
    }
    const struct view *length = OP(frame, sub, ends[1], ends[0]);
    if (!regions->centres_pixels)
        length = OP(frame, maximum, length, REAL(1));
    const struct view *bin = OP(frame, div, length, INTEGER(regions->bins[axis]));
    return (struct extent){ends[0], bin,
                           regions->samples > 0 ? op_full(frame, view_stream(boxes), bin->dtype,
                                                          &bin->layout, INTEGER(regions->samples))
                                                : OP(frame, ceil, bin)};
}

/* The taps along one axis, of shape [boxes, bins, 2 x samples]. */
static struct taps taps_along(struct frame *frame, const struct alignment *alignment,
                              const struct view *boxes, int axis) {
    struct extent extent = extent_of(frame, alignment->regions, boxes, axis);
    int64_t size = alignment->sizes[2 + axis];
    const struct view *start = op_with_trailing(frame, extent.start, 3),
                      *bin = op_with_trailing(frame, extent.bin, 3),
                      *samples = op_with_trailing(frame, extent.samples, 3),
                      *which_bin = op_ramp(frame, SIZES(alignment->regions->bins[axis], 1, 1), 1),
                      *which_sample = op_unsqueeze(
                          frame, op_count_to(frame, boxes, AG_INT64, alignment->samples[axis]), 1),
                      *is_upper = op_count_to(frame, boxes, AG_INT64, 2);
    const struct view *within =
        OP(frame, mul, OP_AS(frame, bin->dtype, add, which_sample, REAL(0.5)), bin);
    const struct view *place = OP(frame, add, OP(frame, add, start, OP(frame, mul, which_bin, bin)),
                                  OP(frame, div, within, samples));
    const struct view *counts = OP(frame, logical_and, OP(frame, lt, which_sample, samples),
                                   OP(frame, logical_and, OP(frame, ge, place, INTEGER(-1)),
                                      OP(frame, le, place, INTEGER(size))));
    place =
        OP(frame, clamp, OP(frame, where, counts, place, REAL(0)), INTEGER(0), INTEGER(size - 1));
    const struct view *lower = OP(frame, floor, place), *fraction = OP(frame, sub, place, lower);
    const struct view *source =
        OP(frame, minimum, OP(frame, add, op_cast(frame, lower, AG_INT64), is_upper),
           INTEGER(size - 1));
    const struct view *weight = OP(frame, where, OP(frame, gt, is_upper, INTEGER(0)), fraction,
                                   OP(frame, sub, REAL(1), fraction));
    weight = OP(frame, where, counts, OP(frame, div, weight, samples), REAL(0));
    return (struct taps){op_merge_dimensions(frame, source, 2, 2),
                         op_merge_dimensions(frame, weight, 2, 2)};
}

/* as_down and as_across reshape taps so that they broadcast to [boxes, bins down, bins across, taps
 * down, taps across]. */
static const struct view *as_down(struct frame *frame, const struct view *values) {
    return op_unsqueeze(frame, op_unsqueeze(frame, values, 2), 4);
}

static const struct view *as_across(struct frame *frame, const struct view *values) {
    return op_unsqueeze(frame, op_unsqueeze(frame, values, 1), 3);
}

static const struct view *by_bin(struct frame *frame, const struct view *values) {
    return op_merge_dimensions(frame, op_merge_dimensions(frame, values, 3, 2), 0, 3);
}

static struct taps taps_of(struct frame *frame, const struct alignment *alignment, int64_t first) {
    const int64_t *sizes = alignment->sizes;
    const struct view *boxes =
        op_narrow(frame, alignment->regions->boxes, 0, first, alignment->at_once);
    struct taps down = taps_along(frame, alignment, boxes, DOWN),
                across = taps_along(frame, alignment, boxes, ACROSS);
    const struct view *image = op_with_trailing(
        frame,
        op_checked_index(frame, op_cast(frame, op_select(frame, boxes, 1, 0), AG_INT64), sizes[0]),
        4);
    const struct view *row =
        OP(frame, add_scaled, as_down(frame, down.sources), image, INTEGER(sizes[2]));
    return (struct taps){by_bin(frame, OP(frame, add_scaled, as_across(frame, across.sources), row,
                                          INTEGER(sizes[3]))),
                         by_bin(frame, OP(frame, mul, as_down(frame, down.weights),
                                          as_across(frame, across.weights)))};
}

static int64_t most_samples(struct frame *frame, const struct roi_align *regions, int axis) {
    double most = (double)regions->samples;
    if (most <= 0 && view_count(regions->boxes)) {
        const struct view *samples = extent_of(frame, regions, regions->boxes, axis).samples;
        float found = 0;
        op_to_host(frame, &found,
                   op_cast(frame, op_reduce(frame, REDUCE_MAXIMUM, samples, 1), AG_FLOAT32));
        most = found;
    }
    if (most <= MOST_SAMPLES)
        return most < 1 ? 1 : (int64_t)most;
    frame_reject(frame, "a bin may have %d samples along its side at most", MOST_SAMPLES);
    return 1;
}

static bool prepare(struct frame *frame, struct alignment *alignment, const struct layout *images) {
    const struct roi_align *regions = alignment->regions;
    const struct layout *boxes = &regions->boxes->layout;
    if (!frame_require_float(frame, regions->boxes, "boxes") || boxes->rank != 2 ||
        boxes->sizes[1] != 5 || images->rank != 4 || layout_count(images) == 0 ||
        regions->bins[DOWN] < 1 || regions->bins[ACROSS] < 1) {
        frame_reject(frame, "it takes a batch of images, and five numbers for each region");
        return false;
    }
    alignment->sizes = images->sizes;
    double products = (double)images->sizes[1];
    for (int axis = DOWN; axis <= ACROSS; axis++) {
        alignment->samples[axis] = most_samples(frame, regions, axis);
        products *= 2 * (double)alignment->samples[axis] * (double)regions->bins[axis];
    }
    alignment->at_once = larger((int64_t)(MOST_PRODUCTS / products), 1);
    return !frame_failed(frame);
}

const struct view *op_roi_align(struct frame *frame, const struct view *images,
                                const struct roi_align *regions) {
    struct alignment alignment = {regions};
    struct stream *stream =
        frame_common_stream(frame, (const struct view *[]){images, regions->boxes}, 2);
    if (!frame_require_float(frame, images, "images") ||
        !prepare(frame, &alignment, &images->layout))
        return &failed_view;
    int64_t count = regions->boxes->layout.sizes[0];
    const struct view *pixels = op_as_pixels(frame, images);
    const struct view *result =
        op_empty(frame, stream, images->dtype,
                 SIZES(count, images->layout.sizes[1], regions->bins[DOWN], regions->bins[ACROSS]));
    for (int64_t first = 0; first < count && !frame_failed(frame); first += alignment.at_once) {
        struct frame step;
        frame_open(&step, frame->name);
        struct taps taps = taps_of(&step, &alignment, first);
        const struct view *part = op_narrow(&step, result, 0, first, alignment.at_once);
        if (!frame_failed(&step))
            op_copy_into(&step, part,
                         op_as_images(&step, op_filter(&step, pixels, 0, &taps), &part->layout));
        frame_close_within(frame, &step);
    }
    return result;
}

const struct view *op_roi_align_gradient(struct frame *frame, const struct view *gradient,
                                         const struct layout *images,
                                         const struct roi_align *regions) {
    struct alignment alignment = {regions};
    if (!prepare(frame, &alignment, images))
        return &failed_view;
    const struct view *total = op_zeros(frame, gradient, wide_dtype(gradient->dtype), images);
    for (int64_t first = 0; first < regions->boxes->layout.sizes[0] && !frame_failed(frame);
         first += alignment.at_once) {
        struct frame step;
        frame_open(&step, frame->name);
        struct taps taps = taps_of(&step, &alignment, first);
        const struct view *bins =
            op_as_pixels(&step, op_narrow(&step, gradient, 0, first, alignment.at_once));
        if (!frame_failed(&step)) {
            const struct view *sums =
                op_filter_gradient(&step, bins, 0, &taps, layout_count(images) / images->sizes[1]);
            OP_INTO(&step, total, add, total, op_as_images(&step, sums, images));
        }
        frame_close_within(frame, &step);
    }
    return op_cast(frame, total, gradient->dtype);
}
