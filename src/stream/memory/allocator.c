#include "stream/memory/allocator.h"

#include "base/arithmetic.h"
#include "base/system.h"

#include <stdlib.h>

/* Under a low limit, segments are smaller in proportion. */
enum { LARGEST_USUAL_SEGMENT = 32 << 20, FEWEST_SEGMENTS = 16 };
/* Memory that is left for what the driver needs itself, and for the screen. */
enum { MOST_HEADROOM = 256 << 20 };
enum { LONGEST_SEARCH = 32 };

void allocator_set_limit(struct allocator *allocator, int64_t bytes) {
    allocator->limit = allocator->budget = bytes;
    allocator->budget_at = 0;
}

static int64_t usual_segment(const struct allocator *allocator) {
    return clamped((int64_t)1 << log2_up(allocator->limit / (2 * FEWEST_SEGMENTS)),
                   32 * MEMORY_ALIGNMENT, LARGEST_USUAL_SEGMENT);
}

/* Small blocks have segments of their own, or one long-lived scalar would pin a huge segment. */
static bool is_small(const struct allocator *allocator, int64_t bytes) {
    return bytes <= usual_segment(allocator) / 32;
}

static int64_t segment_for(const struct allocator *allocator, int64_t bytes) {
    int64_t usual = usual_segment(allocator);
    return is_small(allocator, bytes) ? usual / 4 : larger(round_up(bytes, usual / 16), usual);
}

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

static struct block *best_fit(struct allocator *allocator, bool small, int64_t bytes) {
    struct block *best = NULL;
    for (int bin = log2_up(bytes); bin < BIN_COUNT && !best; bin++) {
        struct block *block = allocator->bins[small][bin];
        for (int seen = 0; block && seen < LONGEST_SEARCH; seen++, block = block->next_free) {
            if (block->bytes == bytes)
                return block;
            if (block->bytes > bytes && (!best || block->bytes < best->bytes))
                best = block;
        }
    }
    return best;
}

/* Other programs come and go, but asking is slow. */
static void renew_budget(struct allocator *allocator) {
    struct backend *backend = allocator->backend;
    double now = clock_seconds();
    if (allocator->place == ON_HOST || now < allocator->budget_at + 1)
        return;
    int64_t offered = backend->functions->budget(backend, allocator->reserved_bytes);
    allocator->budget =
        smaller(allocator->limit, offered - smaller(backend->memory_bytes / 16, MOST_HEADROOM));
    allocator->budget_at = now;
}

static int64_t room_of(const struct allocator *allocator) {
    int64_t room = allocator->budget - allocator->reserved_bytes;
    return room - room % MEMORY_ALIGNMENT;
}

/* NULL if host memory ran out. */
static struct block *list_segment(struct allocator *allocator, struct memory *memory,
                                  int64_t bytes) {
    struct block *block = ARRAY_RESERVE(&allocator->segments, 1) ? malloc(sizeof *block) : NULL;
    if (!block)
        return NULL;
    *block = (struct block){
        .memory = memory, .bytes = bytes, .small = bytes <= usual_segment(allocator) / 4};
    add_to_bin(allocator, block);
    allocator->segments.items[allocator->segments.count++] = block;
    allocator->reserved_bytes += bytes;
    allocator->peak_reserved_bytes =
        larger(allocator->peak_reserved_bytes, allocator->reserved_bytes);
    allocator->driver_allocations++;
    return block;
}

/* Adds a segment of the size that is `wished`, or else of as little as `bytes`. */
static ag_status add_segment(struct allocator *allocator, int64_t bytes, int64_t wished,
                             struct block **added) {
    struct backend *backend = allocator->backend;
    int64_t size = smaller(smaller(wished, backend->largest_allocation), room_of(allocator));
    if (size < bytes)
        return FAIL(AG_OUT_OF_MEMORY, "the budget is spent");

    struct memory *memory;
    ag_status status = backend->functions->allocate(backend, allocator->place, size, &memory);
    if (status == AG_OUT_OF_MEMORY && size > bytes)
        status = backend->functions->allocate(backend, allocator->place, size = bytes, &memory);
    TRY(status);
    *added = list_segment(allocator, memory, size);
    if (*added)
        return AG_OK;
    backend->functions->free(backend, memory);
    return FAIL_HOST_MEMORY();
}

static bool is_unused_segment(const struct block *first) { return !first->owner && !first->after; }

/* Trades all unused segments for one, so that a loop at its budget soon stops doing this. */
static ag_status merge_unused(struct allocator *allocator, int64_t bytes, struct block **merged) {
    int64_t unused = 0;
    for (int i = 0; i < allocator->segments.count; i++)
        if (is_unused_segment(allocator->segments.items[i]))
            unused += allocator->segments.items[i]->bytes;
    if (unused == 0 || room_of(allocator) + unused < bytes)
        return AG_OUT_OF_MEMORY;
    TRY(allocator->backend->functions->wait(allocator->backend));
    allocator_free_unused(allocator);
    return add_segment(allocator, bytes, larger(unused, bytes), merged);
}

/* Tensors that keep growing leave behind segments that none will fit again. */
static bool is_hoarding(const struct allocator *allocator, int64_t bytes) {
    int64_t needed = larger(allocator->peak_bytes, allocator->used_bytes + bytes);
    return allocator->reserved_bytes + bytes > 2 * needed + 4 * usual_segment(allocator);
}

static ag_status find_free_block(struct allocator *allocator, int64_t bytes, struct block **found) {
    bool small = is_small(allocator, bytes);
    if ((*found = best_fit(allocator, small, bytes)))
        return AG_OK;
    renew_budget(allocator);
    if (!small && is_hoarding(allocator, bytes) && merge_unused(allocator, bytes, found) == AG_OK)
        return AG_OK;
    ag_status status = add_segment(allocator, bytes, segment_for(allocator, bytes), found);
    if (status != AG_OUT_OF_MEMORY)
        return status;
    *found = best_fit(allocator, !small, bytes);
    return *found ? AG_OK : merge_unused(allocator, bytes, found);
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

void allocator_claim(struct allocator *allocator, struct block *block, int64_t bytes,
                     struct storage *owner) {
    remove_from_bin(allocator, block);
    split(allocator, block, bytes);
    block->owner = owner;
    allocator->used_bytes += block->bytes;
    if (allocator->used_bytes > allocator->peak_bytes)
        allocator->peak_bytes = allocator->used_bytes;
}

ag_status allocator_take(struct allocator *allocator, int64_t bytes, struct storage *owner,
                         struct block **taken) {
    struct block *block;
    TRY(find_free_block(allocator, bytes, &block));
    allocator_claim(allocator, block, bytes, owner);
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

struct block *allocator_give_back(struct allocator *allocator, struct block *block) {
    allocator->used_bytes -= block->bytes;
    block->owner = NULL;
    block->adopted = false;
    if (block->after && !block->after->owner) {
        remove_from_bin(allocator, block->after);
        absorb_next(block);
    }
    if (block->before && !block->before->owner) {
        block = block->before;
        remove_from_bin(allocator, block);
        absorb_next(block);
    }
    add_to_bin(allocator, block);
    return block;
}

struct block *allocator_adopt(struct allocator *allocator, struct memory *memory, int64_t bytes,
                              struct storage *owner) {
    renew_budget(allocator);
    struct block *block =
        bytes <= room_of(allocator) ? list_segment(allocator, memory, bytes) : NULL;
    if (block) {
        allocator_claim(allocator, block, bytes, owner);
        block->adopted = true;
    }
    return block;
}

/* Frees the unused segments, or `only` that one unless it is NULL. */
static void free_segments(struct allocator *allocator, const struct block *only) {
    int kept = 0;
    for (int i = 0; i < allocator->segments.count; i++) {
        struct block *block = allocator->segments.items[i];
        if (only ? block != only : !is_unused_segment(block)) {
            allocator->segments.items[kept++] = block;
            continue;
        }
        remove_from_bin(allocator, block);
        allocator->backend->functions->free(allocator->backend, block->memory);
        allocator->reserved_bytes -= block->bytes;
        free(block);
    }
    allocator->segments.count = kept;
}

void allocator_release(struct allocator *allocator, struct block *block) {
    bool was_adopted = block->adopted;
    block = allocator_give_back(allocator, block);
    if (was_adopted)
        free_segments(allocator, block);
}

void allocator_free_unused(struct allocator *allocator) { free_segments(allocator, NULL); }
