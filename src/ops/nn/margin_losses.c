#include "ops/nn/margin_losses.h"

#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/math/scans.h"

#include <math.h>

enum { CLASSES = 1 };

static bool check_scores(struct frame *frame, const struct view *scores, const struct view *target,
                         int target_rank) {
    struct layout shape = scores->layout;
    shape.rank = target_rank;
    if (!frame_require_float(frame, scores, "input") || scores->layout.rank != 2 ||
        shape.sizes[CLASSES] == 0 || !layout_same_shape(&shape, &target->layout))
        frame_reject(frame, "scores of shape %s do not fit a target of shape %s",
                     shape_text(&scores->layout).text, shape_text(&target->layout).text);
    return !frame_failed(frame);
}

static const struct view *reduced(struct frame *frame, const struct view *terms,
                                  const struct view *scores, ag_reduction reduction) {
    const struct view *losses = op_reduce_away(frame, REDUCE_SUM, terms, ~1u);
    return op_cast(frame,
                   op_reduce_losses(frame,
                                    OP(frame, div, losses, INTEGER(scores->layout.sizes[CLASSES])),
                                    reduction),
                   scores->dtype);
}

static const struct view *scaled_by(struct frame *frame, const struct view *derivatives,
                                    const struct view *gradient, const struct view *scores,
                                    ag_reduction reduction) {
    double share =
        share_of(reduction, scores->layout.sizes[0]) / (double)scores->layout.sizes[CLASSES];
    return OP_AS(frame, scores->dtype, mul, OP(frame, mul, derivatives, REAL(share)),
                 op_unsqueeze(frame, op_flatten(frame, gradient), 1));
}

/* By how much each wrong class is within the margin, and each sample's weight. */
struct shortfalls {
    const struct view *amounts, *is_right, *weights;
};

static struct shortfalls shortfalls_of(struct frame *frame, const struct multi_margin *hinge) {
    check_scores(frame, hinge->scores, hinge->target, 1);
    const struct view *scores = op_widen(frame, hinge->scores),
                      *target = op_unsqueeze(frame, hinge->target, 1);
    const struct view *is_right =
        OP(frame, eq, op_ramp(frame, &scores->layout, 1u << CLASSES), target);
    const struct view *amounts =
        OP(frame, add,
           OP(frame, sub, REAL(hinge->margin), op_gather(frame, scores, CLASSES, target)), scores);
    return (struct shortfalls){
        OP(frame, where, is_right, REAL(0), OP(frame, fmax, amounts, REAL(0))), is_right,
        hinge->weights ? op_unsqueeze(frame, op_gather(frame, hinge->weights, 0, hinge->target), 1)
                       : frame_alias(frame, REAL(1))};
}

const struct view *op_multi_margin_loss(struct frame *frame, const struct multi_margin *hinge) {
    struct shortfalls shortfalls = shortfalls_of(frame, hinge);
    if (frame_failed(frame))
        return &failed_view;
    const struct view *terms =
        hinge->squared ? OP(frame, square, shortfalls.amounts) : shortfalls.amounts;
    return reduced(frame, OP(frame, mul, terms, shortfalls.weights), hinge->scores,
                   hinge->reduction);
}

const struct view *op_multi_margin_loss_gradient(struct frame *frame, const struct view *gradient,
                                                 const struct multi_margin *hinge) {
    struct shortfalls shortfalls = shortfalls_of(frame, hinge);
    if (frame_failed(frame))
        return &failed_view;
    const struct view *derivatives = hinge->squared ? OP(frame, mul, shortfalls.amounts, REAL(2))
                                                    : OP(frame, sign, shortfalls.amounts);
    derivatives = OP(frame, sub_scaled, derivatives,
                     op_reduce(frame, REDUCE_SUM, derivatives, 1u << CLASSES), shortfalls.is_right);
    return scaled_by(frame, OP(frame, mul, derivatives, shortfalls.weights), gradient,
                     hinge->scores, hinge->reduction);
}

/* [samples, labels, classes]. `listed` receives the labels, with -1 from the first of those on. */
static const struct view *multilabel_shortfalls(struct frame *frame, const struct view *scores,
                                                const struct view *labels,
                                                const struct view **listed,
                                                const struct view **is_right) {
    *listed = *is_right = &failed_view;
    if (!check_scores(frame, scores, labels, 2))
        return &failed_view;
    const struct view *counts =
        op_scan(frame, FUNCTION_minimum, OP(frame, ge, labels, INTEGER(0)), CLASSES);
    *listed = OP(frame, where, counts, labels, INTEGER(-1));
    op_require(frame, *listed,
               OP(frame, eq, labels,
                  OP(frame, index_within, labels, INTEGER(scores->layout.sizes[CLASSES]))),
               "a label is out of range");
    *is_right = op_zeros(frame, scores, scores->dtype, &scores->layout);
    op_place(frame, *is_right, CLASSES, *listed, INTEGER(1));

    scores = op_widen(frame, scores);
    const struct view *needed =
        OP(frame, sub, REAL(1), op_gather(frame, scores, CLASSES, OP(frame, relu, *listed)));
    frame_expect_terms(frame, view_count(labels), labels->layout.sizes[CLASSES]);
    const struct view *amounts =
        OP(frame, fmax,
           OP(frame, add, op_unsqueeze(frame, needed, 2), op_unsqueeze(frame, scores, 1)), REAL(0));
    return OP(frame, where,
              OP(frame, gt, op_unsqueeze(frame, counts, 2), op_unsqueeze(frame, *is_right, 1)),
              amounts, REAL(0));
}

const struct view *op_multilabel_margin_loss(struct frame *frame, const struct view *scores,
                                             const struct view *labels, ag_reduction reduction,
                                             const struct view **is_right) {
    const struct view *listed,
        *amounts = multilabel_shortfalls(frame, scores, labels, &listed, is_right);
    return frame_failed(frame) ? &failed_view : reduced(frame, amounts, scores, reduction);
}

const struct view *op_multilabel_margin_loss_gradient(struct frame *frame,
                                                      const struct view *gradient,
                                                      const struct view *scores,
                                                      const struct view *labels,
                                                      ag_reduction reduction) {
    /* Two sums across different dimensions cannot share a kernel, so each has terms of its own. */
    const struct view *listed, *is_right, *counts[2];
    for (int d = 1; d <= 2; d++) {
        const struct view *hits =
            OP(frame, sign, multilabel_shortfalls(frame, scores, labels, &listed, &is_right));
        counts[d - 1] = op_reduce_away(frame, REDUCE_SUM, hits, 1u << d);
    }
    if (frame_failed(frame))
        return &failed_view;
    const struct view *as_wrong = counts[0], *as_right = counts[1];
    as_right = op_sum_by_source(frame, as_right, CLASSES, listed, scores->layout.sizes[CLASSES]);
    return scaled_by(frame, OP(frame, sub, as_wrong, as_right), gradient, scores, reduction);
}
