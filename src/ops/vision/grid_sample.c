/* Sampling is a filter over the pixels of all the images, with channels last, so that a tap reads
 * neighbours in memory wherever the grid points. */
#include "ops/vision/grid_sample.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/vision/taps.h"
#include "stream/storage.h"

#include <math.h>

enum { MOST_AXES = 3, FIRST_TAPS = 2 /* the first dimension of taps */ };

/* A position in elements, with its derivative. */
struct coordinate {
    const struct view *place, *derivative;
};

static struct coordinate reflected(struct frame *frame, struct coordinate coordinate, int64_t size,
                                   bool aligns_corners) {
    const struct view *low = REAL(aligns_corners ? 0 : -0.5);
    double span = (double)larger(size - aligns_corners, 1);
    const struct view *shifted = OP(frame, sub, coordinate.place, low);
    const struct view *phase = OP(frame, fmod, OP(frame, abs, shifted), REAL(2 * span)),
                      *returns = OP(frame, ge, phase, REAL(span));
    const struct view *place = OP(
        frame, add, OP(frame, where, returns, OP(frame, sub, REAL(2 * span), phase), phase), low);
    const struct view *flips = OP(frame, logical_xor, returns, OP(frame, lt, shifted, REAL(0)));
    return (struct coordinate){place, OP(frame, where, flips, OP(frame, neg, coordinate.derivative),
                                         coordinate.derivative)};
}

static struct coordinate brought_inside(struct frame *frame, const struct grid_sample *sampling,
                                        struct coordinate coordinate, int64_t size) {
    if (sampling->beyond == ZEROS_BEYOND)
        return coordinate;
    if (sampling->beyond == REFLECTION_BEYOND)
        coordinate = reflected(frame, coordinate, size, sampling->aligns_corners);
    const struct view *last = INTEGER(size - 1);
    return (struct coordinate){OP(frame, fmin, OP(frame, fmax, coordinate.place, REAL(0)), last),
                               OP(frame, mul, coordinate.derivative,
                                  OP(frame, hardtanh_slope, coordinate.place, REAL(0), last))};
}

/* The taps along one axis. The members are [batch, points, taps], with a dimension of taps for
 * each axis. They are worked out again for every tap, so that all of it fuses into one map. */
struct axis_taps {
    const struct view *sources, *distances, *derivative;
};

static struct axis_taps taps_along(struct frame *frame, const struct grid_sample *sampling,
                                   const struct view *points, int axis, int axes) {
    int64_t size = sampling->input->layout.sizes[axes + 1 - axis];
    bool cubic = sampling->interpolation == CUBIC, nearest = sampling->interpolation == NEAREST;
    const struct view *stretch =
        REAL(sampling->counts_pixels ? 1 : 0.5 * (double)(size - sampling->aligns_corners));
    const struct view *given = op_with_trailing(frame, op_select(frame, points, -1, axis), axes);
    struct layout shape = given->layout;
    for (int d = FIRST_TAPS; d < shape.rank; d++)
        shape.sizes[d] = nearest ? 1 : cubic ? 4 : 2;
    given = op_expand(frame, given, &shape);
    struct coordinate at = {sampling->counts_pixels
                                ? given
                                : OP(frame, add_scaled, REAL(sampling->aligns_corners ? 0 : -0.5),
                                     OP(frame, add, given, REAL(1)), stretch),
                            op_full(frame, view_stream(points), points->dtype, SIZES(1), stretch)};
    struct coordinate place = cubic ? at : brought_inside(frame, sampling, at, size);

    const struct view *first = nearest ? OP(frame, round, place.place)
                                       : OP(frame, sub, OP(frame, floor, place.place), REAL(cubic));
    const struct view *near =
        OP(frame, add, first, op_ramp(frame, &shape, 1u << (shape.rank - 1 - axis)));
    const struct view *sources =
        cubic
            ? brought_inside(frame, sampling, (struct coordinate){near, at.derivative}, size).place
            : near;
    const struct view *inside = OP(frame, logical_and, OP(frame, ge, sources, REAL(0)),
                                   OP(frame, lt, sources, INTEGER(size)));
    return (struct axis_taps){op_cast(frame, OP(frame, where, inside, sources, REAL(-1)), AG_INT64),
                              OP(frame, sub, near, place.place), place.derivative};
}

struct grid_taps {
    int axes;
    struct axis_taps along[MOST_AXES];
    struct taps joint;
};

static const struct view *by_point(struct frame *frame, const struct view *values, int axes) {
    return op_merge_dimensions(frame, op_merge_dimensions(frame, values, FIRST_TAPS, axes), 0, 2);
}

/* The product of each axis's weights, or for one axis of their derivatives by its coordinate. */
static const struct view *joint_weights(struct frame *frame, const struct grid_taps *taps,
                                        enum interpolation interpolation, int differentiated) {
    const struct view *product = REAL(1);
    for (int axis = 0; axis < taps->axes; axis++) {
        const struct axis_taps *along = &taps->along[axis];
        product = OP(frame, mul, product,
                     axis != differentiated
                         ? op_interpolation_weight(frame, interpolation, along->distances)
                         : OP(frame, mul,
                              op_interpolation_derivative(frame, interpolation, along->distances),
                              OP(frame, neg, along->derivative)));
    }
    return by_point(frame, product, taps->axes);
}

static struct grid_taps taps_of(struct frame *frame, const struct grid_sample *sampling) {
    const struct layout *input = &sampling->input->layout, *grid = &sampling->grid->layout;
    struct grid_taps taps = {input->rank - 2};
    if (!frame_require_float(frame, sampling->input, "input") || taps.axes < 2 ||
        taps.axes > MOST_AXES || grid->rank != input->rank || grid->sizes[0] != input->sizes[0] ||
        grid->sizes[grid->rank - 1] != taps.axes || term_count(input, ~3u) == 0)
        return (struct grid_taps){
            .joint = {frame_reject(frame, "a grid of shape %s does not fit an input of shape %s",
                                   shape_text(grid).text, shape_text(input).text)}};

    const struct view *points =
        op_merge_dimensions(frame, op_widen(frame, sampling->grid), 1, taps.axes);
    taps.joint.sources =
        op_with_trailing(frame, op_ramp(frame, SIZES(input->sizes[0]), 1), 1 + taps.axes);
    for (int axis = taps.axes - 1; axis >= 0; axis--) {
        taps.along[axis] = taps_along(frame, sampling, points, axis, taps.axes);
        const struct view *outer = taps.joint.sources, *own = taps.along[axis].sources;
        taps.joint.sources =
            OP(frame, where, OP(frame, lt, OP(frame, minimum, outer, own), INTEGER(0)), INTEGER(-1),
               OP(frame, add_scaled, own, outer, INTEGER(input->sizes[input->rank - 1 - axis])));
    }
    taps.joint.sources = by_point(frame, taps.joint.sources, taps.axes);
    if (sampling->interpolation != NEAREST)
        taps.joint.weights = joint_weights(frame, &taps, sampling->interpolation, -1);
    return taps;
}

static struct layout sampled_shape(const struct grid_sample *sampling) {
    struct layout shape = sampling->grid->layout;
    shape.rank--;
    layout_insert_dimension(&shape, 1, sampling->input->layout.sizes[1], 0);
    return shape;
}

const struct view *op_grid_sample(struct frame *frame, const struct grid_sample *sampling) {
    struct grid_taps taps = taps_of(frame, sampling);
    if (frame_failed(frame))
        return &failed_view;
    struct layout shape = sampled_shape(sampling);
    const struct view *sums =
        op_filter(frame, op_as_pixels(frame, sampling->input), 0, &taps.joint);
    return op_contiguous(frame,
                         op_cast(frame, op_as_images(frame, sums, &shape), sampling->input->dtype));
}

void op_grid_sample_gradients(struct frame *frame, const struct grid_sample *sampling,
                              const struct view *gradient, bool of_input,
                              const struct view *results[2]) {
    const struct view *input = sampling->input;
    struct grid_taps taps = taps_of(frame, sampling);
    results[0] = NULL;
    results[1] = op_zeros(frame, input, input->dtype, &sampling->grid->layout);
    if (frame_failed(frame))
        return;
    struct layout shape = sampled_shape(sampling);
    gradient = op_as_pixels(frame, op_expand(frame, gradient, &shape));
    if (of_input) {
        const struct view *sums =
            op_filter_gradient(frame, gradient, 0, &taps.joint, term_count(&input->layout, ~2u));
        results[0] = op_contiguous(
            frame, op_cast(frame, op_as_images(frame, sums, &input->layout), input->dtype));
    }
    if (sampling->interpolation == NEAREST)
        return;
    const int64_t *sizes = taps.joint.sources->layout.sizes;
    frame_expect_terms(frame, sizes[0] * sizes[1], input->layout.sizes[1]);
    const struct view *read = op_tapped(frame, op_as_pixels(frame, input), 0, &taps.joint);
    const struct view *weight_gradients = op_reduce_away(
        frame, REDUCE_SUM,
        OP_AS(frame, wide_dtype(input->dtype), mul, read, op_unsqueeze(frame, gradient, 1)),
        1u << 2);
    for (int axis = 0; axis < taps.axes; axis++) {
        const struct view *target = op_select(frame, results[1], -1, axis);
        const struct view *terms = OP(frame, mul, weight_gradients,
                                      joint_weights(frame, &taps, sampling->interpolation, axis));
        op_copy_into(
            frame, target,
            op_reshape(frame, op_reduce(frame, REDUCE_SUM, terms, 1u << 1), &target->layout));
    }
}
