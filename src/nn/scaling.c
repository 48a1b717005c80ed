/* What scales gradients before a step: loss scaling, and clipping. */
#include "nn/optimizer.h"
#include "ops/core/creation.h"
#include "ops/nn/loss_scaling.h"
#include "routes/routes.h"

#include <stdlib.h>

void loss_scale_create(ag_optimizer *optimizer) {
    struct named_tensors *state = &optimizer->state;
    ag_device *device = optimizer->device;
    optimizer->scale.factor =
        named_add(state, "", "loss_scale", "", ag_full(device, AG_FLOAT32, AG_SCALAR, 65536));
    optimizer->scale.streak =
        named_add(state, "", "loss_scale_streak", "", ag_zeros(device, AG_INT32, AG_SCALAR));
    optimizer->scale.overflowed =
        named_add(state, "", "overflowed", "", ag_zeros(device, AG_FLOAT32, AG_SCALAR));
}

ag_tensor *ag_scale_loss(ag_optimizer *optimizer, ag_tensor *loss) {
    if (check_handle(optimizer, "scale_loss", "the optimizer") != AG_OK)
        return NULL;
    scope_enter();
    ag_dtype dtype = wide_dtype(ag_dtype_of(loss)); /* the factor does not fit float16 */
    ag_tensor *scaled = ag_keep(ag_mul(ag_cast(loss, dtype), optimizer->scale.factor));
    scope_leave();
    if (scaled) {
        optimizer->scale.is_applied = true;
        optimizer->scale.is_undone = false;
        scope_adopt(scaled);
    }
    return scaled;
}

void loss_scale_undo(struct frame *frame, ag_optimizer *optimizer) {
    struct loss_scale *scale = &optimizer->scale;
    if (!scale->is_applied || scale->is_undone)
        return;
    const struct view **gradients = calloc((size_t)optimizer->count + 1, sizeof(struct view *));
    if (!gradients) {
        frame_check(frame, FAIL_HOST_MEMORY(), NULL);
        return;
    }
    int count = 0;
    for (int i = 0; i < optimizer->count; i++)
        if (gradient_of(&optimizer->trained[i]))
            gradients[count++] = gradient_of(&optimizer->trained[i]);
    op_copy_into(frame, &scale->overflowed->view, INTEGER(0));
    op_unscale(frame, gradients, count, OP(frame, reciprocal, &scale->factor->view),
               &scale->overflowed->view);
    scale->is_undone = true;
    free(gradients);
}

void loss_scale_update(struct frame *frame, struct loss_scale *scale) {
    static const struct scale_schedule schedule = {.growth = 2, .backoff = 0.5, .interval = 2000};
    if (scale->is_applied)
        op_update_scale(frame, &scale->factor->view, &scale->streak->view, &scale->overflowed->view,
                        &schedule);
    scale->is_applied = false;
}

static const struct view *norm_of(struct frame *frame, const struct view *values) {
    return op_drop_dimensions(frame, op_norm(frame, op_widen(frame, values), 2, EVERY_DIMENSION),
                              EVERY_DIMENSION);
}

ag_tensor *ag_clip_gradients(ag_optimizer *optimizer, double limit) {
    struct call call;
    struct frame *frame = &call.frame;
    if (check_handle(optimizer, "clip_gradients", "the optimizer") != AG_OK ||
        !call_begin(&call, "clip_gradients", NO_INPUTS))
        return NULL;
    if (!(limit > 0))
        return call_end(&call, frame_reject(frame, "the limit must be positive, not %g", limit));
    loss_scale_undo(frame, optimizer);
    const struct view *norms =
        op_empty(frame, optimizer->device->stream, AG_FLOAT32, SIZES(optimizer->count));
    for (int i = 0; i < optimizer->count; i++) {
        const struct view *gradient = gradient_of(&optimizer->trained[i]);
        op_copy_into(frame, op_select(frame, norms, 0, i),
                     gradient ? norm_of(frame, gradient) : INTEGER(0));
    }
    const struct view *norm = norm_of(frame, norms);
    /* PyTorch's allowance for a norm of 0. */
    const struct view *share =
        OP(frame, minimum, OP(frame, div, REAL(limit), OP(frame, add, norm, REAL(1e-6))), REAL(1));
    for (int i = 0; i < optimizer->count; i++) {
        const struct view *gradient = gradient_of(&optimizer->trained[i]);
        if (gradient)
            OP_INTO(frame, gradient, mul, gradient, share);
    }
    return call_end(&call, norm);
}
