/* Chooses which storages leave the device. Time is counted in steps, and what the step `now` uses
 * is never chosen. */
#ifndef ANYGPU_STREAM_VICTIMS_H
#define ANYGPU_STREAM_VICTIMS_H

#include "stream/memory/allocator.h"
#include "stream/storage.h"

/* Uses often come in bursts, so a long gap is forgotten slowly. */
static inline void note_use(struct storage *storage, int64_t now) {
    if (storage->last_use == now)
        return;
    int64_t gap = storage->last_use ? now - storage->last_use : 0, fading = storage->period * 3 / 4;
    storage->period = gap > fading ? gap : fading;
    storage->last_use = now;
}

/* Neighbours in a segment, some perhaps free. `first` is NULL if none were found. */
struct victims {
    struct block *first;
    int64_t bytes;
};

/* The cheapest that hold `bytes` together. If no segment has such a run, the cheapest whole
 * segment, so that the allocator can trade it for a larger one. */
struct victims victims_for(const struct allocator *allocator, int64_t bytes, int64_t now);

#endif
