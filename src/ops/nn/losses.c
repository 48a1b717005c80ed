#include "ops/nn/losses.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "stream/primitives.h"

#include <float.h>

const struct view *op_reduce_losses(struct frame *frame, const struct view *losses,
                                    ag_reduction reduction) {
    if (reduction == AG_NO_REDUCTION)
        return losses;
    if (reduction != AG_MEAN && reduction != AG_SUM)
        return frame_reject(frame, "%d is not a reduction", (int)reduction);
    enum reducer reducer = reduction == AG_MEAN ? REDUCE_MEAN : REDUCE_SUM;
    return op_reduce_away(frame, reducer, losses, EVERY_DIMENSION);
}

bool check_class_target(struct frame *frame, const struct view *input, const struct view *target) {
    frame_common_stream(frame, (const struct view *[]){input, target}, 2);
    frame_require_float(frame, input, "input");
    if (dtypes[target->dtype].category != CATEGORY_INTEGER)
        frame_reject(frame, "the target must hold class numbers, not %s",
                     dtypes[target->dtype].name);
    const struct view *samples =
        op_drop_dimensions(frame, input, 1u << class_dimension(&input->layout));
    if (input->layout.rank == 0 || !layout_same_shape(&samples->layout, &target->layout))
        frame_reject(frame, "an input of shape %s does not fit a target of shape %s",
                     shape_text(&input->layout).text, shape_text(&target->layout).text);
    return !frame_failed(frame);
}

const struct view *op_nll_loss(struct frame *frame, const struct view *input,
                               const struct view *target, ag_reduction reduction) {
    if (!check_class_target(frame, input, target))
        return &failed_view;
    int classes = class_dimension(&input->layout);
    const struct view *picked =
        op_gather(frame, input, classes, op_unsqueeze(frame, target, classes));
    return op_reduce_losses(frame, OP(frame, neg, op_squeeze(frame, picked, classes)), reduction);
}

const struct view *op_nll_loss_gradient(struct frame *frame, const struct view *gradient,
                                        const struct layout *input, const struct view *target,
                                        ag_reduction reduction) {
    int classes = class_dimension(input);
    const struct view *chosen =
        OP(frame, eq, op_ramp(frame, input, 1u << classes), op_unsqueeze(frame, target, classes));
    if (reduction == AG_NO_REDUCTION)
        return OP(frame, where, chosen, op_unsqueeze(frame, OP(frame, neg, gradient), classes),
                  REAL(0));
    /* Scaling the one gradient first would take a kernel of its own. */
    return OP(frame, mul, OP(frame, where, chosen, gradient, REAL(0)),
              REAL(-share_of(reduction, view_count(target))));
}

/* The class of each sample, with 0 for those that are ignored, and the weight of that class. */
struct weighted_target {
    const struct view *counted, *classes, *weights;
};

static struct weighted_target weigh(struct frame *frame, const struct class_weighting *weighting,
                                    const struct view *target) {
    struct weighted_target weighted = {.counted =
                                           OP(frame, ne, target, INTEGER(weighting->ignored))};
    weighted.classes = OP(frame, where, weighted.counted, target, INTEGER(0));
    if (weighting->weights) {
        const struct view *flat =
            op_reshape(frame, weighted.classes, &(struct layout){1, 0, {view_count(target)}, {1}});
        weighted.weights =
            op_reshape(frame, op_gather(frame, weighting->weights, 0, flat), &target->layout);
    }
    return weighted;
}

static const struct view *weighed(struct frame *frame, const struct weighted_target *target,
                                  const struct view *values) {
    return OP(frame, where, target->counted,
              target->weights ? OP(frame, mul, values, target->weights) : values, REAL(0));
}

static const struct view *total_weight_of(struct frame *frame, const struct weighted_target *target,
                                          ag_dtype dtype) {
    return op_reduce_losses(frame, weighed(frame, target, op_cast(frame, target->counted, dtype)),
                            AG_SUM);
}

static const struct view *reduce_weighted(struct frame *frame, const struct weighted_target *target,
                                          const struct view *losses, ag_reduction reduction,
                                          const struct view **total_weight) {
    losses = weighed(frame, target, losses);
    *total_weight = total_weight_of(frame, target, losses->dtype);
    if (reduction != AG_NO_REDUCTION)
        losses = op_reduce_losses(frame, losses, AG_SUM);
    return reduction == AG_MEAN ? OP(frame, div, losses, *total_weight) : losses;
}

const struct view *op_weighted_nll_loss(struct frame *frame, const struct view *input,
                                        const struct view *target,
                                        const struct class_weighting *weighting,
                                        ag_reduction reduction, const struct view **total_weight) {
    struct weighted_target weighted = weigh(frame, weighting, target);
    const struct view *losses =
        op_widen(frame, op_nll_loss(frame, input, weighted.classes, AG_NO_REDUCTION));
    losses = reduce_weighted(frame, &weighted, losses, reduction, total_weight);
    *total_weight = op_cast(frame, *total_weight, input->dtype);
    return op_cast(frame, losses, input->dtype);
}

const struct view *op_weighted_nll_loss_gradient(struct frame *frame, const struct view *gradient,
                                                 const struct layout *input,
                                                 const struct view *target,
                                                 const struct class_weighting *weighting,
                                                 ag_reduction reduction,
                                                 const struct view *total_weight) {
    struct weighted_target weighted = weigh(frame, weighting, target);
    gradient = op_expand(frame, gradient, &target->layout);
    ag_dtype dtype = gradient->dtype;
    if (reduction == AG_MEAN && dtype == AG_FLOAT16) /* the saved total may have overflowed */
        total_weight = total_weight_of(frame, &weighted, AG_FLOAT32);
    if (reduction == AG_MEAN)
        gradient = op_cast(frame, OP(frame, div, gradient, total_weight), dtype);
    return op_nll_loss_gradient(frame, weighed(frame, &weighted, gradient), input, target,
                                AG_NO_REDUCTION);
}

/* The sum of exponentials takes a second pass over a row, after its largest score. A row too long
 * for the cache is cut into equal pieces, if it can be, so that memory is still read only once. */
static int64_t piece_of_row(const struct view *scores) {
    const struct profile *profile = view_profile(scores);
    int64_t classes = scores->layout.sizes[1];
    for (int64_t pieces = divide_up(classes, profile->cross_entropy_longest_piece);
         pieces * profile->cross_entropy_shortest_piece <= classes; pieces++)
        if (classes % pieces == 0)
            return classes / pieces;
    return classes;
}

static void measure_rows(struct frame *frame, const struct view *scores,
                         struct cross_entropy_state *state) {
    const dimension_set across = 1u << 1, within = 1u << 2;
    scores = op_split_dimension(frame, scores, 1, piece_of_row(scores));
    /* A piece may be masked out whole, with -infinity. */
    const struct view *peaks =
        OP(frame, maximum, op_reduce_wide(frame, REDUCE_MAXIMUM, scores, within), REAL(-FLT_MAX));
    const struct view *totals =
        op_reduce(frame, REDUCE_SUM, OP(frame, exp, OP(frame, sub, scores, peaks)), within);
    const struct view *largest = op_reduce(frame, REDUCE_MAXIMUM, peaks, across);
    totals = OP(frame, mul, totals, OP(frame, exp, OP(frame, sub, peaks, largest)));
    state->largest = op_drop_dimensions(frame, largest, across | within);
    state->log_total = op_drop_dimensions(
        frame, OP(frame, log, op_reduce(frame, REDUCE_SUM, totals, across)), across | within);
}

const struct view *op_cross_entropy(struct frame *frame, const struct cross_entropy *entropy,
                                    struct cross_entropy_state *state) {
    measure_rows(frame, entropy->scores, state);
    struct weighted_target weighted = weigh(frame, &entropy->weighting, entropy->target);
    const struct view *losses =
        op_nll_loss(frame, entropy->scores, weighted.classes, AG_NO_REDUCTION);
    losses = OP(frame, add, OP(frame, add, losses, state->largest), state->log_total);
    return reduce_weighted(frame, &weighted, losses, entropy->reduction, &state->total_weight);
}

const struct view *op_cross_entropy_gradient(struct frame *frame, const struct view *gradient,
                                             const struct cross_entropy *entropy,
                                             const struct cross_entropy_state *state) {
    const struct view *scores = entropy->scores, *target = entropy->target;
    struct weighted_target weighted = weigh(frame, &entropy->weighting, target);
    const struct view *divisor = entropy->reduction == AG_MEAN ? state->total_weight : REAL(1);
    gradient = OP_AS(frame, state->largest->dtype, div, op_expand(frame, gradient, &target->layout),
                     divisor);
    const struct view *scale = op_unsqueeze(frame, weighed(frame, &weighted, gradient), 1);

    const struct view *shifted = OP(frame, sub, scores, op_unsqueeze(frame, state->largest, 1));
    const struct view *probability =
        OP(frame, exp, OP(frame, sub, shifted, op_unsqueeze(frame, state->log_total, 1)));
    const struct view *chosen =
        OP(frame, eq, op_ramp(frame, &scores->layout, 1u << 1), op_unsqueeze(frame, target, 1));
    return OP_AS(frame, scores->dtype, mul, OP(frame, add_scaled, probability, chosen, REAL(-1)),
                 scale);
}
