/* The tape: a node for each differentiated operator, holding only what its gradients need. */
#ifndef ANYGPU_AUTOGRAD_TAPE_H
#define ANYGPU_AUTOGRAD_TAPE_H

#include "autograd/tensor.h"
#include "ops/images.h"
#include "ops/pointwise.h"
#include "ops/pointwise_losses.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "stream/stream.h"

struct node;

/* The gradient of one input. The tape undoes broadcasting, and a change of dtype or device. */
typedef const struct view *gradient_function(struct frame *, const struct node *, int input,
                                             const struct view *gradient);

struct node_input {
    struct node *node; /* NULL if this input needs no gradient, and then the rest is not set */
    struct stream *stream;
    ag_dtype dtype;
    struct layout shape;
};

struct node {
    atomic_int references;
    const char *name;
    gradient_function *function; /* NULL for a leaf */
    struct node_input inputs[MAX_INPUTS];

    struct view saved[SAVED_COUNT];
    uint64_t saved_versions[SAVED_COUNT];
    bool spent; /* a backward pass has freed what it had saved */

    union {
        enum function pointwise;
        int order[MAX_RANK];
        struct slice slice;
        struct image_settings image;
        double probability;
        struct {
            enum reducer reducer;
            dimension_set dimensions;
        } reduction;
        struct {
            int dimension;
            bool logarithm;
        } softmax;
        struct {
            enum distance distance;
            ag_reduction reduction;
        } loss;
    };

    /* Its storage is NULL while there is none. A leaf keeps its gradient; others pass it on. */
    struct view gradient;
    int consumers; /* during a backward pass: nodes that have yet to add to the gradient */
    struct node *next;
};

/* With one reference and no inputs, or NULL. */
struct node *node_create(const char *name, gradient_function *function);
void node_release(struct node *node); /* ignores NULL */
void node_save(struct node *node, enum saved place, const struct view *view);
void node_clear_gradient(struct node *node);

static inline bool is_leaf(const ag_tensor *tensor) {
    return tensor->node && !tensor->node->function;
}

/* For operators whose gradient is only what the tape undoes by itself. */
gradient_function pass_gradient;

/* Runs the tape backwards from `root`, whose gradient is `seed`. */
ag_status tape_backward(struct node *root, const struct view *seed);

#endif
