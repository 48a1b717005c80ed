/* Layers of the kinds that models have, for checking and timing a GPU's kernels. */
#ifndef ANYGPU_TUNING_LAYERS_H
#define ANYGPU_TUNING_LAYERS_H

#include "ops/core/frame.h"

enum { MAX_LAYER_INPUTS = 3, MAX_LAYER_RESULTS = 4, MAX_LAYERS = 32 };

/* Which kernels a layer is there for. They are bits, so that they make sets. */
enum subject { PRODUCTS = 1, CONVOLUTIONS = 2, ATTENTION = 4, OTHERS = 8, ALL_SUBJECTS = 15 };
enum { SUBJECT_COUNT = 4 };

struct layer;

struct layer_kind {
    enum subject subject;
    int batched_inputs; /* the first so many have the batch as their first dimension */
    void (*run)(struct frame *, const struct layer *, const struct view *const *inputs,
                const struct view **results);
};

struct layer {
    const char *name;
    const struct layer_kind *kind;
    int sizes[MAX_LAYER_INPUTS][4]; /* of each input, up to a zero */
    int permuted; /* a bit for each input that lies transposed, or has its channels last */
    bool trains;  /* it makes its gradients too */
    bool grows;   /* a fast GPU is given a larger batch */
    int stride;
};

/* Each list ends with a layer that has no name. The first is small, with ragged edges, so that the
 * CPU can repeat it. The second has the sizes of real models. */
extern const struct layer small_layers[], model_layers[];

/* A layer, ready to run. */
struct exercise {
    const struct layer *layer;
    ag_dtype dtype;
    int batches; /* how many times the layer's own */
};

struct tensors {
    const struct view *items[MAX_LAYER_RESULTS]; /* NULL where there is none */
};

/* The inputs are random, and the same on every device. Each of these starts the work that it
 * queues. */
struct tensors exercise_inputs(struct frame *frame, struct stream *stream,
                               const struct exercise *exercise);
struct tensors exercise_run(struct frame *frame, const struct exercise *exercise,
                            const struct tensors *inputs);
struct tensors exercise_results(struct frame *frame, struct stream *stream,
                                const struct exercise *exercise);

/* Whether the results differ by no more than rounding does. They may be on two devices. */
bool results_agree(struct frame *frame, ag_dtype dtype, const struct tensors *actual,
                   const struct tensors *expected);

#endif
