#ifndef ANYGPU_NN_OPTIMIZER_H
#define ANYGPU_NN_OPTIMIZER_H

#include "nn/model.h"
#include "ops/nn/optimizers.h"

struct trained {
    ag_tensor *parameter;
    double weight_decay;
    ag_tensor *mean;           /* or SGD's velocity, which is NULL without momentum */
    ag_tensor *square, *steps; /* AdamW's */
};

struct loss_scale {
    ag_tensor *factor, *streak, *overflowed;
    bool is_applied; /* to a loss, since the last step */
    bool is_undone;  /* in the gradients, since then */
};

struct ag_optimizer {
    const char *kind;
    void (*update)(struct frame *, const ag_optimizer *, const struct trained *,
                   struct optimizer_settings);
    ag_device *device;
    double learning_rate, momentum;
    ag_adamw_options adamw;
    struct loss_scale scale;
    struct named_tensors state; /* what a checkpoint holds; it owns those tensors */
    int count;
    struct trained trained[];
};

static inline const struct view *gradient_of(const struct trained *trained) {
    return ag_has_grad(trained->parameter) ? &trained->parameter->node->gradient : NULL;
}

/* scaling.c. The first is in a scope. The others do nothing unless the loss was scaled. */
void loss_scale_create(ag_optimizer *optimizer);
void loss_scale_undo(struct frame *, ag_optimizer *optimizer);
void loss_scale_update(struct frame *, struct loss_scale *scale);

#endif
