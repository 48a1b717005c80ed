/* The tape: a node for each differentiated operator, holding only what its gradients need. */
#ifndef ANYGPU_AUTOGRAD_TAPE_H
#define ANYGPU_AUTOGRAD_TAPE_H

#include "autograd/tensor.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/reordering.h"
#include "ops/math/fft.h"
#include "ops/math/packed.h"
#include "ops/nn/attention.h"
#include "ops/nn/pointwise_losses.h"
#include "ops/vision/conv.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/pooling.h"
#include "stream/stream.h"

struct node;

/* The places in which most operators save views for their gradients. */
enum { SAVED_FIRST, SAVED_SECOND, SAVED_RESULT, SAVED_COUNT };

/* The gradient of one input. The tape undoes broadcasting, and a change of dtype or device. */
typedef const struct view *gradient_function(struct frame *, const struct node *, int input,
                                             const struct view *gradient);

/* The gradients of all the inputs that need one, for an operator whose gradients share their work.
 */
typedef void joint_gradient_function(struct frame *, const struct node *,
                                     const struct view *gradient,
                                     const struct view *results[MAX_INPUTS]);

/* How a node is differentiated. An operator's node has one of the two functions, and a leaf has
 * neither. */
struct derivative {
    gradient_function *of_one;
    joint_gradient_function *of_all;
    int saved_count;
};

struct node_input {
    struct node *node; /* NULL if this input needs no gradient, and then the rest is not set */
    struct stream *stream;
    ag_dtype dtype;
    struct layout shape;
    int64_t start; /* of a part, in what it was joined into */
};

struct loss_settings {
    ag_reduction reduction;
    enum distance distance;
    double width;
};

struct node {
    atomic_int references;
    const char *name;
    struct derivative derivative;

    struct view *saved; /* the storage is NULL where nothing, or a number, was saved */
    uint64_t *saved_versions;
    bool spent; /* a backward pass has freed what it had saved */

    union {
        enum function pointwise;
        int order[MAX_RANK];
        struct slice slice;
        struct convolution convolution;
        struct pooling pooling;
        struct padding padding;
        struct interpolate_settings interpolate;
        struct grid_sample grid_sample; /* its pointers are not kept */
        struct packed packed;           /* likewise */
        struct fft fft;                 /* likewise */
        double setting;                 /* of an operator that has just one */
        int dimension;
        dimension_set dimensions;
        int64_t groups;
        struct {
            int dimension;
            enum function function;
        } along; /* of a scan or a scatter */
        struct {
            int dimension;
            int64_t shift;
        } roll;
        struct {
            int64_t diagonal;
            bool upper;
        } triangle;
        struct {
            enum reducer reducer;
            dimension_set dimensions;
        } reduction;
        struct {
            int dimension;
            bool logarithm;
        } softmax;
        struct loss_settings loss;
        struct attention attention; /* its pointers are not kept */
        struct {
            ag_gradient_function *function;
            void *context;
        } custom;
    };

    /* The gradient's storage is NULL until one arrives. A leaf keeps its gradient, and other nodes
     * pass theirs on. */
    struct view gradient;
    int consumers; /* during a backward pass: nodes that have yet to add to the gradient */
    struct node *next;

    int input_count;
    struct node_input inputs[];
};

/* A node with one reference and no input that needs a gradient, or NULL if memory ran out. */
struct node *node_create(const char *name, struct derivative derivative, int input_count);
void node_release(struct node *node);                                  /* ignores NULL */
void node_save(struct node *node, int place, const struct view *view); /* ignores NULL */
void node_clear_gradient(struct node *node);

/* The view that was saved in `place`, or NULL if no tensor was. */
static inline const struct view *node_saved(const struct node *node, int place) {
    return node->saved[place].storage ? &node->saved[place] : NULL;
}

static inline bool node_wants(const struct node *node, int input) {
    return input < node->input_count && node->inputs[input].node;
}

static inline bool is_leaf(const ag_tensor *tensor) {
    return tensor->node && tensor->node->input_count == 0;
}

/* The gradient of an operator that only broadcasts, casts or moves its input, all of which the tape
 * undoes. */
gradient_function pass_gradient;

/* Runs the tape backwards from `root`, whose gradient is `seed`. */
ag_status tape_backward(struct node *root, const struct view *seed);

#endif
