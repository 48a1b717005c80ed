#include "ops/losses.h"

#include "ops/creation.h"
#include "ops/pointwise.h"
#include "ops/reductions.h"
#include "ops/views.h"

static const struct view *reduce_losses(struct frame *frame, const struct view *losses,
                                        ag_reduction reduction) {
    if (reduction == AG_NO_REDUCTION)
        return losses;
    if (reduction != AG_MEAN && reduction != AG_SUM)
        return frame_reject(frame, "%d is not a reduction", (int)reduction);
    enum reducer reducer = reduction == AG_MEAN ? REDUCE_MEAN : REDUCE_SUM;
    return op_drop_dimensions(frame, op_reduce(frame, reducer, losses, EVERY_DIMENSION),
                              EVERY_DIMENSION);
}

/* What the reduction multiplies each of `count` losses by. */
static double share_of(ag_reduction reduction, int64_t count) {
    return reduction == AG_MEAN && count > 0 ? 1.0 / (double)count : 1.0;
}

const struct view *op_nll_loss(struct frame *frame, const struct view *input,
                               const struct view *target, ag_reduction reduction) {
    struct stream *stream = frame_common_stream(frame, (const struct view *[]){input, target}, 2);
    if (!frame_require_float(frame, input, "input"))
        return &failed_view;
    if (dtypes[target->dtype].category != CATEGORY_INTEGER)
        return frame_reject(frame, "the target must hold class numbers, not %s",
                            dtypes[target->dtype].name);
    int classes = class_dimension(&input->layout);
    const struct view *samples = op_drop_dimensions(frame, input, 1u << classes);
    if (input->layout.rank == 0 || !layout_same_shape(&samples->layout, &target->layout))
        return frame_reject(frame, "an input of shape %s does not fit a target of shape %s",
                            shape_text(&input->layout).text, shape_text(&target->layout).text);

    const struct view *index = op_unsqueeze(frame, target, classes);
    const struct view *picked = op_empty(frame, stream, input->dtype, &index->layout);
    if (frame_failed(frame))
        return &failed_view;
    picked =
        frame_check(frame, primitive_gather(frame->name, picked, input, classes, index), picked);
    return reduce_losses(frame, OP(frame, neg, op_squeeze(frame, picked, classes)), reduction);
}

const struct view *op_nll_loss_gradient(struct frame *frame, const struct view *gradient,
                                        const struct layout *input, const struct view *target,
                                        ag_reduction reduction) {
    int classes = class_dimension(input);
    const struct view *chosen =
        OP(frame, eq, op_ramp(frame, input, 1u << classes), op_unsqueeze(frame, target, classes));
    if (reduction == AG_NO_REDUCTION)
        gradient = op_unsqueeze(frame, gradient, classes);
    return OP(frame, mul, OP(frame, where, chosen, gradient, REAL(0)),
              REAL(-share_of(reduction, view_count(target))));
}

/* max(x, 0) - x y + ln(1 + e^-|x|), which cannot overflow */
static const struct view *logistic_losses(struct frame *frame, const struct view *input,
                                          const struct view *target) {
    const struct view *tail =
        OP(frame, log1p, OP(frame, exp, OP(frame, neg, OP(frame, abs, input))));
    return OP(frame, add, OP(frame, sub, OP(frame, relu, input), OP(frame, mul, input, target)),
              tail);
}

const struct view *op_distance_loss(struct frame *frame, enum distance distance,
                                    const struct view *input, const struct view *target,
                                    ag_reduction reduction) {
    if (!frame_require_float(frame, input, "input"))
        return &failed_view;
    if (!layout_same_shape(&input->layout, &target->layout))
        return frame_reject(frame, "an input of shape %s does not fit a target of shape %s",
                            shape_text(&input->layout).text, shape_text(&target->layout).text);
    if (distance == DISTANCE_LOGISTIC)
        return reduce_losses(frame, logistic_losses(frame, input, target), reduction);
    const struct view *error = OP(frame, sub, input, target);
    return reduce_losses(
        frame, distance == DISTANCE_SQUARED ? OP(frame, mul, error, error) : OP(frame, abs, error),
        reduction);
}

const struct view *op_distance_loss_gradient(struct frame *frame, enum distance distance,
                                             bool of_target, const struct view *gradient,
                                             const struct view *input, const struct view *target,
                                             ag_reduction reduction) {
    const struct view *slope;
    if (distance == DISTANCE_LOGISTIC)
        slope = of_target ? input : OP(frame, sub, OP(frame, sigmoid, input), target);
    else if (distance == DISTANCE_ABSOLUTE)
        slope = OP(frame, sign, OP(frame, sub, input, target));
    else
        slope = OP(frame, sub, input, target);
    double scale = share_of(reduction, view_count(input)) * (distance == DISTANCE_SQUARED ? 2 : 1);
    return OP(frame, mul, OP(frame, mul, slope, REAL(of_target ? -scale : scale)), gradient);
}
