#include "ops/nn/pointwise_losses.h"

#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"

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
        return op_reduce_losses(frame, logistic_losses(frame, input, target), reduction);
    const struct view *error = OP(frame, sub, input, target);
    return op_reduce_losses(
        frame, distance == DISTANCE_SQUARED ? OP(frame, mul, error, error) : OP(frame, abs, error),
        reduction);
}

const struct view *op_distance_loss_gradient(struct frame *frame, enum distance distance,
                                             bool of_target, const struct view *gradient,
                                             const struct view *input, const struct view *target,
                                             ag_reduction reduction) {
    const struct view *derivative;
    if (distance == DISTANCE_LOGISTIC)
        derivative = of_target ? input : OP(frame, sub, OP(frame, sigmoid, input), target);
    else if (distance == DISTANCE_ABSOLUTE)
        derivative = OP(frame, sign, OP(frame, sub, input, target));
    else
        derivative = OP(frame, sub, input, target);
    double scale = share_of(reduction, view_count(input)) * (distance == DISTANCE_SQUARED ? 2 : 1);
    return OP(frame, mul, OP(frame, mul, derivative, REAL(of_target ? -scale : scale)), gradient);
}

static const struct view *errors_of(struct frame *frame, const struct huber *huber) {
    if (!frame_require_float(frame, huber->input, "input") ||
        !(huber->width > 0 || (huber->smooth && huber->width == 0)))
        return frame_reject(frame, "the width must be positive");
    return OP_AS(frame, wide_dtype(huber->input->dtype), sub, huber->input, huber->target);
}

const struct view *op_huber_loss(struct frame *frame, const struct huber *huber) {
    const struct view *operands[] = {errors_of(frame, huber), REAL(huber->width)};
    const struct view *losses =
        op_pointwise(frame, huber->smooth ? FUNCTION_smooth_l1 : FUNCTION_huber, operands);
    return op_cast(frame, op_reduce_losses(frame, losses, huber->reduction), huber->input->dtype);
}

static const struct view *gradient_by(struct frame *frame, const struct view *gradient,
                                      const struct view *derivatives, ag_reduction reduction) {
    return OP_AS(frame, gradient->dtype, mul,
                 OP(frame, mul, derivatives, REAL(share_of(reduction, view_count(derivatives)))),
                 gradient);
}

const struct view *op_huber_loss_gradient(struct frame *frame, const struct view *gradient,
                                          const struct huber *huber) {
    const struct view *operands[] = {errors_of(frame, huber), REAL(huber->width)};
    return gradient_by(frame, gradient,
                       op_pointwise(frame,
                                    huber->smooth ? FUNCTION_smooth_l1_slope : FUNCTION_huber_slope,
                                    operands),
                       huber->reduction);
}

/* PyTorch's bounds for binary cross entropy. They keep the loss and its derivative finite for a
 * probability of 0 or 1 that is wrong. */
#define LOWEST_LOGARITHM (-100)
#define LOWEST_VARIANCE 1e-12f

const struct view *op_binary_cross_entropy(struct frame *frame, const struct view *input,
                                           const struct view *target, const struct view *weights,
                                           ag_reduction reduction) {
    if (!frame_require_float(frame, input, "input") ||
        !layout_same_shape(&input->layout, &target->layout))
        return frame_reject(frame, "the input and the target must have one shape");
    const struct view *wide = op_widen(frame, input);
    const struct view *if_true = OP(frame, maximum, OP(frame, log, wide), REAL(LOWEST_LOGARITHM));
    const struct view *if_false =
        OP(frame, maximum, OP(frame, log1p, OP(frame, neg, wide)), REAL(LOWEST_LOGARITHM));
    const struct view *losses = OP(
        frame, sub_scaled,
        OP(frame, mul, OP_AS(frame, wide->dtype, sub, target, REAL(1)), if_false), if_true, target);
    losses = weights ? OP(frame, mul, losses, op_expand(frame, weights, &input->layout)) : losses;
    op_require(frame, losses,
               OP(frame, logical_and, OP(frame, ge, OP(frame, minimum, input, target), REAL(0)),
                  OP(frame, le, OP(frame, maximum, input, target), REAL(1))),
               "all elements of the input and the target should be between 0 and 1");
    return op_cast(frame, op_reduce_losses(frame, losses, reduction), input->dtype);
}

const struct view *
op_binary_cross_entropy_gradient(struct frame *frame, const struct view *gradient,
                                 const struct view *input, const struct view *target,
                                 const struct view *weights, ag_reduction reduction) {
    const struct view *wide = op_widen(frame, input);
    const struct view *variance = OP(
        frame, maximum, OP(frame, mul, wide, OP(frame, sub, REAL(1), wide)), REAL(LOWEST_VARIANCE));
    const struct view *derivatives = OP(frame, div, OP(frame, sub, wide, target), variance);
    return gradient_by(frame, gradient,
                       weights ? OP(frame, mul, derivatives, weights) : derivatives, reduction);
}
