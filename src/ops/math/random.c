#include "ops/math/random.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "stream/primitives.h"

#include <inttypes.h>
#include <math.h>

static void reserve_from_stream(void *stream, int64_t count, uint64_t *seed, uint64_t *first) {
    stream_reserve_random(stream, count, seed, first);
}

struct generator device_generator(struct stream *stream) {
    return (struct generator){stream, reserve_from_stream, stream};
}

/* `function` is one of the random rows of ir/functions.def. */
static const struct view *draw(struct frame *frame, const struct generator *generator,
                               enum function function, const struct layout *shape) {
    const struct view *result =
        op_empty(frame, generator->stream, function_result_dtype(function, AG_INT64), shape);
    const struct view *positions = op_ramp(frame, shape, EVERY_DIMENSION);
    if (frame_failed(frame))
        return &failed_view;
    struct draw drawn = {frame->name, function, generator, .positions = positions, result};
    generator->reserve(generator->state, view_count(result), &drawn.seed, &drawn.first);
    return frame_check(frame, primitive_draw(&drawn), result);
}

const struct view *op_random_integers(struct frame *frame, const struct generator *generator,
                                      const struct layout *shape, int64_t low, int64_t high) {
    if (low >= high)
        return frame_reject(frame, "there is no integer in [%" PRId64 ", %" PRId64 ")", low, high);
    const struct view *bits = draw(frame, generator, FUNCTION_random_bits, shape);
    int64_t range = (int64_t)((uint64_t)high - (uint64_t)low);
    return OP(frame, add, OP(frame, unsigned_remainder, bits, INTEGER(range)), INTEGER(low));
}

const struct view *op_random_key(struct frame *frame, const struct generator *generator) {
    return draw(frame, generator, FUNCTION_random_bits, &(struct layout){0});
}

const struct view *op_random_words(struct frame *frame, const struct view *key,
                                   const struct layout *shape) {
    return op_cast(frame,
                   OP(frame, random_bits, key, INTEGER(0), op_ramp(frame, shape, EVERY_DIMENSION)),
                   AG_INT32);
}

static const struct view *unit_uniform(struct frame *frame, const struct generator *generator,
                                       ag_dtype dtype, const struct layout *shape) {
    if (dtype != AG_FLOAT64)
        return draw(frame, generator, FUNCTION_random_uniform, shape);
    const struct view *bits = draw(frame, generator, FUNCTION_random_bits, shape);
    const struct view *digits = OP(frame, bitwise_and, bits, INTEGER(((int64_t)1 << 53) - 1));
    return OP(frame, mul, op_cast(frame, digits, dtype), REAL(0x1p-53));
}

static const struct view *stretched(struct frame *frame, const struct view *values, ag_dtype dtype,
                                    double origin, double scale) {
    if (origin != 0 || scale != 1)
        values = OP(frame, add_scaled, REAL(origin), values, REAL(scale));
    return op_cast(frame, values, dtype);
}

const struct view *op_uniform(struct frame *frame, const struct generator *generator,
                              ag_dtype dtype, const struct layout *shape, double low, double high) {
    if (!(low <= high && isfinite((float)(high - low))))
        return frame_reject(frame, "[%g, %g) is not a finite range", low, high);
    const struct view *unit = unit_uniform(frame, generator, dtype, shape);
    const struct view *values = stretched(frame, unit, dtype, low, high - low);
    /* Rounding can reach the open end. */
    return values == unit ? unit
                          : OP(frame, where, OP(frame, eq, values, REAL(high)), REAL(low), values);
}

const struct view *op_normal(struct frame *frame, const struct generator *generator, ag_dtype dtype,
                             const struct layout *shape, double mean, double deviation) {
    if (!(deviation >= 0))
        return frame_reject(frame, "the standard deviation must be 0 or more, not %g", deviation);
    if (dtype != AG_FLOAT64)
        return stretched(frame, draw(frame, generator, FUNCTION_random_normal, shape), dtype, mean,
                         deviation);
    const struct view *tail =
        OP(frame, log1p, OP(frame, neg, unit_uniform(frame, generator, dtype, shape)));
    const struct view *angle =
        OP(frame, mul, unit_uniform(frame, generator, dtype, shape), REAL(2 * M_PI));
    const struct view *radius = OP(frame, sqrt, OP(frame, mul, tail, REAL(-2)));
    return stretched(frame, OP(frame, mul, radius, OP(frame, cos, angle)), dtype, mean, deviation);
}

static const struct view *with_probability(struct frame *frame, const struct view *unit,
                                           double probability) {
    if (!(probability >= 0 && probability <= 1))
        return frame_reject(frame, "the probability must be from 0 to 1, not %g", probability);
    return OP(frame, ge, unit, REAL(1 - probability));
}

const struct view *op_bernoulli(struct frame *frame, const struct generator *generator,
                                const struct layout *shape, double probability) {
    return with_probability(frame, draw(frame, generator, FUNCTION_random_uniform, shape),
                            probability);
}

const struct view *op_random_mask(struct frame *frame, const struct generator *generator,
                                  const struct layout *shape, double probability) {
    return with_probability(frame, draw(frame, generator, FUNCTION_random_share, shape),
                            probability);
}
