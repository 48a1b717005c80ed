/* The caching allocator: best fit within large segments from the driver, with neighbours merged
 * when they are freed. Only the executor calls it, in launch order, so a block may be handed out
 * again as soon as a barrier follows its last use. */
#ifndef ANYGPU_STREAM_ALLOCATOR_H
#define ANYGPU_STREAM_ALLOCATOR_H

#include "ir/backend.h"

struct block {
    struct memory *memory;
    int64_t offset, bytes;
    bool in_use, small;
    struct block *before, *after;            /* in the segment */
    struct block *previous_free, *next_free; /* in the bin */
};

enum { BIN_COUNT = 64 };

struct allocator {
    struct backend *backend;
    struct block *bins[2][BIN_COUNT]; /* by `small`, then by the logarithm of the size */
    int64_t used_bytes;
    _Atomic int64_t peak_bytes, reserved_bytes, driver_allocations;
};

ag_status allocator_take(struct allocator *allocator, int64_t bytes, struct block **taken);
void allocator_give_back(struct allocator *allocator, struct block *block);
/* Returns unused segments to the driver. The device must be idle. */
void allocator_free_unused(struct allocator *allocator);
/* Waits for the device first. */
ag_status allocator_trim(struct allocator *allocator);

#endif
