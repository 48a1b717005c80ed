#include "ops/vision/interpolate.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/vision/taps.h"
#include "stream/storage.h"

#include <math.h>

static bool check_sizes(struct frame *frame, const struct view *given, const struct layout *shape) {
    const struct layout *own = &given->layout;
    bool fits = own->rank > FIRST_INTERPOLATED && own->rank <= FIRST_INTERPOLATED + 3 &&
                own->rank == shape->rank;
    for (int d = 0; fits && d < own->rank; d++)
        fits = d < FIRST_INTERPOLATED ? own->sizes[d] == shape->sizes[d]
                                      : smaller(own->sizes[d], shape->sizes[d]) > 0 &&
                                            larger(own->sizes[d], shape->sizes[d]) <= INT32_MAX;
    if (!fits)
        frame_reject(frame, "the shape %s cannot be interpolated to %s", shape_text(own).text,
                     shape_text(shape).text);
    return check_countable(frame, shape);
}

/* The parameter of Keys's cubic filter. Antialiasing follows Pillow, which uses another value. */
#define SHARPNESS (-0.75)
#define PILLOW_SHARPNESS (-0.5)

const struct view *op_interpolation_weight(struct frame *frame, enum interpolation interpolation,
                                           const struct view *distance) {
    return interpolation == CUBIC ? OP(frame, cubic_weight, distance, REAL(SHARPNESS))
                                  : OP(frame, linear_weight, distance);
}

const struct view *op_interpolation_derivative(struct frame *frame,
                                               enum interpolation interpolation,
                                               const struct view *distance) {
    return interpolation == CUBIC
               ? OP(frame, cubic_slope, distance, REAL(SHARPNESS))
               : OP(frame, where, OP(frame, gt, distance, REAL(0)), REAL(-1), REAL(1));
}

/* A dimension's scale factor, or 0 where the ratio of the sizes stands in for it. */
static double factor_of(const struct interpolate_settings *settings, int dimension, int64_t from,
                        int64_t to) {
    bool is_ignored =
        settings->interpolation == NEAREST
            ? settings->is_rough && (to == from || to == 2 * from)
            : settings->interpolation == LINEAR && !settings->antialiases && to == from;
    return is_ignored ? 0 : settings->factors[dimension - FIRST_INTERPOLATED];
}

/* Enlarging by a power of two repeats each element, with no rounding to allow for. */
static bool only_repeats(const struct layout *small, const struct layout *large,
                         const struct interpolate_settings *settings) {
    if (settings->interpolation != NEAREST)
        return false;
    for (int d = FIRST_INTERPOLATED; d < small->rank; d++) {
        int64_t times = large->sizes[d] / small->sizes[d];
        double factor = factor_of(settings, d, small->sizes[d], large->sizes[d]);
        if (times * small->sizes[d] != large->sizes[d] || (times & (times - 1)) ||
            (factor > 0 && factor != (double)times))
            return false;
    }
    return true;
}

/* Follows each interpolated dimension of the large view with one that counts its repeats. */
static const struct view *by_repeats(struct frame *frame, const struct view *large,
                                     const struct layout *small) {
    for (int d = small->rank - 1; d >= FIRST_INTERPOLATED && !frame_failed(frame); d--)
        large = op_split_dimension(frame, large, d, large->layout.sizes[d] / small->sizes[d]);
    return large;
}

/* The interpolation of one dimension. Positions are rounded as PyTorch's are, in the wide dtype. */
struct interpolated_axis {
    int64_t from, to;
    double step;                /* between the sources of neighbouring results */
    const struct view *results; /* 0, 1, ... */
};

static struct interpolated_axis axis_of(struct frame *frame, const struct view *beside,
                                        int64_t from, int64_t to, int dimension,
                                        const struct interpolate_settings *settings) {
    double factor = factor_of(settings, dimension, from, to);
    double step = settings->aligns_corners ? (to > 1 ? (double)(from - 1) / (double)(to - 1) : 0)
                  : factor <= 0            ? (double)from / (double)to
                                           : 1 / factor;
    bool is_double =
        beside->dtype == AG_FLOAT64 && (settings->interpolation >= LINEAR || !settings->is_rough);
    return (struct interpolated_axis){
        from, to, step,
        op_arange(frame, view_stream(beside), is_double ? AG_FLOAT64 : AG_FLOAT32, SIZES(to, 1))};
}

static const struct view *centers_of(struct frame *frame, const struct interpolated_axis *axis) {
    return OP(frame, mul, OP(frame, add, axis->results, REAL(0.5)), REAL(axis->step));
}

static const struct view *sources_near(struct frame *frame, const struct view *places,
                                       int64_t from) {
    return OP(frame, clamp, op_cast(frame, places, AG_INT64), INTEGER(0), INTEGER(from - 1));
}

/* Unless `is_rough`, PyTorch subtracts a half from each center in a fused multiply-add, and adds
 * the half again. That moves only a center just short of 1, which may round up to 1. */
static const struct view *with_fused_rounding(struct frame *frame,
                                              const struct interpolated_axis *axis,
                                              const struct view *centers) {
    float step = (float)axis->step, result = roundf(1 / step - 0.5f);
    bool rounds_up = (result + 0.5f) * step < 1 && fmaf(result + 0.5f, step, -0.5f) + 0.5f >= 1;
    return rounds_up
               ? OP(frame, where, OP(frame, eq, axis->results, REAL(result)), REAL(1), centers)
               : centers;
}

/* When shrinking, the filter is widened to cover every source. */
static struct taps antialiased_taps(struct frame *frame, const struct interpolated_axis *axis,
                                    bool cubic) {
    double width = fmax(axis->step, 1), reach = cubic ? 2 * width : width;
    const struct view *centers = centers_of(frame, axis);
    const struct view *first =
        OP(frame, relu, OP(frame, floor, OP(frame, add, centers, REAL(0.5 - reach))));
    const struct view *places =
        OP(frame, add, first,
           op_ramp(frame, SIZES(2 * (int64_t)ceil(fmin(reach, (double)axis->from)) + 1), 1));
    const struct view *distances =
        OP(frame, div, OP(frame, add, OP(frame, sub, places, centers), REAL(0.5)), REAL(width));
    const struct view *inside = OP(frame, logical_and, OP(frame, lt, places, INTEGER(axis->from)),
                                   OP(frame, lt, OP(frame, abs, distances), REAL(cubic ? 2 : 1)));
    const struct view *weights =
        OP(frame, mul, inside,
           cubic ? OP(frame, cubic_weight, distances, REAL(PILLOW_SHARPNESS))
                 : OP(frame, linear_weight, distances));
    const struct view *total = op_reduce(frame, REDUCE_SUM, weights, 1u << 1);
    return (struct taps){op_cast(frame, OP(frame, where, inside, places, REAL(-1)), AG_INT64),
                         OP(frame, where, inside, OP(frame, div, weights, total), REAL(0))};
}

static struct taps taps_for(struct frame *frame, const struct interpolated_axis *axis,
                            const struct interpolate_settings *settings) {
    enum interpolation interpolation = settings->interpolation;
    bool cubic = interpolation == CUBIC;
    if (settings->antialiases)
        return antialiased_taps(frame, axis, cubic);
    bool from_corner = interpolation == NEAREST || settings->aligns_corners;
    const struct view *places =
        from_corner ? OP(frame, mul, axis->results, REAL(axis->step)) : centers_of(frame, axis);
    if (interpolation == NEAREST_CENTER && !settings->is_rough && places->dtype == AG_FLOAT32)
        places = with_fused_rounding(frame, axis, places);
    if (interpolation < LINEAR)
        return (struct taps){sources_near(frame, op_cast(frame, places, AG_FLOAT32), axis->from)};
    places = from_corner ? places : OP(frame, sub, places, REAL(0.5));
    places = cubic ? places : OP(frame, relu, places);
    const struct view *first = OP(frame, sub, OP(frame, floor, places), REAL(cubic));
    const struct view *near = OP(frame, add, first, op_ramp(frame, SIZES(cubic ? 4 : 2), 1));
    return (struct taps){
        sources_near(frame, near, axis->from),
        op_interpolation_weight(frame, interpolation, OP(frame, sub, near, places))};
}

/* PyTorch's antialiasing skips a dimension whose size stays, but its gradient does not. */
static bool changes_nothing(const struct interpolated_axis *axis, bool skips_same_size) {
    return axis->from == axis->to && (axis->step == 1 || skips_same_size);
}

const struct view *op_interpolate(struct frame *frame, const struct view *input,
                                  const struct layout *shape,
                                  const struct interpolate_settings *settings) {
    if (!check_sizes(frame, input, shape) ||
        (settings->interpolation >= LINEAR && !frame_require_float(frame, input, "input")))
        return &failed_view;
    if (only_repeats(&input->layout, shape, settings)) {
        const struct view *result = op_empty(frame, view_stream(input), input->dtype, shape);
        op_copy_into(frame, by_repeats(frame, result, &input->layout),
                     by_repeats(frame, input, &input->layout));
        return result;
    }
    const struct view *values = input;
    for (int d = shape->rank - 1; d >= FIRST_INTERPOLATED; d--) {
        struct interpolated_axis axis =
            axis_of(frame, input, input->layout.sizes[d], shape->sizes[d], d, settings);
        if (changes_nothing(&axis, settings->antialiases))
            continue;
        struct taps taps = taps_for(frame, &axis, settings);
        values = taps.weights ? op_filter(frame, values, d, &taps)
                              : op_squeeze(frame, op_tapped(frame, values, d, &taps), d + 1);
    }
    return op_cast(frame, values, input->dtype);
}

/* A bound on the results that read one source. The last source also serves all that lie beyond it,
 * and positions are rounded to float32. */
static int64_t most_readers(const struct interpolated_axis *axis, const struct taps *taps) {
    double from = (double)axis->from, to = (double)axis->to;
    double width =
        (double)taps->sources->layout.sizes[1] + fmax(to * axis->step - from, 0) + from * 0x1p-21;
    return (int64_t)fmin(width / axis->step + 1, to);
}

const struct view *op_interpolate_gradient(struct frame *frame, const struct view *gradient,
                                           const struct layout *input,
                                           const struct interpolate_settings *settings) {
    if (!check_sizes(frame, gradient, input) || !frame_require_float(frame, gradient, "gradient"))
        return &failed_view;
    if (only_repeats(input, &gradient->layout, settings)) {
        dimension_set repeats = 0;
        for (int d = FIRST_INTERPOLATED; d < input->rank; d++)
            repeats |= 2u << (2 * d - FIRST_INTERPOLATED);
        return op_reduce_away(frame, REDUCE_SUM, by_repeats(frame, gradient, input), repeats);
    }
    /* PyTorch's plain cubic gradient ignores the factors where no size changes. */
    if (settings->interpolation == CUBIC && !settings->antialiases &&
        layout_same_shape(input, &gradient->layout))
        return gradient;
    const struct view *sums = gradient;
    for (int d = FIRST_INTERPOLATED; d < input->rank; d++) {
        struct interpolated_axis axis =
            axis_of(frame, gradient, input->sizes[d], gradient->layout.sizes[d], d, settings);
        if (changes_nothing(&axis, false))
            continue;
        struct taps taps = taps_for(frame, &axis, settings);
        taps = op_transposed_taps(frame, &taps, axis.from, most_readers(&axis, &taps));
        sums = op_filter(frame, sums, d, &taps);
    }
    return op_cast(frame, sums, gradient->dtype);
}
