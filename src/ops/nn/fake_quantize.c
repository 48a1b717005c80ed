#include "ops/nn/fake_quantize.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "stream/storage.h"

#include <math.h>
#include <stdlib.h>

/* Smaller scales would be subnormal in float16. */
#define LEAST_SCALE 6.1e-5f
#define SCALE_OF_NO_RANGE 0.1

struct rounding {
    const struct view *inverse, *level, *is_inside; /* the level has been brought within range */
};

/* A zero point that is no integer is added before rounding. */
static struct rounding rounding_of(struct frame *frame, const struct view *input,
                                   const struct levels *levels) {
    frame_require_float(frame, input, "input");
    if (levels->lowest > levels->highest)
        frame_reject(frame, "the lowest level is above the highest");
    const struct view *inverse = levels->scale->kind == VIEW_NUMBER
                                     ? REAL(1 / (float)levels->scale->number.real)
                                     : OP_AS(frame, AG_FLOAT32, reciprocal, levels->scale);
    const struct view *steps = OP_AS(frame, wide_dtype(input->dtype), mul, input, inverse);
    const struct view *level = dtype_is_float(levels->zero_point->dtype)
                                   ? OP(frame, round, OP(frame, add, steps, levels->zero_point))
                                   : OP(frame, add, OP(frame, round, steps), levels->zero_point);
    const struct view *within =
        OP(frame, fmin, OP(frame, fmax, level, INTEGER(levels->lowest)), INTEGER(levels->highest));
    return (struct rounding){frame_alias(frame, inverse), within, OP(frame, eq, level, within)};
}

void op_fake_quantize(struct frame *frame, const struct view *input, const struct levels *levels,
                      const struct view *results[2]) {
    struct rounding rounding = rounding_of(frame, input, levels);
    results[0] = OP_AS(frame, input->dtype, mul, OP(frame, sub, rounding.level, levels->zero_point),
                       levels->scale);
    results[1] = rounding.is_inside;
    if (!levels->enabled)
        return;
    const struct view *passes = OP(frame, logical_not, levels->enabled);
    results[0] = OP(frame, where, passes, input, results[0]);
    results[1] = OP(frame, logical_or, passes, results[1]);
}

struct levels op_learned_levels(struct frame *frame, struct levels levels, bool truncates) {
    const struct view *whole = truncates ? OP(frame, add, levels.zero_point, REAL(0.5))
                                         : OP(frame, round, levels.zero_point);
    levels.zero_point = op_cast(
        frame, OP(frame, clamp, whole, INTEGER(levels.lowest), INTEGER(levels.highest)), AG_INT64);
    return levels;
}

void op_fake_quantize_gradients(struct frame *frame, const struct view *gradient,
                                const struct view *input, const struct levels *levels,
                                double factor, const struct view *results[3]) {
    struct rounding rounding = rounding_of(frame, input, levels);
    const struct view *steps = OP(frame, sub, rounding.level, levels->zero_point),
                      *scaled = OP(frame, mul, gradient, REAL(factor));
    const struct view *error = OP(
        frame, mul, OP(frame, sub, OP(frame, mul, steps, levels->scale), input), rounding.inverse);
    results[0] = OP(frame, mul, gradient, rounding.is_inside);
    results[1] = op_sum_to_shape(
        frame, OP(frame, mul, scaled, OP(frame, where, rounding.is_inside, error, steps)),
        &levels->scale->layout);
    results[2] = op_sum_to_shape(frame,
                                 OP(frame, where, rounding.is_inside, REAL(0),
                                    OP(frame, neg, OP(frame, mul, scaled, levels->scale))),
                                 &levels->scale->layout);
}

static void follow(struct frame *frame, const struct observer *observer, const struct view *average,
                   enum reducer extreme, const struct view *input) {
    dimension_set others = 0;
    for (int d = 0, missing = input->layout.rank - average->layout.rank; d < input->layout.rank;
         d++)
        others |= (dimension_set)(d < missing || average->layout.sizes[d - missing] == 1) << d;
    const struct view *now =
        op_reshape(frame, op_reduce_wide(frame, extreme, input, others), &average->layout);
    const struct view *moved =
        OP(frame, add_scaled, average, OP(frame, sub, now, average), REAL(observer->momentum));
    moved = OP(frame, where, OP(frame, eq, OP(frame, abs, average), REAL(INFINITY)), now, moved);
    OP_INTO(frame, average, where, OP(frame, nonzero, observer->enabled), moved, average);
}

/* The range is made to hold zero, which gets a level of its own. */
void op_observe(struct frame *frame, const struct view *input, const struct observer *observer,
                const struct levels *levels) {
    if (levels->lowest >= levels->highest)
        frame_reject(frame, "the lowest level must be below the highest");
    follow(frame, observer, observer->minimum, REDUCE_MINIMUM, input);
    follow(frame, observer, observer->maximum, REDUCE_MAXIMUM, input);
    if (frame_failed(frame))
        return;
    ag_dtype exact = widest_float(view_stream(input));
    int64_t count = levels->highest - levels->lowest, above = count / 2, below = above + 1;
    const struct view *low = OP(frame, minimum, observer->minimum, REAL(0)),
                      *high = OP(frame, maximum, observer->maximum, REAL(0));
    const struct view *is_centred =
        OP(frame, logical_and, OP(frame, logical_and, low, high), BOOLEAN(observer->is_symmetric));
    const struct view *step = OP(frame, maximum, OP(frame, div, low, INTEGER(-below)),
                                 OP(frame, div, high, INTEGER(above)));
    low = OP(frame, where, is_centred, OP(frame, mul, step, INTEGER(-below)), low);
    high = OP(frame, where, is_centred, OP(frame, mul, step, INTEGER(above)), high);
    const struct view *scale =
        OP_AS(frame, AG_FLOAT32, div, OP_AS(frame, exact, sub, high, low), INTEGER(count));
    scale = OP(frame, where, OP(frame, not_finite, OP(frame, reciprocal, scale)),
               REAL(SCALE_OF_NO_RANGE), scale);
    /* Of the two ends, the one with the smaller terms places zero. */
    low = OP_AS(frame, exact, div, low, scale), high = OP_AS(frame, exact, div, high, scale);
    const struct view *is_low_nearer =
        OP(frame, lt, OP(frame, sub, INTEGER(llabs(levels->lowest)), low),
           OP(frame, add, INTEGER(llabs(levels->highest)), high));
    const struct view *zero =
        OP(frame, where, is_low_nearer, OP(frame, sub, INTEGER(levels->lowest), low),
           OP(frame, sub, INTEGER(levels->highest), high));
    zero =
        OP(frame, where, is_centred, REAL(0.5 * (double)(levels->lowest + levels->highest)), zero);
    zero =
        OP(frame, round, OP(frame, clamp, zero, INTEGER(levels->lowest), INTEGER(levels->highest)));
    const struct view *is_enabled = OP(frame, nonzero, levels->enabled);
    OP_INTO(frame, levels->scale, where, is_enabled,
            op_cast(frame, OP(frame, maximum, scale, REAL(LEAST_SCALE)), levels->scale->dtype),
            levels->scale);
    OP_INTO(frame, levels->zero_point, where, is_enabled,
            op_cast(frame, zero, levels->zero_point->dtype), levels->zero_point);
}
