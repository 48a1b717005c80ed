/* Where the bytes of each storage are: on the device or, past its budget, spilled to the host's
 * memory. The device copies them itself, in launch order, so the host never waits for that. Only
 * the executor calls these. */
#ifndef ANYGPU_STREAM_RESIDENCE_H
#define ANYGPU_STREAM_RESIDENCE_H

#include "stream/memory/victims.h"

struct residence {
    struct allocator device, host;
    int64_t now; /* counts steps, from 1 */
    _Atomic int64_t moved_bytes;
    bool told;
};

void residence_open(struct residence *residence, struct backend *backend);
/* On the device's memory. Call it before any other. */
void residence_set_limit(struct residence *residence, int64_t bytes);
/* Every storage has been dropped, and the device is idle. */
void residence_close(struct residence *residence);

/* Finds memory for the operands of a step, whose storages may be NULL, and binds their first bytes.
 * Those that do not fit on the device are bound on the host, where kernels reach them over the bus.
 * So the first operands should be those that are read most. */
ag_status residence_bind(struct residence *residence, const struct group *group,
                         struct storage *const *storages, struct binding *bindings);

/* Makes memory that holds new contents for the whole storage its own, in place of any that it has.
 * False, with nothing changed, if the budget has no room for it. */
bool residence_adopt(struct residence *residence, struct storage *storage, struct memory *memory);

/* Frees the storage's memory, wherever it is. */
void residence_drop(struct residence *residence, struct storage *storage);

/* Waits for the device, and returns unused memory to the driver. */
ag_status residence_trim(struct residence *residence);

#endif
