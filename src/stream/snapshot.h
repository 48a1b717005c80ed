/* The copy that an upload takes of the caller's bytes, so that it can return at once. With unified
 * memory a large one is made in memory of the device. If it fills a storage, that memory becomes
 * the storage's own, and the bytes are never copied again. */
#ifndef ANYGPU_STREAM_SNAPSHOT_H
#define ANYGPU_STREAM_SNAPSHOT_H

#include "ir/backend.h"

struct snapshot {
    struct memory *memory; /* which holds the bytes, unless it is NULL */
    uint8_t bytes[];
};

static inline const void *snapshot_bytes(const struct snapshot *snapshot) {
    return snapshot->memory ? (const void *)snapshot->memory->mapped : snapshot->bytes;
}

ag_status snapshot_take(struct backend *backend, ag_dtype dtype, const void *source, int64_t bytes,
                        struct snapshot **taken);
void snapshot_free(struct backend *backend, struct snapshot *snapshot);

#endif
