/* How far a run has got, which is what its checkpoint holds beside the library's state. */
#ifndef EXAMPLES_MNIST_HISTORY_H
#define EXAMPLES_MNIST_HISTORY_H

#include <anygpu/anygpu.h>

struct history {
    uint64_t seed, epochs;
    float *losses; /* evenly spread over the epochs */
    size_t count;
};

void history_add(struct history *history, double loss);

/* These exit with a message on a failure. */
void history_save(const struct history *, ag_model *, ag_optimizer *, const char *path);
struct history history_resume(ag_model *, ag_optimizer *, const char *path);

#endif
