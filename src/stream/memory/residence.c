#include "stream/memory/residence.h"

#include "base/arithmetic.h"
#include "base/system.h"
#include "base/text.h"

#include <stdlib.h>

void residence_open(struct residence *residence, struct backend *backend) {
    residence->device = (struct allocator){.backend = backend, .place = ON_DEVICE};
    residence->host = (struct allocator){.backend = backend, .place = ON_HOST};
}

/* The system cannot page spilled memory out, and needs some left. */
void residence_set_limit(struct residence *residence, int64_t bytes) {
    const struct backend *backend = residence->device.backend;
    int64_t whole = host_memory_bytes();
    int64_t taken = backend->shares_host_memory ? smaller(backend->memory_bytes, bytes) : 0;
    allocator_set_limit(&residence->device, bytes);
    allocator_set_limit(&residence->host, clamped(whole / 4 * 3 - taken, 0, whole / 2));
}

void residence_close(struct residence *residence) {
    allocator_free_unused(&residence->device);
    allocator_free_unused(&residence->host);
    free(residence->device.segments.items);
    free(residence->host.segments.items);
}

ag_status residence_trim(struct residence *residence) {
    struct backend *backend = residence->device.backend;
    TRY(backend->functions->wait(backend));
    allocator_free_unused(&residence->device);
    allocator_free_unused(&residence->host);
    return AG_OK;
}

static void give_back(struct allocator *allocator, struct block **block) {
    if (*block)
        allocator_release(allocator, *block);
    *block = NULL;
}

void residence_drop(struct residence *residence, struct storage *storage) {
    give_back(&residence->device, &storage->block);
    give_back(&residence->host, &storage->spilled);
}

static int64_t bytes_of(const struct storage *storage) {
    return round_up(storage->bytes, MEMORY_ALIGNMENT);
}

bool residence_adopt(struct residence *residence, struct storage *storage, struct memory *memory) {
    struct block *block = allocator_adopt(&residence->device, memory, bytes_of(storage), storage);
    if (!block)
        return false;
    residence_drop(residence, storage);
    storage->block = block;
    note_use(storage, ++residence->now);
    return true;
}

static struct binding start_of(const struct block *block) {
    return (struct binding){block->memory, block->offset};
}

/* The planner knows nothing of these copies, so each stands between barriers of its own. */
static ag_status move(struct residence *residence, const struct block *target,
                      const struct block *source) {
    struct backend *backend = residence->device.backend;
    int64_t bytes = bytes_of(source->owner);
    backend->functions->barrier(backend);
    TRY(backend->functions->copy(backend, start_of(target), start_of(source), bytes));
    backend->functions->barrier(backend);
    residence->moved_bytes += bytes;
    return AG_OK;
}

static ag_status take_host_block(struct residence *residence, struct storage *storage) {
    TRY(allocator_take(&residence->host, bytes_of(storage), storage, &storage->spilled));
    if (!residence->told)
        notice("the device's memory is full at %s, so some tensors are kept in host memory, which "
               "is slower",
               size_text(residence->device.reserved_bytes).text);
    residence->told = true;
    return AG_OK;
}

/* Afterwards, `*freed` is the free block that takes in the victims' memory. */
static ag_status evict(struct residence *residence, struct victims victims, struct block **freed) {
    struct backend *backend = residence->device.backend;
    backend->functions->barrier(backend); /* earlier steps of this level may be reading them */
    struct block *block = victims.first;
    for (int64_t end = block->offset + victims.bytes; block && block->offset < end;
         block = block->after) {
        struct storage *storage = block->owner;
        if (storage && !storage->spilled) {
            TRY(take_host_block(residence, storage));
            TRY(move(residence, storage->spilled, block));
        }
        if (storage) {
            block = allocator_give_back(&residence->device, block);
            storage->block = NULL;
        }
        *freed = block;
    }
    return AG_OK;
}

static ag_status take_device_block(struct residence *residence, struct storage *storage) {
    int64_t bytes = bytes_of(storage);
    for (;;) {
        ag_status status = allocator_take(&residence->device, bytes, storage, &storage->block);
        if (status != AG_OUT_OF_MEMORY)
            return status;
        struct victims victims = victims_for(&residence->device, bytes, residence->now);
        struct block *freed = victims.first;
        if (!freed)
            return status;
        TRY(evict(residence, victims, &freed));
        if (freed->bytes >= bytes) {
            allocator_claim(&residence->device, storage->block = freed, bytes, storage);
            return AG_OK;
        }
    }
}

static ag_status find_memory(struct residence *residence, struct storage *storage) {
    ag_status status = take_device_block(residence, storage);
    if (status == AG_OK && storage->spilled)
        return move(residence, storage->block, storage->spilled);
    if (status == AG_OUT_OF_MEMORY)
        status = storage->spilled ? AG_OK : take_host_block(residence, storage);
    if (status != AG_OUT_OF_MEMORY)
        return status;
    return FAIL(status, "out of device memory: %s more is needed, with %s in use and %s spilled",
                size_text(storage->bytes).text, size_text(residence->device.used_bytes).text,
                size_text(residence->host.used_bytes).text);
}

ag_status residence_bind(struct residence *residence, const struct group *group,
                         struct storage *const *storages, struct binding *bindings) {
    residence->now++;
    for (int i = 0; i < group->operand_count; i++)
        if (storages[i])
            note_use(storages[i], residence->now);
    /* A transfer would gain nothing by bringing its storage back. */
    bool stays = is_transfer(group->operation.primitive) && storages[0] && storages[0]->spilled;
    for (int i = 0; i < group->operand_count; i++)
        if (storages[i] && !storages[i]->block && !stays)
            TRY(find_memory(residence, storages[i]));

    for (int i = 0; i < group->operand_count; i++) {
        struct storage *storage = storages[i];
        bindings[i] = storage ? start_of(storage->block ? storage->block : storage->spilled)
                              : (struct binding){0};
        if (storage && storage->block && group->operands[i].written)
            give_back(&residence->host, &storage->spilled); /* it is about to be out of date */
    }
    return AG_OK;
}
