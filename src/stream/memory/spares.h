/* Storages that are done with, kept for the next results. The heap would look at each one's
 * neighbours to free it, and those are often in the cache of the worker's core. */
#ifndef ANYGPU_STREAM_SPARES_H
#define ANYGPU_STREAM_SPARES_H

#include "stream/storage.h"

enum { MAX_SPARES = 4096 };

/* Any thread may use it. One that finds another doing so turns to the heap, and never waits. */
struct spares {
    atomic_bool busy;
    int count;
    struct storage *items[MAX_SPARES];
};

/* Uninitialized, or NULL if memory ran out. It may be freed. */
struct storage *spares_take(struct spares *spares);
/* Frees those that do not fit. */
void spares_add(struct spares *spares, struct storage *const *storages, int count);
void spares_free(struct spares *spares);

#endif
