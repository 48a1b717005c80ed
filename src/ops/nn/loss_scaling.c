#include "ops/nn/loss_scaling.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "stream/guards.h"
#include "stream/primitives.h"

static const struct view *any_of(struct frame *frame, const struct view *flags) {
    return op_reduce_away(frame, REDUCE_ANY, flags, EVERY_DIMENSION);
}

void op_unscale(struct frame *frame, const struct view *const *gradients, int count,
                const struct view *factor, const struct view *overflowed) {
    /* A flag for each gradient, so that their kernels need not wait for one another. */
    const struct view *flags =
        op_empty(frame, view_stream(overflowed), AG_BOOL, &(struct layout){1, 0, {count}, {1}});
    for (int i = 0; i < count; i++) {
        /* The test and the product share a kernel by sharing this copy, which takes no memory. */
        const struct view *values = op_clone(frame, gradients[i], wide_dtype(gradients[i]->dtype));
        OP_INTO(frame, gradients[i], mul, values, factor);
        op_copy_into(frame, op_slice(frame, flags, (struct slice){0, i, 0, 0}),
                     any_of(frame, OP(frame, not_finite, values)));
    }
    OP_INTO(frame, overflowed, where, any_of(frame, flags), REAL(1), overflowed);
}

void op_update_scale(struct frame *frame, const struct view *scale, const struct view *streak,
                     const struct view *overflowed, const struct scale_schedule *schedule) {
    storage_guard(scale->storage);
    storage_guard(streak->storage);
    const struct view *failed = OP(frame, nonzero, overflowed);
    const struct view *longer = OP(frame, add, streak, INTEGER(1));
    const struct view *due = OP(frame, eq, longer, INTEGER(schedule->interval));
    const struct view *grown = OP(frame, mul, scale, REAL(schedule->growth));
    grown = OP(frame, where, OP(frame, not_finite, grown), scale, grown);
    OP_INTO(frame, scale, where, failed, OP(frame, mul, scale, REAL(schedule->backoff)),
            OP(frame, where, due, grown, scale));
    OP_INTO(frame, streak, where, OP(frame, logical_or, failed, due), INTEGER(0), longer);
}
