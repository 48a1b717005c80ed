#include "autograd/tape.h"

#include "ops/core/creation.h"

#include <stdlib.h>

struct node *node_create(const char *name, struct derivative derivative, int input_count) {
    struct node *node = /* most of it is never touched */
        malloc(sizeof *node + (size_t)input_count * sizeof *node->inputs +
               (size_t)derivative.saved_count * (sizeof *node->saved + sizeof(uint64_t)));
    if (!node)
        return NULL;
    atomic_init(&node->references, 1);
    node->name = name;
    node->derivative = derivative;
    node->saved = (struct view *)(node->inputs + input_count);
    node->saved_versions = (uint64_t *)(node->saved + derivative.saved_count);
    node->spent = false;
    node->consumers = 0;
    node->gradient.storage = NULL;
    node->input_count = input_count;
    for (int i = 0; i < input_count; i++)
        node->inputs[i].node = NULL;
    for (int i = 0; i < derivative.saved_count; i++)
        node->saved[i].storage = NULL;
    return node;
}

void node_save(struct node *node, int place, const struct view *view) {
    if (!view)
        return;
    view_copy(&node->saved[place], view);
    storage_retain(view->storage);
    node->saved_versions[place] = view->storage ? view->storage->version : 0;
}

static void drop_saved(struct node *node) {
    for (int i = 0; i < node->derivative.saved_count; i++) {
        node->spent |= node->saved[i].storage != NULL;
        storage_release(node->saved[i].storage);
        node->saved[i].storage = NULL;
    }
}

void node_clear_gradient(struct node *node) {
    storage_release(node->gradient.storage);
    node->gradient.storage = NULL;
}

/* Tapes can be long, so nothing here recurses: pending nodes are a list through `next`. */
static void push(struct node **pending, struct node *node) {
    node->next = *pending;
    *pending = node;
}

static struct node *pop(struct node **pending) {
    struct node *node = *pending;
    if (node)
        *pending = node->next;
    return node;
}

void node_release(struct node *node) {
    struct node *pending = NULL;
    if (node && --node->references == 0)
        push(&pending, node);
    while ((node = pop(&pending))) {
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i].node && --node->inputs[i].node->references == 0)
                push(&pending, node->inputs[i].node);
        drop_saved(node);
        node_clear_gradient(node);
        free(node);
    }
}

const struct view *pass_gradient(struct frame *frame, const struct node *node, int input,
                                 const struct view *gradient) {
    (void)frame, (void)node, (void)input;
    return gradient;
}

/* A leaf's gradient is the user's to change, so it has a storage of its own; the copy fuses with
 * whatever computed it. Any other may be shared, and is never written to. */
static void accumulate(struct frame *frame, struct node *node, const struct view *gradient) {
    bool first = !node->gradient.storage, of_leaf = node->input_count == 0;
    if (of_leaf && !first) {
        OP_INTO(frame, &node->gradient, add, &node->gradient, gradient);
        return;
    }
    if (!first) {
        gradient = OP(frame, add, &node->gradient, gradient);
    } else if (of_leaf) {
        const struct view *own =
            op_empty(frame, view_stream(gradient), gradient->dtype, &gradient->layout);
        op_copy_into(frame, own, gradient);
        gradient = own;
    }
    if (frame_failed(frame))
        return;
    storage_retain(gradient->storage);
    node_clear_gradient(node);
    view_copy(&node->gradient, gradient);
}

static ag_status check_saved(const struct node *node) {
    if (node->spent)
        return FAIL(AG_INVALID_ARGUMENT,
                    "backward: what %s had saved was freed by an earlier backward", node->name);
    for (int i = 0; i < node->derivative.saved_count; i++)
        if (node->saved[i].storage && node->saved[i].storage->version != node->saved_versions[i])
            return FAIL(AG_INVALID_ARGUMENT,
                        "backward: a tensor of shape %s that %s had saved was changed in place",
                        shape_text(&node->saved[i].layout).text, node->name);
    return AG_OK;
}

/* Checks the whole tape first, so that a refusal leaves every gradient as it was. */
static ag_status count_consumers(struct node *root) {
    ag_status status = AG_OK;
    struct node *pending = NULL;
    push(&pending, root);
    for (struct node *node; (node = pop(&pending));) {
        if (status == AG_OK)
            status = check_saved(node);
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i].node && node->inputs[i].node->consumers++ == 0)
                push(&pending, node->inputs[i].node);
    }
    return status;
}

static ag_status propagate(struct node *node) {
    const struct derivative *derivative = &node->derivative;
    const struct view *joint[MAX_INPUTS] = {0};
    struct frame frame;
    frame_open(&frame, node->name);
    if (derivative->of_all)
        derivative->of_all(&frame, node, &node->gradient, joint);
    for (int i = 0; i < node->input_count && !frame_failed(&frame); i++) {
        const struct node_input *input = &node->inputs[i];
        if (!input->node)
            continue;
        const struct view *gradient =
            derivative->of_all ? joint[i] : derivative->of_one(&frame, node, i, &node->gradient);
        gradient = op_cast(&frame, op_sum_to_shape(&frame, gradient, &input->shape), input->dtype);
        accumulate(&frame, input->node, op_move(&frame, gradient, input->stream));
    }
    drop_saved(node);
    return frame_close(&frame);
}

ag_status tape_backward(struct node *root, const struct view *seed) {
    static _Thread_local bool running;
    if (running)
        return FAIL(AG_INVALID_ARGUMENT, "backward: a gradient function cannot call it");
    running = true;
    ag_status status = count_consumers(root);
    if (status == AG_OK) {
        struct frame frame;
        frame_open(&frame, "backward");
        accumulate(&frame, root, seed);
        status = frame_close(&frame);
    }
    /* After a failure the walk goes on, to leave the counts at zero. */
    struct node *pending = NULL;
    push(&pending, root);
    for (struct node *node; (node = pop(&pending));) {
        if (node->input_count == 0)
            continue;
        if (status == AG_OK)
            status = propagate(node);
        node_clear_gradient(node);
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i].node && --node->inputs[i].node->consumers == 0)
                push(&pending, node->inputs[i].node);
    }
    running = false;
    return status;
}
