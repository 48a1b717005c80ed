#include "ops/attention.h"

#include "ops/activations.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/pointwise.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "stream/storage.h"

#include <math.h>

enum { KEY_DIMENSION = 3 };

static const struct view *product(struct frame *frame, const struct view *left,
                                  const struct view *right) {
    return left->dtype == right->dtype
               ? op_wide_matmul(frame, left, right)
               : op_matmul(frame, op_widen(frame, left), op_widen(frame, right));
}

static const struct view *flipped(struct frame *frame, const struct view *matrices) {
    return op_transpose(frame, matrices, -2, -1);
}

static const struct view *weights_of(struct frame *frame, const struct attention *attention) {
    const struct view *scores =
        OP(frame, mul, product(frame, attention->query, flipped(frame, attention->key)),
           REAL(attention->scale));
    if (attention->bias && check_writable(frame, scores, &attention->bias->layout))
        scores = OP(frame, add, scores, attention->bias);
    if (attention->causal)
        scores = op_triangle(frame, scores, 0, false, REAL(-INFINITY));

    dimension_set keys = 1u << KEY_DIMENSION;
    const struct view *highest = op_reduce(frame, REDUCE_MAXIMUM, scores, keys);
    const struct view *shares = OP(frame, exp, OP(frame, sub, scores, highest));
    return OP(frame, where, OP(frame, isneginf, highest), REAL(0),
              OP(frame, div, shares, op_reduce(frame, REDUCE_SUM, shares, keys)));
}

static const struct view *mask_for(struct frame *frame, const struct attention *attention,
                                   const struct view *weights) {
    return attention->dropout == 0 ? NULL
                                   : op_dropout_mask(frame, attention->generator, weights, MAX_RANK,
                                                     attention->dropout);
}

static const struct view *dropped(struct frame *frame, const struct attention *attention,
                                  const struct view *values, const struct view *mask) {
    return mask ? op_dropout(frame, values, mask, dropout_scale(attention->dropout)) : values;
}

const struct view *op_attention(struct frame *frame, const struct attention *attention) {
    const struct view *weights = weights_of(frame, attention);
    weights = dropped(frame, attention, weights, mask_for(frame, attention, weights));
    const struct view *mixed = product(frame, weights, attention->value);
    if (frame_failed(frame))
        return &failed_view;
    /* Laid out like the query, so that the heads can be joined again without a copy. */
    struct layout layout = mixed->layout;
    layout_make_dense_like(&layout, layout_repeats(&attention->query->layout)
                                        ? &mixed->layout
                                        : &attention->query->layout);
    const struct view *result =
        frame_allocate(frame, view_stream(mixed), attention->query->dtype, &layout);
    op_copy_into(frame, result, mixed);
    return result;
}

void op_attention_gradients(struct frame *frame, const struct attention *attention,
                            const struct view *gradient, const bool wanted[3],
                            const struct view *results[3]) {
    ag_dtype dtype = attention->query->dtype;
    const struct view *weights = weights_of(frame, attention);
    const struct view *mask = mask_for(frame, attention, weights);
    if (wanted[2])
        results[2] = op_cast(
            frame,
            product(frame, flipped(frame, dropped(frame, attention, weights, mask)), gradient),
            dtype);
    if (!wanted[0] && !wanted[1])
        return;

    const struct view *slopes =
        dropped(frame, attention, product(frame, gradient, flipped(frame, attention->value)), mask);
    slopes = OP(frame, mul, op_softmax_gradient(frame, slopes, weights, KEY_DIMENSION, false),
                REAL(attention->scale));
    if (wanted[0])
        results[0] = op_cast(frame, product(frame, slopes, attention->key), dtype);
    if (wanted[1])
        results[1] =
            op_cast(frame, product(frame, flipped(frame, slopes), attention->query), dtype);
}
