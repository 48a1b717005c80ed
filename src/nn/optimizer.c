#include "autograd/call.h"
#include "ops/optimizers.h"

#include <math.h>
#include <stdlib.h>

struct state {
    ag_tensor *parameter;
    ag_tensor *velocity; /* NULL without momentum */
};

struct ag_optimizer {
    double learning_rate, momentum;
    int count;
    struct state states[];
};

static ag_status check_rate(const char *name, const char *role, double rate) {
    if (rate >= 0 && isfinite(rate))
        return AG_OK;
    return scope_report(
        FAIL(AG_INVALID_ARGUMENT, "%s: the %s must be 0 or more, not %g", name, role, rate));
}

ag_optimizer *ag_sgd(ag_model *model, double learning_rate, double momentum) {
    if (check_handle(model, "sgd", "the model") != AG_OK ||
        check_rate("sgd", "learning rate", learning_rate) != AG_OK ||
        check_rate("sgd", "momentum", momentum) != AG_OK)
        return NULL;
    int count = ag_model_parameter_count(model);
    ag_optimizer *optimizer = calloc(1, sizeof *optimizer + (size_t)count * sizeof(struct state));
    if (!optimizer) {
        scope_report(FAIL_HOST_MEMORY());
        return NULL;
    }
    *optimizer = (ag_optimizer){learning_rate, momentum, count};

    scope_enter();
    for (int i = 0; i < count; i++) {
        ag_tensor *parameter = optimizer->states[i].parameter =
            ag_keep(ag_model_parameter(model, i));
        if (momentum != 0)
            optimizer->states[i].velocity = ag_keep(
                ag_zeros(ag_device_of(parameter), ag_dtype_of(parameter), ag_shape(parameter)));
    }
    if (scope_leave() == AG_OK)
        return optimizer;
    ag_optimizer_free(optimizer);
    return NULL;
}

ag_status ag_set_learning_rate(ag_optimizer *optimizer, double learning_rate) {
    TRY(check_handle(optimizer, "set_learning_rate", "the optimizer"));
    TRY(check_rate("set_learning_rate", "learning rate", learning_rate));
    optimizer->learning_rate = learning_rate;
    return AG_OK;
}

ag_status ag_zero_grad(ag_optimizer *optimizer) {
    TRY(check_handle(optimizer, "zero_grad", "the optimizer"));
    for (int i = 0; i < optimizer->count; i++)
        node_clear_gradient(optimizer->states[i].parameter->node);
    return AG_OK;
}

ag_status ag_step(ag_optimizer *optimizer) {
    TRY(check_handle(optimizer, "step", "the optimizer"));
    struct frame frame;
    frame_open(&frame, "step");
    struct sgd sgd = {.descent.learning_rate = REAL(optimizer->learning_rate),
                      .momentum = optimizer->momentum};
    for (const struct state *state = optimizer->states;
         state < optimizer->states + optimizer->count; state++)
        if (ag_has_grad(state->parameter))
            op_sgd_step(&frame, &sgd, &state->parameter->view, &state->parameter->node->gradient,
                        state->velocity ? &state->velocity->view : NULL);
    return scope_report(frame_close(&frame));
}

void ag_optimizer_free(ag_optimizer *optimizer) {
    for (int i = 0; optimizer && i < optimizer->count; i++) {
        ag_release(optimizer->states[i].parameter);
        ag_release(optimizer->states[i].velocity);
    }
    free(optimizer);
}
