/* Many small allocations that are freed together. A zeroed arena is empty. */
#ifndef ANYGPU_BASE_ARENA_H
#define ANYGPU_BASE_ARENA_H

#include <stddef.h>

struct arena {
    struct arena_chunk *newest;
};

/* Zeroed memory for `count` items, or NULL. */
void *arena_allocate(struct arena *arena, size_t count, size_t item_size);
void *arena_copy(struct arena *arena, const void *items, size_t count, size_t item_size);
void arena_free(struct arena *arena);

#endif
