#ifndef ANYGPU_STREAM_STORAGE_H
#define ANYGPU_STREAM_STORAGE_H

#include "stream/taint.h"
#include "stream/view.h"

#include <stdatomic.h>

enum { CAST_RESULT = 1, CAST_BYPASSED = 2, CAST_CODES = 4 }; /* see casts.h */

/* A run of bytes on a device. It has no memory until a kernel needs some. */
struct storage {
    struct stream *stream;
    int64_t bytes;
    atomic_int references;
    _Atomic uint64_t version;  /* counts writes, so that autograd can tell that a value is gone */
    _Atomic uint64_t rewrites; /* counts the writes that autograd has differentiated */
    _Atomic uint64_t update;   /* the optimizer's step that made it or descends along it, or 0 */
    atomic_bool guarded;       /* see guards.h */
    bool counted;              /* among the stream's allocated bytes */

    /* Guarded by the stream's lock. */
    uint64_t queue_serial; /* of the last queue that named it, or 0 */
    int slot;              /* its number in that queue */
    bool ever_queued;      /* set once, so the last owner may read it without the lock */
    bool released;
    _Atomic uint8_t cast_role; /* which may be read without the lock */
    atomic_bool is_replayed;   /* each replay makes it anew, so it has no older value to keep */
    uint32_t capture_serial;   /* of the last capture that made or named it */
    int capture_slot;          /* its number there, or NO_SLOT */
    struct storage *next_retired;
    struct backup *backups; /* that the next write must copy first */
    struct taint taint;
    int waiting_place; /* in the list of checks.h, while it has pending checks */

    /* The executor's alone. */
    struct block *block;      /* on the device */
    struct block *spilled;    /* on the host; where both are set, they hold the same */
    int64_t last_use, period; /* in steps; see victims.h */
    uint64_t first_written;   /* the serial of that queue, or 0 */
    struct failure *poison;   /* why its contents are not valid; owned */
};

static inline struct stream *view_stream(const struct view *view) {
    return view->storage ? view->storage->stream : NULL;
}

enum fate {
    STORED,
    WIDENED,    /* from 16 bits, and likely to be fused away, so it may be twice the memory limit */
    FUSED_AWAY, /* so it may have any size */
};

/* Gives the view, whose dtype and dense layout are set, a new storage with one reference.
 *
 * It counts as allocated once it is retained. Until then it is an operator's temporary, which has
 * memory only from its first use to its last, if at all. */
ag_status view_allocate(struct view *view, struct stream *stream, enum fate fate);

/* These two ignore NULL. */
void storage_retain(struct storage *storage);
void storage_release(struct storage *storage);

/* During a capture, any storage may turn out to be. */
bool storage_is_tainted(const struct storage *storage);
/* From now on `heir` is taken to have been computed from `source`, which has the same stream. */
ag_status storage_inherit_taint(struct storage *heir, struct storage *source);

#endif
