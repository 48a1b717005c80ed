#include "base/arena.h"

#include "base/arithmetic.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 16 << 10 };

struct arena_chunk {
    struct arena_chunk *older;
    int64_t used, capacity;
    alignas(max_align_t) char bytes[];
};

void *arena_allocate(struct arena *arena, size_t count, size_t item_size) {
    int64_t bytes = round_up((int64_t)(count * item_size), alignof(max_align_t));
    struct arena_chunk *chunk = arena->newest;
    if (!chunk || chunk->capacity - chunk->used < bytes) {
        int64_t capacity = larger(bytes, CHUNK_BYTES);
        chunk = malloc(sizeof *chunk + (size_t)capacity);
        if (!chunk)
            return NULL;
        *chunk = (struct arena_chunk){.older = arena->newest, .capacity = capacity};
        arena->newest = chunk;
    }
    void *memory = chunk->bytes + chunk->used;
    chunk->used += bytes;
    return memset(memory, 0, (size_t)bytes);
}

void *arena_copy(struct arena *arena, const void *items, size_t count, size_t item_size) {
    void *copy = arena_allocate(arena, count, item_size);
    return copy ? memcpy(copy, items, count * item_size) : NULL;
}

void arena_free(struct arena *arena) {
    while (arena->newest) {
        struct arena_chunk *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
}
