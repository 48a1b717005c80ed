/* A source of positions in a random sequence. */
#ifndef ANYGPU_STREAM_GENERATOR_H
#define ANYGPU_STREAM_GENERATOR_H

#include "stream/view.h"

struct generator {
    struct stream *stream;
    /* Gives the seed, and the first of `count` counters that nothing else will get. A negative
     * count gives some back. */
    void (*reserve)(void *state, int64_t count, uint64_t *seed, uint64_t *first);
    void *state; /* it must outlive any recording that draws from it */
};

/* A map of one of the random rows of ir/functions.def, at counters that have been reserved. */
struct draw {
    const char *name;
    enum function function;
    const struct generator *generator;
    uint64_t seed, first;
    const struct view *positions, *output;
};

#endif
