#include "stream/snapshot.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

ag_status snapshot_take(struct backend *backend, ag_dtype dtype, const void *source, int64_t bytes,
                        struct snapshot **taken) {
    TRY(backend_check(backend)); /* a forked child must not call the driver */
    struct memory *memory = NULL;
    if (backend->maps_memory && bytes >= backend->profile.mapped_snapshot_bytes &&
        backend->functions->allocate(backend, ON_DEVICE, round_up(bytes, MEMORY_ALIGNMENT),
                                     &memory) != AG_OK)
        memory = NULL;
    struct snapshot *snapshot = malloc(sizeof *snapshot + (memory ? 0 : (size_t)bytes));
    if (!snapshot) {
        if (memory)
            backend->functions->free(backend, memory);
        return FAIL_HOST_MEMORY();
    }
    snapshot->memory = memory;
    uint8_t *copy =
        memcpy(memory ? (uint8_t *)memory->mapped : snapshot->bytes, source, (size_t)bytes);
    for (int64_t i = 0; dtype == AG_BOOL && i < bytes; i++)
        copy[i] = copy[i] != 0;
    *taken = snapshot;
    return AG_OK;
}

void snapshot_free(struct backend *backend, struct snapshot *snapshot) {
    if (snapshot->memory)
        backend->functions->free(backend, snapshot->memory);
    free(snapshot);
}
