/* The caching allocator: best fit within large segments from the driver, with neighbours merged
 * when they are freed. Only the executor calls it, in launch order, so a block may be handed out
 * again as soon as a barrier follows its last use. */
#ifndef ANYGPU_STREAM_ALLOCATOR_H
#define ANYGPU_STREAM_ALLOCATOR_H

#include "base/array.h"
#include "ir/backend.h"

struct block {
    struct memory *memory;
    int64_t offset, bytes;
    struct storage *owner; /* NULL while it is free */
    bool small;
    bool adopted;                            /* see allocator_adopt */
    struct block *before, *after;            /* in the segment */
    struct block *previous_free, *next_free; /* in the bin */
};

enum { BIN_COUNT = 64 };

struct allocator {
    struct backend *backend;
    enum place place;
    int64_t limit;    /* on reserved_bytes, whatever the driver has */
    int64_t budget;   /* the same, or less if the driver has less */
    double budget_at; /* when the driver was last asked */

    ARRAY(struct block *) segments;   /* the first block of each */
    struct block *bins[2][BIN_COUNT]; /* by `small`, then by the logarithm of the size */
    int64_t used_bytes;
    _Atomic int64_t peak_bytes, reserved_bytes, peak_reserved_bytes, driver_allocations;
};

void allocator_set_limit(struct allocator *allocator, int64_t bytes);

/* Sizes are multiples of MEMORY_ALIGNMENT. AG_OUT_OF_MEMORY if it takes more than the budget, or
 * than the driver gives. */
ag_status allocator_take(struct allocator *allocator, int64_t bytes, struct storage *owner,
                         struct block **taken);
/* Takes the start of a free block that is large enough. */
void allocator_claim(struct allocator *allocator, struct block *block, int64_t bytes,
                     struct storage *owner);
/* Returns the free block of which it is now a part. */
struct block *allocator_give_back(struct allocator *allocator, struct block *block);
/* Makes a segment of memory from elsewhere, as one block. NULL if the budget has no room for it. */
struct block *allocator_adopt(struct allocator *allocator, struct memory *memory, int64_t bytes,
                              struct storage *owner);
/* Gives a block back, or if it was adopted, frees it: the next upload will bring its own. */
void allocator_release(struct allocator *allocator, struct block *block);
/* Returns unused segments to the driver. The device must be idle. */
void allocator_free_unused(struct allocator *allocator);

#endif
