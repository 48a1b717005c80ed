#include "nn/optimizer.h"

#include "stream/guards.h"

#include <math.h>
#include <stdlib.h>

static ag_status check_setting(const char *caller, const char *role, double value) {
    return value >= 0 && isfinite(value)
               ? AG_OK
               : REJECT("%s: the %s must be 0 or more, not %g", caller, role, value);
}

/* Opens the scope in which its state is made. */
static ag_optimizer *optimizer_begin(const char *kind, ag_model *model, double learning_rate) {
    if (check_handle(model, kind, "the model") != AG_OK ||
        check_setting(kind, "learning rate", learning_rate) != AG_OK)
        return NULL;
    int count = model->parameters.list.count;
    ag_optimizer *optimizer = calloc(1, sizeof *optimizer + (size_t)count * sizeof(struct trained));
    if (!optimizer) {
        scope_report(FAIL_HOST_MEMORY());
        return NULL;
    }
    optimizer->kind = kind;
    optimizer->device = model->device;
    optimizer->learning_rate = learning_rate;
    optimizer->count = count;
    for (int i = 0; i < count; i++)
        optimizer->trained[i].parameter = ag_keep(model->parameters.list.items[i].tensor);
    scope_enter();
    loss_scale_create(optimizer);
    return optimizer;
}

static ag_optimizer *optimizer_end(ag_optimizer *optimizer) {
    if (scope_leave() == AG_OK)
        return optimizer;
    ag_optimizer_free(optimizer);
    return NULL;
}

/* The suffixes are PyTorch's names. */
static ag_tensor *add_state(ag_optimizer *optimizer, const ag_named_tensor *parameter,
                            const char *suffix) {
    ag_tensor *zeros =
        ag_zeros(optimizer->device, ag_dtype_of(parameter->tensor), ag_shape(parameter->tensor));
    return named_add(&optimizer->state, "", parameter->name, suffix, zeros);
}

static void update_by_sgd(struct frame *frame, const ag_optimizer *optimizer,
                          const struct trained *trained, struct optimizer_settings settings) {
    op_sgd_step(frame, &(struct sgd){settings, optimizer->momentum}, &trained->parameter->view,
                gradient_of(trained), trained->mean ? &trained->mean->view : NULL);
}

ag_optimizer *ag_sgd(ag_model *model, double learning_rate, double momentum) {
    ag_optimizer *optimizer = optimizer_begin("sgd", model, learning_rate);
    if (!optimizer)
        return NULL;
    optimizer->update = update_by_sgd;
    optimizer->momentum = momentum;
    if (scope_status() == AG_OK && check_setting("sgd", "momentum", momentum) == AG_OK)
        for (int i = 0; momentum != 0 && i < optimizer->count; i++)
            optimizer->trained[i].mean =
                add_state(optimizer, &model->parameters.list.items[i], ".momentum_buffer");
    return optimizer_end(optimizer);
}

static void update_by_adamw(struct frame *frame, const ag_optimizer *optimizer,
                            const struct trained *trained, struct optimizer_settings settings) {
    const ag_adamw_options *options = &optimizer->adamw;
    const struct view *steps = &trained->steps->view;
    OP_INTO(frame, steps, add, steps,
            settings.overflowed ? OP(frame, logical_not, settings.overflowed) : INTEGER(1));
    op_adam_step(
        frame,
        &(struct adam){settings, options->betas[0], options->betas[1], options->epsilon, true},
        &trained->parameter->view, gradient_of(trained),
        &(struct adam_state){&trained->mean->view, &trained->square->view, NULL, steps});
}

static ag_adamw_options with_defaults(const ag_adamw_options *options) {
    ag_adamw_options given = options ? *options : (ag_adamw_options){0};
    return (ag_adamw_options){
        {given.betas[0] != 0 ? given.betas[0] : 0.9, given.betas[1] != 0 ? given.betas[1] : 0.999},
        given.epsilon != 0 ? given.epsilon : 1e-8};
}

static ag_status check_adamw(const ag_adamw_options *options, double weight_decay) {
    TRY(scope_status());
    for (int i = 0; i < 2; i++)
        if (!(options->betas[i] > 0 && options->betas[i] < 1))
            return REJECT("adamw: the betas must be between 0 and 1, not %g", options->betas[i]);
    TRY(check_setting("adamw", "epsilon", options->epsilon));
    return check_setting("adamw", "weight decay", weight_decay);
}

ag_optimizer *ag_adamw(ag_model *model, double learning_rate, double weight_decay,
                       const ag_adamw_options *options) {
    ag_optimizer *optimizer = optimizer_begin("adamw", model, learning_rate);
    if (!optimizer)
        return NULL;
    optimizer->update = update_by_adamw;
    optimizer->adamw = with_defaults(options);
    check_adamw(&optimizer->adamw, weight_decay);
    for (int i = 0; i < optimizer->count; i++) {
        const ag_named_tensor *parameter = &model->parameters.list.items[i];
        struct trained *trained = &optimizer->trained[i];
        trained->weight_decay = weight_decay;
        trained->mean = add_state(optimizer, parameter, ".exp_avg");
        trained->square = add_state(optimizer, parameter, ".exp_avg_sq");
        trained->steps = named_add(&optimizer->state, "", parameter->name, ".step",
                                   ag_zeros(optimizer->device, AG_INT32, AG_SCALAR));
    }
    return optimizer_end(optimizer);
}

void ag_optimizer_free(ag_optimizer *optimizer) {
    if (!optimizer)
        return;
    for (int i = 0; i < optimizer->count; i++)
        ag_release(optimizer->trained[i].parameter);
    named_free(&optimizer->state);
    free(optimizer);
}

ag_status ag_set_learning_rate(ag_optimizer *optimizer, double learning_rate) {
    TRY(check_handle(optimizer, "set_learning_rate", "the optimizer"));
    TRY(check_setting("set_learning_rate", "learning rate", learning_rate));
    optimizer->learning_rate = learning_rate;
    return AG_OK;
}

ag_status ag_set_weight_decay(ag_optimizer *optimizer, ag_tensor *parameter, double decay) {
    TRY(check_handle(optimizer, "set_weight_decay", "the optimizer"));
    TRY(check_setting("set_weight_decay", "decay", decay));
    for (int i = 0; i < optimizer->count; i++) {
        if (optimizer->trained[i].parameter == parameter) {
            optimizer->trained[i].weight_decay = decay;
            return AG_OK;
        }
    }
    return REJECT("set_weight_decay: the optimizer does not train that tensor");
}

ag_status ag_zero_grad(ag_optimizer *optimizer) {
    TRY(check_handle(optimizer, "zero_grad", "the optimizer"));
    for (int i = 0; i < optimizer->count; i++)
        node_clear_gradient(optimizer->trained[i].parameter->node);
    return AG_OK;
}

ag_status ag_step(ag_optimizer *optimizer) {
    TRY(check_handle(optimizer, "step", "the optimizer"));
    struct frame frame;
    frame_open(&frame, "step");
    update_begin();
    for (int i = 0; i < optimizer->count && !frame_failed(&frame); i++)
        if (gradient_of(&optimizer->trained[i]))
            frame_check(&frame, update_add_gradient(gradient_of(&optimizer->trained[i])->storage),
                        NULL);
    loss_scale_undo(&frame, optimizer);
    struct optimizer_settings settings = {REAL(optimizer->learning_rate)};
    settings.overflowed = optimizer->scale.is_applied ? &optimizer->scale.overflowed->view : NULL;
    for (int i = 0; i < optimizer->count && !frame_failed(&frame); i++) {
        const struct trained *trained = &optimizer->trained[i];
        struct frame own;
        frame_open(&own, frame.name);
        settings.weight_decay = trained->weight_decay;
        if (gradient_of(trained))
            optimizer->update(&own, optimizer, trained, settings);
        frame_close_within(&frame, &own);
    }
    loss_scale_update(&frame, &optimizer->scale);
    update_end();
    return scope_report(frame_close(&frame));
}
