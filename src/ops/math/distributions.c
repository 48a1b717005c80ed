#include "ops/math/distributions.h"

#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/sorting.h"
#include "ops/math/scans.h"
#include "ops/nn/activations.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

static ag_dtype computed_dtype(ag_dtype dtype) { return dtype == AG_FLOAT64 ? dtype : AG_FLOAT32; }

/* Uniform numbers in the open interval (0, 1), made by squeezing [0, 1) by one step at each end. */
static const struct view *open_uniform(struct frame *frame, const struct generator *generator,
                                       ag_dtype dtype, const struct layout *shape) {
    double step = dtype == AG_FLOAT64 ? DBL_EPSILON / 2 : FLT_EPSILON / 2;
    const struct view *unit = op_uniform(frame, generator, computed_dtype(dtype), shape, 0, 1);
    return OP(frame, add_scaled, REAL(step), unit, REAL(1 - 2 * step));
}

static const struct view *log_uniform(struct frame *frame, const struct generator *generator,
                                      const struct view *model) {
    return OP(frame, log, open_uniform(frame, generator, model->dtype, &model->layout));
}

const struct view *op_exponential(struct frame *frame, const struct generator *generator,
                                  const struct view *model, double rate) {
    if (!(rate > 0))
        return frame_reject(frame, "the rate must be positive, not %g", rate);
    return OP_AS(frame, model->dtype, div, log_uniform(frame, generator, model), REAL(-rate));
}

const struct view *op_cauchy(struct frame *frame, const struct generator *generator,
                             const struct view *model, double median, double width) {
    if (!(width > 0))
        return frame_reject(frame, "the width must be positive, not %g", width);
    const struct view *turn = open_uniform(frame, generator, model->dtype, &model->layout);
    const struct view *ratio = OP(frame, div, OP(frame, cos_pi, turn), OP(frame, sin_pi, turn));
    return OP_AS(frame, model->dtype, add_scaled, REAL(median), ratio, REAL(width));
}

const struct view *op_log_normal(struct frame *frame, const struct generator *generator,
                                 const struct view *model, double mean, double deviation) {
    if (!(deviation > 0))
        return frame_reject(frame, "the standard deviation must be positive, not %g", deviation);
    return OP_AS(
        frame, model->dtype, exp,
        op_normal(frame, generator, computed_dtype(model->dtype), &model->layout, mean, deviation));
}

const struct view *op_geometric(struct frame *frame, const struct generator *generator,
                                const struct view *model, double probability) {
    if (!(probability > 0 && probability < 1))
        return frame_reject(frame, "the probability must be between 0 and 1, not %g", probability);
    return op_cast(
        frame,
        OP(frame, ceil,
           OP(frame, div, log_uniform(frame, generator, model), REAL(log1p(-probability)))),
        model->dtype);
}

const struct view *op_bernoulli_of(struct frame *frame, const struct generator *generator,
                                   const struct view *model, const struct view *probabilities) {
    frame_require_float(frame, probabilities, "probabilities");
    const struct view *spread = op_expand(frame, probabilities, &model->layout);
    const struct view *unit =
        op_uniform(frame, generator, computed_dtype(spread->dtype), &model->layout, 0, 1);
    return op_require(
        frame, op_cast(frame, OP(frame, lt, unit, spread), model->dtype),
        OP(frame, eq, probabilities, OP(frame, clamp, probabilities, REAL(0), REAL(1))),
        "the probabilities must be from 0 to 1");
}

const struct view *op_normal_of(struct frame *frame, const struct generator *generator,
                                const struct view *means, const struct view *deviations) {
    const struct view *model = means->kind == VIEW_NUMBER ? deviations : means;
    struct layout shape = means->layout;
    if (!frame_require_float(frame, model, "parameters") ||
        !broadcast_shape(frame, &shape, &deviations->layout))
        return &failed_view;
    if (deviations->kind == VIEW_NUMBER && !(deviations->number.real >= 0))
        return frame_reject(frame, "the standard deviation must be 0 or more");
    const struct view *samples =
        OP_AS(frame, model->dtype, add_scaled, means,
              op_normal(frame, generator, computed_dtype(model->dtype), &shape, 0, 1), deviations);
    return deviations->kind == VIEW_NUMBER
               ? samples
               : op_require(frame, samples, OP(frame, ge, deviations, REAL(0)),
                            "the standard deviations must be 0 or more");
}

/* A part of each element's key in templates/sampling.h: a whole number that a float32 holds. */
static const struct view *key_part(struct frame *frame, const struct generator *generator,
                                   const struct view *parameters) {
    frame_require_float(frame, parameters, "parameters");
    return OP(frame, mul, op_uniform(frame, generator, AG_FLOAT32, &parameters->layout, 0, 1),
              REAL(1 << FLT_MANT_DIG));
}

static const struct view *sampled(struct frame *frame, const struct generator *generator,
                                  enum function function, const struct view *parameters) {
    const struct view *high = key_part(frame, generator, parameters),
                      *low = key_part(frame, generator, parameters);
    return op_pointwise_as(frame, wide_dtype(parameters->dtype), function,
                           (const struct view *[]){parameters, high, low});
}

const struct view *op_poisson(struct frame *frame, const struct generator *generator,
                              const struct view *rates) {
    const struct view *samples = sampled(frame, generator, FUNCTION_random_poisson, rates);
    return op_require(frame, op_cast(frame, samples, rates->dtype), OP(frame, ge, rates, REAL(0)),
                      "the rates must be 0 or more");
}

const struct view *op_binomial(struct frame *frame, const struct generator *generator,
                               const struct view *counts, const struct view *probabilities) {
    struct layout shape = counts->layout;
    broadcast_shape(frame, &shape, &probabilities->layout);
    return OP_AS(frame, counts->dtype, random_binomial, counts, probabilities,
                 key_part(frame, generator, op_expand(frame, counts, &shape)));
}

/* Samples stay above 0, so that their logarithms are finite. */
static const struct view *smallest_normal(struct frame *frame, ag_dtype dtype) {
    return frame_alias(frame, REAL(dtypes[dtype].smallest_normal));
}

const struct view *op_gamma(struct frame *frame, const struct generator *generator,
                            const struct view *shapes) {
    return OP_AS(frame, shapes->dtype, maximum,
                 sampled(frame, generator, FUNCTION_random_gamma, shapes),
                 smallest_normal(frame, shapes->dtype));
}

/* The gamma samples are normalized in logarithms, since with small concentrations they would all
 * underflow. */
const struct view *op_dirichlet(struct frame *frame, const struct generator *generator,
                                const struct view *concentrations) {
    ag_dtype dtype = concentrations->dtype;
    if (is_narrow_float(dtype))
        return frame_reject(frame, "the concentrations must be float32 or float64");
    const struct view *raised =
        sampled(frame, generator, FUNCTION_random_gamma, OP(frame, add, concentrations, REAL(1)));
    const struct view *lowering =
        OP(frame, div, log_uniform(frame, generator, concentrations), concentrations);
    const struct view *shares =
        op_softmax(frame, OP(frame, add, OP(frame, log, raised), lowering), -1, false);
    return OP(frame, clamp, shares, smallest_normal(frame, dtype),
              REAL(1 - (dtype == AG_FLOAT64 ? DBL_EPSILON : FLT_EPSILON) / 2));
}

static const struct view *with_replacement(struct frame *frame, const struct generator *generator,
                                           const struct view *weights, int64_t count) {
    struct layout shape = weights->layout;
    shape.sizes[shape.rank - 1] = count;
    /* Totals are rounded in different orders, which must not give a weight of 0 a share. */
    const struct view *totals = OP(frame, slope_gradient, op_scan(frame, FUNCTION_add, weights, -1),
                                   OP(frame, sign, weights));
    totals = op_scan(frame, FUNCTION_maximum, totals, -1);
    totals = OP(frame, div, totals, op_unsqueeze(frame, op_select(frame, totals, -1, -1), -1));
    const struct view *chosen = op_search_sorted(
        frame, totals, open_uniform(frame, generator, weights->dtype, &shape), false);
    return OP(frame, minimum, chosen, INTEGER(weights->layout.sizes[shape.rank - 1] - 1));
}

const struct view *op_multinomial(struct frame *frame, const struct generator *generator,
                                  const struct view *weights, int64_t count, bool replaces) {
    int rank = weights->layout.rank;
    if (!frame_require_float(frame, weights, "weights") || rank < 1 || rank > 2 || count < 1 ||
        weights->layout.sizes[rank - 1] < (replaces ? 1 : count))
        return frame_reject(frame, "%" PRId64 " samples cannot be drawn from weights of shape %s",
                            count, shape_text(&weights->layout).text);
    dimension_set row = 1u << (rank - 1);
    const struct view *largest =
        op_reduce_wide(frame, REDUCE_MAXIMUM,
                       OP(frame, where, OP(frame, lt, weights, REAL(0)), REAL(NAN), weights), row);
    weights = op_require(
        frame, OP(frame, div, weights, largest),
        OP(frame, hardtanh_slope, OP(frame, fmax, largest, REAL(0)), REAL(0), REAL(INFINITY)),
        "a row of weights holds inf, nan or a negative number, or only zeros");
    if (replaces && count > 1)
        return with_replacement(frame, generator, weights, count);
    /* An exponential race: each position gets an arrival time at the rate of its weight, and the
     * earliest positions are drawn. */
    const struct view *speeds =
        OP(frame, div, weights, op_exponential(frame, generator, weights, 1));
    return count == 1
               ? op_reduce(frame, REDUCE_ARGMAX, speeds, row)
               : op_clone(frame, op_first_in_order(frame, speeds, -1, true, count), AG_INT64);
}

const struct view *op_randperm(struct frame *frame, const struct generator *generator,
                               int64_t count) {
    if (count < 0)
        return frame_reject(frame, "the count must not be negative");
    return op_argsort(frame, op_random_integers(frame, generator, SIZES(count), 0, INT64_MAX), 0,
                      false);
}

const struct view *op_rrelu_slopes(struct frame *frame, const struct generator *generator,
                                   const struct view *input, double low, double high) {
    frame_require_float(frame, input, "input");
    return OP(frame, where, OP(frame, le, input, REAL(0)),
              op_uniform(frame, generator, input->dtype, &input->layout, low, high), REAL(1));
}
