#include "ops/nn/ctc.h"

#include "base/arithmetic.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/reordering.h"
#include "ops/indexing/scatter.h"
#include "ops/math/scans.h"
#include "stream/storage.h"

#include <math.h>

enum { TIME, BATCH, STATE };

/* Every member broadcasts to [time, batch, states]. */
struct alignments {
    struct layout shape;
    const struct view *times, *last_states;
    const struct view *labels;
    const struct view *is_live; /* within the sample's own time and states */
};

/* The longest target, or -1 if some length is not valid. */
static int64_t longest_target(const struct ctc *ctc) {
    const struct layout *input = &ctc->log_probabilities->layout, *targets = &ctc->targets->layout;
    int64_t longest = 0, total = 0;
    for (int64_t sample = 0; sample < input->sizes[BATCH]; sample++) {
        int64_t time = ctc->times[sample], length = ctc->lengths[sample];
        if (time < 0 || time > input->sizes[TIME] || length < 0 ||
            length > targets->sizes[targets->rank - 1])
            return -1;
        longest = larger(longest, length);
        total += length;
    }
    return targets->sizes[0] == (targets->rank == 1 ? total : input->sizes[BATCH]) ? longest : -1;
}

static bool align(struct frame *frame, const struct ctc *ctc, struct alignments *alignments) {
    const struct view *input = ctc->log_probabilities, *targets = ctc->targets;
    const int64_t *sizes = input->layout.sizes;
    bool fits = input->layout.rank == 3 && view_count(input) > 0 &&
                (targets->layout.rank == 1 || targets->layout.rank == 2) && ctc->blank >= 0 &&
                ctc->blank < sizes[2];
    int64_t longest = fits ? longest_target(ctc) : -1;
    if (!frame_require_float(frame, input, "input") || longest < 0) {
        frame_reject(frame, "the targets and lengths do not fit an input of shape %s",
                     shape_text(&input->layout).text);
        return false;
    }
    struct stream *stream = view_stream(input);
    alignments->shape = *SIZES(sizes[TIME], sizes[BATCH], 2 * longest + 1);
    alignments->times = op_from_host(frame, stream, AG_INT64, SIZES(sizes[BATCH], 1), ctc->times);
    const struct view *lengths =
        op_from_host(frame, stream, AG_INT64, SIZES(sizes[BATCH], 1), ctc->lengths);
    alignments->last_states = OP(frame, mul, lengths, INTEGER(2));

    const struct view *states = op_count_to(frame, input, AG_INT64, 2 * longest + 1);
    const struct view *starts =
        targets->layout.rank == 1
            ? OP(frame, sub, op_scan(frame, FUNCTION_add, lengths, 0), lengths)
            : OP(frame, mul, op_arange(frame, stream, AG_INT64, &lengths->layout),
                 INTEGER(targets->layout.sizes[1]));
    const struct view *is_label = OP(frame, logical_and, OP(frame, bitwise_and, states, INTEGER(1)),
                                     OP(frame, lt, states, alignments->last_states));
    const struct view *places = OP(
        frame, mul, OP(frame, add, starts, OP(frame, shift_right, states, INTEGER(1))), is_label);
    const struct view *labels =
        longest ? op_index(frame, op_flatten(frame, targets), &places) : places;
    alignments->labels =
        op_cast(frame, OP(frame, where, is_label, labels, INTEGER(ctc->blank)), AG_INT64);
    alignments->is_live =
        OP(frame, logical_and, OP(frame, le, states, alignments->last_states),
           OP(frame, lt, op_ramp(frame, &alignments->shape, 1u << TIME), alignments->times));
    return !frame_failed(frame);
}

static const struct view *emissions_of(struct frame *frame, const struct ctc *ctc,
                                       const struct alignments *alignments) {
    const struct view *picked = op_gather(frame, ctc->log_probabilities, STATE,
                                          op_expand(frame, alignments->labels, &alignments->shape));
    return OP(frame, where, alignments->is_live, op_widen(frame, picked), REAL(-INFINITY));
}

/* The log-probability of reaching each state. Before the others come a time at which only the
 * first state is certain, and two states that are impossible. */
static const struct view *reach(struct frame *frame, const struct view *emissions,
                                const struct view *labels, const struct layout *shape) {
    int64_t states = shape->sizes[STATE];
    const struct view *table =
        op_full(frame, view_stream(labels), emissions->dtype,
                SIZES(shape->sizes[TIME] + 1, shape->sizes[BATCH], states + 2), REAL(-INFINITY));
    op_copy_into(frame, op_select(frame, op_select(frame, table, TIME, 0), 1, 2), REAL(0));
    const struct view *may_skip = OP(frame, ne, labels, op_roll(frame, labels, 1, 2));
    for (int64_t time = 0; time < shape->sizes[TIME] && !frame_failed(frame); time++) {
        struct frame step;
        frame_open(&step, frame->name);
        const struct view *before = op_select(&step, table, TIME, time);
        const struct view *sums = OP(&step, logaddexp, op_narrow(&step, before, 1, 2, states),
                                     op_narrow(&step, before, 1, 1, states));
        sums =
            OP(&step, logaddexp, sums,
               OP(&step, where, may_skip, op_narrow(&step, before, 1, 0, states), REAL(-INFINITY)));
        OP_INTO(&step, op_narrow(&step, op_select(&step, table, TIME, time + 1), 1, 2, states), add,
                sums, op_select(&step, emissions, TIME, time));
        frame_close_within(frame, &step);
    }
    return table;
}

static const struct view *without_margins(struct frame *frame, const struct view *table,
                                          const struct layout *shape) {
    return op_narrow(frame, op_narrow(frame, table, TIME, 1, shape->sizes[TIME]), STATE, 2,
                     shape->sizes[STATE]);
}

const struct view *op_ctc_loss(struct frame *frame, const struct ctc *ctc,
                               const struct view **forward) {
    struct alignments alignments;
    if (!align(frame, ctc, &alignments))
        return *forward = &failed_view;
    const struct view *table =
        reach(frame, emissions_of(frame, ctc, &alignments), alignments.labels, &alignments.shape);
    *forward = op_contiguous(
        frame, op_transpose(frame, without_margins(frame, table, &alignments.shape), TIME, BATCH));

    const struct view *samples =
        op_arange(frame, view_stream(table), AG_INT64, &alignments.times->layout);
    const struct view *last_two = OP(frame, add, OP(frame, add, alignments.last_states, INTEGER(1)),
                                     op_ramp(frame, SIZES(2), 1));
    const struct view *ends =
        op_index(frame, table, (const struct view *[]){alignments.times, samples, last_two});
    return OP_AS(frame, ctc->log_probabilities->dtype, neg,
                 OP(frame, logaddexp, op_select(frame, ends, 1, 0), op_select(frame, ends, 1, 1)));
}

/* Reverses each sample's own part of a dimension, which ends at `last`. */
static const struct view *reversed(struct frame *frame, const struct view *values, int dimension,
                                   const struct view *last) {
    const struct view *places = op_ramp(frame, &values->layout, 1u << dimension),
                      *mirrored = OP(frame, sub, last, places);
    return op_gather_unchecked(
        frame, values, dimension,
        OP(frame, where, OP(frame, lt, mirrored, INTEGER(0)), places, mirrored));
}

static const struct view *backwards(struct frame *frame, const struct view *values,
                                    const struct alignments *alignments) {
    return reversed(frame, reversed(frame, values, STATE, alignments->last_states), TIME,
                    OP(frame, sub, alignments->times, INTEGER(1)));
}

const struct view *op_ctc_loss_gradient(struct frame *frame, const struct ctc *ctc,
                                        const struct view *gradient, const struct view *losses,
                                        const struct view *forward, bool zeroes_infinities) {
    struct alignments alignments;
    if (!align(frame, ctc, &alignments))
        return &failed_view;
    const struct view *input = ctc->log_probabilities,
                      *emissions = emissions_of(frame, ctc, &alignments);
    const struct view *table =
        reach(frame, backwards(frame, emissions, &alignments),
              reversed(frame, alignments.labels, 1, alignments.last_states), &alignments.shape);
    const struct view *through =
        OP(frame, add, op_transpose(frame, forward, TIME, BATCH),
           backwards(frame, without_margins(frame, table, &alignments.shape), &alignments));
    losses = op_unsqueeze(frame, losses, 1);
    const struct view *shares =
        OP(frame, where, alignments.is_live,
           OP(frame, exp, OP(frame, sub, OP(frame, add, through, losses), emissions)), REAL(0));
    const struct view *derivatives =
        OP(frame, sub, OP_AS(frame, shares->dtype, exp, input),
           op_sum_by_source(frame, shares, STATE,
                            op_checked_index(frame, alignments.labels, input->layout.sizes[2]),
                            input->layout.sizes[2]));

    const struct view *is_lost = OP(frame, isposinf, losses),
                      *counts = op_narrow(frame, alignments.is_live, STATE, 0, 1);
    derivatives = OP(frame, where, is_lost, REAL(zeroes_infinities ? 0 : NAN),
                     OP(frame, mul, derivatives, op_unsqueeze(frame, gradient, 1)));
    return op_cast(frame, OP(frame, where, counts, derivatives, REAL(0)), input->dtype);
}
