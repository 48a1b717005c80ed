#include "stream/allocator.h"

#include "base/arithmetic.h"

#include <stdlib.h>

/* Small blocks have segments of their own, or one long-lived scalar would pin a huge segment. */
enum {
    SMALL_BLOCK = 1 << 20,
    SMALL_SEGMENT = 8 << 20,
    LARGE_SEGMENT = 32 << 20,
    SEGMENT_GRANULE = 2 << 20,
};

static struct block **bin_of(struct allocator *allocator, const struct block *block) {
    return &allocator->bins[block->small][log2_up(block->bytes)];
}

static void add_to_bin(struct allocator *allocator, struct block *block) {
    struct block **bin = bin_of(allocator, block);
    block->previous_free = NULL;
    block->next_free = *bin;
    if (*bin)
        (*bin)->previous_free = block;
    *bin = block;
}

static void remove_from_bin(struct allocator *allocator, struct block *block) {
    *(block->previous_free ? &block->previous_free->next_free : bin_of(allocator, block)) =
        block->next_free;
    if (block->next_free)
        block->next_free->previous_free = block->previous_free;
}

static struct block *best_fit(struct allocator *allocator, int64_t bytes) {
    struct block **bins = allocator->bins[bytes <= SMALL_BLOCK], *best = NULL;
    for (int bin = log2_up(bytes); bin < BIN_COUNT && !best; bin++) {
        for (struct block *block = bins[bin]; block; block = block->next_free) {
            if (block->bytes == bytes)
                return block;
            if (block->bytes > bytes && (!best || block->bytes < best->bytes))
                best = block;
        }
    }
    return best;
}

static ag_status add_segment(struct allocator *allocator, int64_t bytes, struct block **added) {
    struct backend *backend = allocator->backend;
    bool small = bytes <= SMALL_BLOCK;
    int64_t size = small ? SMALL_SEGMENT : larger(round_up(bytes, SEGMENT_GRANULE), LARGE_SEGMENT);
    size = larger(smaller(size, backend->largest_allocation), bytes);

    struct memory *memory;
    ag_status status = backend->functions->allocate(backend, size, &memory);
    if (status == AG_OUT_OF_MEMORY) {
        TRY(allocator_trim(allocator));
        size = bytes;
        status = backend->functions->allocate(backend, size, &memory);
    }
    if (status == AG_OUT_OF_MEMORY)
        return FAIL(status, "out of device memory: %.1f MB more is needed, with %.1f MB in use",
                    (double)bytes / 1e6, (double)allocator->used_bytes / 1e6);
    TRY(status);

    struct block *block = malloc(sizeof *block);
    if (!block) {
        backend->functions->free(backend, memory);
        return FAIL_HOST_MEMORY();
    }
    *block = (struct block){.memory = memory, .bytes = size, .small = small};
    add_to_bin(allocator, block);
    allocator->reserved_bytes += size;
    allocator->driver_allocations++;
    *added = block;
    return AG_OK;
}

/* Without host memory for the remainder, the block simply stays larger than it need be. */
static void split(struct allocator *allocator, struct block *block, int64_t bytes) {
    struct block *rest = block->bytes > bytes ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    *rest = *block;
    rest->offset += bytes;
    rest->bytes -= bytes;
    rest->before = block;
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->bytes = bytes;
    add_to_bin(allocator, rest);
}

ag_status allocator_take(struct allocator *allocator, int64_t bytes, struct block **taken) {
    bytes = round_up(bytes, MEMORY_ALIGNMENT);
    struct block *block = best_fit(allocator, bytes);
    if (!block)
        TRY(add_segment(allocator, bytes, &block));
    remove_from_bin(allocator, block);
    split(allocator, block, bytes);
    block->in_use = true;
    allocator->used_bytes += block->bytes;
    if (allocator->used_bytes > allocator->peak_bytes)
        allocator->peak_bytes = allocator->used_bytes;
    *taken = block;
    return AG_OK;
}

static void absorb_next(struct block *block) {
    struct block *next = block->after;
    block->bytes += next->bytes;
    block->after = next->after;
    if (block->after)
        block->after->before = block;
    free(next);
}

void allocator_give_back(struct allocator *allocator, struct block *block) {
    allocator->used_bytes -= block->bytes;
    block->in_use = false;
    if (block->after && !block->after->in_use) {
        remove_from_bin(allocator, block->after);
        absorb_next(block);
    }
    if (block->before && !block->before->in_use) {
        block = block->before;
        remove_from_bin(allocator, block);
        absorb_next(block);
    }
    add_to_bin(allocator, block);
}

static void trim_bin(struct allocator *allocator, struct block *block) {
    for (struct block *next; block; block = next) {
        next = block->next_free;
        if (block->before || block->after)
            continue;
        remove_from_bin(allocator, block);
        allocator->backend->functions->free(allocator->backend, block->memory);
        allocator->reserved_bytes -= block->bytes;
        free(block);
    }
}

void allocator_free_unused(struct allocator *allocator) {
    for (int small = 0; small < 2; small++)
        for (int bin = 0; bin < BIN_COUNT; bin++)
            trim_bin(allocator, allocator->bins[small][bin]);
}

ag_status allocator_trim(struct allocator *allocator) {
    TRY(allocator->backend->functions->wait(allocator->backend));
    allocator_free_unused(allocator);
    return AG_OK;
}
