/* Each kernel reads the narrow input for itself, since a temporary that two kernels shared would be
 * stored. The map over the whole input comes last, so that the next operator can join it. */
#include "ops/nn/norms.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/math/moments.h"
#include "stream/guards.h"

enum { OF_INPUT, OF_WEIGHT, OF_BIAS };

static const struct view *inverse_deviation(struct frame *frame, const struct view *squares,
                                            int64_t count, double epsilon) {
    return OP(frame, rsqrt, OP(frame, add_scaled, REAL(epsilon), squares, REAL(1 / (double)count)));
}

static struct moments moments_over(struct frame *frame, const struct view *input,
                                   dimension_set dimensions, double epsilon) {
    struct comoments own = op_comoments(frame, input, input, dimensions);
    return (struct moments){
        own.means[0],
        inverse_deviation(frame, own.products, term_count(&input->layout, dimensions), epsilon)};
}

static const struct view *centered(struct frame *frame, const struct view *input,
                                   const struct moments *moments) {
    return moments->mean ? OP_AS(frame, wide_dtype(input->dtype), sub, input, moments->mean)
                         : input;
}

static const struct view *normalized(struct frame *frame, const struct view *input,
                                     const struct moments *moments) {
    return OP(frame, mul, centered(frame, input, moments), moments->inverse_deviation);
}

/* The weight, the bias and the moments broadcast to the input. */
static const struct view *apply_norm(struct frame *frame, const struct norm_operands *operands,
                                     const struct moments *moments) {
    const struct view *unit = normalized(frame, operands->input, moments);
    const struct view *weight = operands->weight ? operands->weight : REAL(1);
    ag_dtype dtype = operands->input->dtype;
    return operands->bias ? OP_AS(frame, dtype, add_scaled, operands->bias, unit, weight)
                          : OP_AS(frame, dtype, mul, unit, weight);
}

static const struct view *sum_away(struct frame *frame, const struct view *terms,
                                   dimension_set dimensions) {
    return op_drop_dimensions(frame, op_reduce_wide(frame, REDUCE_SUM, terms, dimensions),
                              dimensions);
}

/* ---- Layer norm */

static dimension_set last_dimensions(const struct view *input, int count) {
    return EVERY_DIMENSION << (input->layout.rank > count ? input->layout.rank - count : 0);
}

const struct view *op_layer_norm(struct frame *frame, const struct norm_operands *operands,
                                 int dimensions, double epsilon, struct moments *moments) {
    *moments =
        moments_over(frame, operands->input, last_dimensions(operands->input, dimensions), epsilon);
    return op_contiguous(frame, apply_norm(frame, operands, moments));
}

const struct view *op_rms_norm(struct frame *frame, const struct norm_operands *operands,
                               int dimensions, double epsilon, struct moments *moments) {
    const struct view *input = operands->input;
    dimension_set row = last_dimensions(input, dimensions);
    frame_require_float(frame, input, "input");
    const struct view *squares =
        op_reduce(frame, REDUCE_SUM, OP_AS(frame, wide_dtype(input->dtype), square, input), row);
    *moments = (struct moments){
        NULL, inverse_deviation(frame, squares, term_count(&input->layout, row), epsilon)};
    return op_contiguous(frame, apply_norm(frame, operands, moments));
}

/* As comoments, the two sums down the columns share one reading of the gradient. */
static void weight_and_bias_gradients(struct frame *frame, const struct view *gradient,
                                      const struct view *input, dimension_set across,
                                      const struct moments *moments,
                                      struct norm_gradients *gradients) {
    if (view_count(input) == 0) {
        gradients->results[OF_WEIGHT] = sum_away(frame, gradient, across);
        gradients->results[OF_BIAS] = sum_away(frame, gradient, across);
        return;
    }
    struct comoments joint =
        op_comoments(frame, gradient, normalized(frame, input, moments), across);
    const struct view *plain =
        OP(frame, mul, joint.means[0], INTEGER(term_count(&input->layout, across)));
    gradients->results[OF_WEIGHT] = op_drop_dimensions(
        frame, OP(frame, add_scaled, joint.products, plain, joint.means[1]), across);
    gradients->results[OF_BIAS] = op_drop_dimensions(frame, plain, across);
}

/* The gradient of the normalized input, less its mean. */
static const struct view *centered_gradient(struct frame *frame, const struct view *gradient,
                                            const struct norm_operands *operands, dimension_set row,
                                            const struct moments *moments) {
    const struct view *weighted =
        operands->weight
            ? OP_AS(frame, wide_dtype(operands->input->dtype), mul, gradient, operands->weight)
            : gradient;
    return moments->mean
               ? OP(frame, sub, weighted, op_reduce_wide(frame, REDUCE_MEAN, weighted, row))
               : weighted;
}

void op_layer_norm_gradients(struct frame *frame, const struct view *gradient,
                             const struct norm_operands *operands, int dimensions,
                             const struct moments *moments, struct norm_gradients *gradients) {
    const struct view *input = operands->input;
    dimension_set row = last_dimensions(input, dimensions);
    /* The kernel along the rows begins first, so that it takes in whatever makes the gradient. */
    const struct view *centered = gradients->wanted[OF_INPUT]
                                      ? centered_gradient(frame, gradient, operands, row, moments)
                                      : NULL;
    if (gradients->wanted[OF_WEIGHT] || gradients->wanted[OF_BIAS])
        weight_and_bias_gradients(frame, gradient, input, ~row, moments, gradients);
    if (!centered)
        return;
    const struct view *unit = normalized(frame, input, moments);
    const struct view *along = op_reduce(frame, REDUCE_MEAN, OP(frame, mul, unit, centered), row);
    const struct view *of_input = OP(frame, sub, centered, OP(frame, mul, unit, along));
    gradients->results[OF_INPUT] =
        op_contiguous(frame, OP_AS(frame, input->dtype, mul, of_input, moments->inverse_deviation));
}

/* ---- Norms with a weight for each channel */

/* Adds dimensions of size 1 at the end. NULL stays NULL. */
static const struct view *padded(struct frame *frame, const struct view *view, int count) {
    if (!view)
        return NULL;
    struct view *result = frame_alias(frame, view);
    for (int added = 0; added < count && result->layout.rank < MAX_RANK; added++)
        layout_insert_dimension(&result->layout, result->layout.rank, 1, 1);
    return result;
}

static struct moments padded_moments(struct frame *frame, const struct moments *moments,
                                     int count) {
    return (struct moments){padded(frame, moments->mean, count),
                            padded(frame, moments->inverse_deviation, count)};
}

static struct moments dropped_moments(struct frame *frame, const struct moments *moments,
                                      dimension_set dimensions) {
    return (struct moments){op_drop_dimensions(frame, moments->mean, dimensions),
                            op_drop_dimensions(frame, moments->inverse_deviation, dimensions)};
}

/* Sums of a gradient, and of its product with the normalized input. */
struct gradient_sums {
    const struct view *plain, *along;
};

static struct batch_sums centered_sums(struct frame *frame, const struct view *gradient,
                                       const struct view *input, const struct moments *moments,
                                       dimension_set dimensions) {
    struct comoments joint = op_comoments(frame, gradient, input, dimensions);
    const struct view *plain =
        OP(frame, mul, joint.means[0], INTEGER(term_count(&input->layout, dimensions)));
    return (struct batch_sums){plain, OP(frame, add_scaled, joint.products, plain,
                                         centered(frame, joint.means[1], moments))};
}

static struct gradient_sums sum_gradient(struct frame *frame, const struct view *gradient,
                                         const struct view *input, const struct moments *moments,
                                         dimension_set dimensions) {
    struct batch_sums sums = centered_sums(frame, gradient, input, moments, dimensions);
    return (struct gradient_sums){sums.plain,
                                  OP(frame, mul, sums.centered, moments->inverse_deviation)};
}

/* The input's gradient. `sums` are sums of the gradient times the weight, and `share` is -1 over
 * the count of their terms. */
static const struct view *input_gradient(struct frame *frame, const struct view *gradient,
                                         const struct norm_operands *operands,
                                         const struct moments *moments, struct gradient_sums sums,
                                         const struct view *share) {
    const struct view *mean = OP(frame, mul, sums.plain, share),
                      *along = OP(frame, mul, sums.along, share);
    const struct view *of_input =
        OP(frame, add_scaled, mean, gradient, operands->weight ? operands->weight : REAL(1));
    of_input = OP(frame, add_scaled, of_input, normalized(frame, operands->input, moments), along);
    return OP_AS(frame, operands->input->dtype, mul, of_input, moments->inverse_deviation);
}

static const struct view *weighted(struct frame *frame, const struct view *values,
                                   const struct view *weight) {
    return weight ? OP(frame, mul, values, weight) : values;
}

/* ---- Group norm, of [batch, groups, channels of a group, ...] */

static const dimension_set within_group = EVERY_DIMENSION << 2,
                           within_channel = EVERY_DIMENSION << 3;

static struct norm_operands in_groups(struct frame *frame, const struct norm_operands *operands,
                                      int64_t groups) {
    const struct layout *layout = &operands->input->layout;
    if (layout->rank < 2 || groups < 1 || layout->sizes[1] < groups || layout->sizes[1] % groups)
        return (struct norm_operands){
            .input = frame_reject(frame, "the channels of %s do not make equal groups",
                                  shape_text(layout).text)};
    int64_t members = layout->sizes[1] / groups;
    struct norm_operands grouped = {.input =
                                        op_split_dimension(frame, operands->input, 1, members)};
    if (operands->weight)
        grouped.weight = padded(frame, op_split_dimension(frame, operands->weight, 0, members),
                                layout->rank - 2);
    if (operands->bias)
        grouped.bias =
            padded(frame, op_split_dimension(frame, operands->bias, 0, members), layout->rank - 2);
    return grouped;
}

const struct view *op_group_norm(struct frame *frame, const struct norm_operands *operands,
                                 int64_t groups, double epsilon, struct moments *moments) {
    struct norm_operands grouped = in_groups(frame, operands, groups);
    struct moments own = moments_over(frame, grouped.input, within_group, epsilon);
    *moments = dropped_moments(frame, &own, within_group);
    return op_reshape(frame, apply_norm(frame, &grouped, &own), &operands->input->layout);
}

void op_group_norm_gradients(struct frame *frame, const struct view *gradient,
                             const struct norm_operands *operands, int64_t groups,
                             const struct moments *moments, struct norm_gradients *gradients) {
    const struct layout *shape = &operands->input->layout;
    struct norm_operands grouped = in_groups(frame, operands, groups);
    struct moments own = padded_moments(frame, moments, shape->rank - 1);
    gradient = op_reshape(frame, gradient, &grouped.input->layout);
    struct gradient_sums sums = sum_gradient(frame, gradient, grouped.input, &own, within_channel);

    const struct layout channels = {1, 0, {-1}, {0}};
    if (gradients->wanted[OF_WEIGHT])
        gradients->results[OF_WEIGHT] =
            op_reshape(frame, sum_away(frame, sums.along, 1), &channels);
    if (gradients->wanted[OF_BIAS])
        gradients->results[OF_BIAS] = op_reshape(frame, sum_away(frame, sums.plain, 1), &channels);
    if (!gradients->wanted[OF_INPUT])
        return;
    sums.plain =
        op_reduce(frame, REDUCE_SUM, weighted(frame, sums.plain, grouped.weight), within_group);
    sums.along =
        op_reduce(frame, REDUCE_SUM, weighted(frame, sums.along, grouped.weight), within_group);
    double count = (double)term_count(&grouped.input->layout, within_group);
    gradients->results[OF_INPUT] = op_reshape(
        frame, input_gradient(frame, gradient, &grouped, &own, sums, REAL(-1 / count)), shape);
}

/* ---- Batch norm */

static const dimension_set across_batch = ~(1u << IMAGE_CHANNEL);

static struct norm_operands by_channel(struct frame *frame, const struct norm_operands *operands) {
    int trailing = operands->input->layout.rank - 2;
    return (struct norm_operands){operands->input, padded(frame, operands->weight, trailing),
                                  padded(frame, operands->bias, trailing)};
}

static void blend_into(struct frame *frame, const struct view *running, const struct view *latest,
                       double momentum) {
    storage_guard(running->storage);
    OP_INTO(frame, running, lerp, running, latest, REAL(momentum));
}

/* Moves the running moments towards the batch's, whose variance is `squares` divided by `freedom`.
 */
static void update_running(struct frame *frame, const struct batch_statistics *statistics,
                           const struct view *mean, const struct view *squares,
                           const struct view *freedom) {
    if (statistics->running_mean)
        blend_into(frame, statistics->running_mean, mean, statistics->momentum);
    if (statistics->running_variance)
        blend_into(frame, statistics->running_variance, OP(frame, div, squares, freedom),
                   statistics->momentum);
}

struct moments op_batch_moments(struct frame *frame, const struct view *input,
                                const struct batch_statistics *statistics) {
    int64_t count = term_count(&input->layout, across_batch);
    struct comoments own = op_comoments(frame, input, input, across_batch);
    const struct view *mean = op_drop_dimensions(frame, own.means[0], across_batch);
    const struct view *squares = op_drop_dimensions(frame, own.products, across_batch);
    update_running(frame, statistics, mean, squares, INTEGER(count - 1));
    return (struct moments){mean, inverse_deviation(frame, squares, count, statistics->epsilon)};
}

struct moments op_running_moments(struct frame *frame, const struct batch_statistics *statistics) {
    const struct view *variance = statistics->running_variance;
    variance = OP_AS(frame, wide_dtype(variance->dtype), add, variance, REAL(statistics->epsilon));
    return (struct moments){statistics->running_mean, OP(frame, rsqrt, variance)};
}

const struct view *op_batch_norm_by(struct frame *frame, const struct norm_operands *operands,
                                    const struct moments *moments) {
    struct norm_operands spread = by_channel(frame, operands);
    struct moments own = padded_moments(frame, moments, operands->input->layout.rank - 2);
    return apply_norm(frame, &spread, &own);
}

const struct view *op_batch_norm(struct frame *frame, const struct norm_operands *operands,
                                 const struct batch_statistics *statistics,
                                 struct moments *moments) {
    *moments = statistics->training ? op_batch_moments(frame, operands->input, statistics)
                                    : op_running_moments(frame, statistics);
    return op_batch_norm_by(frame, operands, moments);
}

void op_batch_norm_gradients(struct frame *frame, const struct view *gradient,
                             const struct norm_operands *operands, bool training,
                             const struct moments *moments, struct norm_gradients *gradients) {
    const struct view *input = operands->input;
    struct norm_operands spread = by_channel(frame, operands);
    struct moments own = padded_moments(frame, moments, input->layout.rank - 2);
    struct gradient_sums sums = {&failed_view, &failed_view};
    if (training || gradients->wanted[OF_WEIGHT] || gradients->wanted[OF_BIAS])
        sums = sum_gradient(frame, gradient, input, &own, across_batch);
    gradients->results[OF_WEIGHT] = op_drop_dimensions(frame, sums.along, across_batch);
    gradients->results[OF_BIAS] = op_drop_dimensions(frame, sums.plain, across_batch);
    if (!gradients->wanted[OF_INPUT])
        return;
    if (!training) {
        gradients->results[OF_INPUT] = OP_AS(frame, input->dtype, mul, gradient,
                                             weighted(frame, own.inverse_deviation, spread.weight));
        return;
    }
    sums.plain = weighted(frame, sums.plain, spread.weight);
    sums.along = weighted(frame, sums.along, spread.weight);
    double count = (double)term_count(&input->layout, across_batch);
    gradients->results[OF_INPUT] =
        input_gradient(frame, gradient, &spread, &own, sums, REAL(-1 / count));
}

/* ---- Batch norm across processes */

struct moments op_join_moments(struct frame *frame, const struct moments *parts,
                               const struct view *counts,
                               const struct batch_statistics *statistics) {
    const struct view *means = op_widen(frame, parts->mean), *epsilon = REAL(statistics->epsilon);
    counts = op_unsqueeze(frame, op_cast(frame, counts, means->dtype), 1);
    const struct view *total = op_reduce_away(frame, REDUCE_SUM, counts, 1);
    /* The moments of an empty part may be anything. */
    const struct view *exists = OP(frame, gt, counts, REAL(0));
    const struct view *sums = OP(frame, where, exists, OP(frame, mul, means, counts), REAL(0));
    const struct view *mean = OP(frame, div, op_reduce_away(frame, REDUCE_SUM, sums, 1), total);
    const struct view *deviations =
        OP_AS(frame, means->dtype, reciprocal, parts->inverse_deviation);
    const struct view *spreads =
        OP(frame, add, OP(frame, sub, OP(frame, square, deviations), epsilon),
           OP(frame, square, OP(frame, sub, means, mean)));
    const struct view *squares = op_reduce_away(
        frame, REDUCE_SUM, OP(frame, where, exists, OP(frame, mul, spreads, counts), REAL(0)), 1);
    update_running(frame, statistics, mean, squares, OP(frame, sub, total, REAL(1)));
    return (struct moments){
        mean, OP(frame, rsqrt, OP(frame, add, OP(frame, div, squares, total), epsilon))};
}

struct batch_sums op_batch_sums(struct frame *frame, const struct view *gradient,
                                const struct view *input, const struct moments *moments) {
    struct moments own = padded_moments(frame, moments, input->layout.rank - 2);
    struct batch_sums sums = centered_sums(frame, gradient, input, &own, across_batch);
    return (struct batch_sums){op_drop_dimensions(frame, sums.plain, across_batch),
                               op_drop_dimensions(frame, sums.centered, across_batch)};
}

const struct view *op_batch_norm_input_gradient(struct frame *frame, const struct view *gradient,
                                                const struct norm_operands *operands,
                                                const struct moments *moments,
                                                struct batch_sums sums, const struct view *counts) {
    int trailing = operands->input->layout.rank - 2;
    struct norm_operands spread = by_channel(frame, operands);
    struct moments own = padded_moments(frame, moments, trailing);
    const struct view *along = OP(frame, mul, sums.centered, moments->inverse_deviation);
    struct gradient_sums whole = {
        padded(frame, weighted(frame, sums.plain, operands->weight), trailing),
        padded(frame, weighted(frame, along, operands->weight), trailing)};
    const struct view *total = op_reduce_away(frame, REDUCE_SUM, counts, EVERY_DIMENSION);
    return input_gradient(frame, gradient, &spread, &own, whole,
                          OP(frame, div, REAL(-1), op_cast(frame, total, along->dtype)));
}
