/* A stream's insides, and what the files that share them ask of each other. */
#ifndef ANYGPU_STREAM_STATE_H
#define ANYGPU_STREAM_STATE_H

#include "stream/casts.h"
#include "stream/checks.h"
#include "stream/stream.h"
#include "stream/worker.h"

enum {
    /* In the units of stream_append. Even a slow device does this much in a fraction of a second.
     */
    BRIEF_WORK = 1 << 24,
};

/* See guards.c. */
struct guard {
    struct check_set checks;
    struct view verdict; /* whether any of them has failed; without a storage until it is needed */
    uint64_t last_fault, next_check_then; /* that kept a write out, and when it first did */
};

struct stream {
    struct backend *backend;
    const char *name;
    void *owner;
    int64_t memory_bytes, most_allocated_bytes;
    bool orphaned; /* it is a GPU's, and this process is a forked child */
    _Atomic int64_t allocated_bytes, plans_made;
    atomic_bool due;

    pthread_mutex_t lock; /* guards what follows */
    bool fuse;
    bool stopped;
    pthread_t stopper;
    uint64_t serial;
    int64_t new_records, new_work; /* since the last flush */
    uint64_t work, awaited_work;   /* ever queued; and of that, known to be done */
    struct receipt *abandoned;     /* by waits that were interrupted */
    uint64_t seed, random_counter;
    struct table plans;
    struct cast casts[REMEMBERED_CASTS]; /* the latest first */
    struct guard guard;
    struct checks checks;
    struct worker worker;
};

/* guards.c: the number of this thread's step of an optimizer, or 0. */
uint64_t current_update(void);

/* The rest are called under the lock. */

/* storage.c */
void storage_release_locked(struct storage *storage);

/* guards.c */
bool is_guarded(const struct record *record);
/* Adds the taint of the gradients of this thread's optimizer step, if it is in one. */
void guard_join_gradients(struct stream *stream, struct taint *taint);
ag_status append_guarded(struct stream *stream, const struct record *record, int64_t work,
                         const struct taint *taint);
void guard_forget_verdict(struct stream *stream);

/* flushing.c. This one may let go of the lock. */
ag_status flush_if_full(struct stream *stream);
ag_status append_to_queue(struct stream *stream, const struct record *record, int64_t work);
ag_status plan_open_batch(struct stream *stream, bool everything);
void evict_oldest_plan(struct stream *stream);

/* waiting.c. Once the stream has stopped, this fails for all threads but the one that stopped it.
 * The others would be in the driver while that one tears it down. */
ag_status check_turn(const struct stream *stream);
/* These two let go of the lock while they wait, and can be interrupted. */
ag_status await_room(struct stream *stream);
ag_status settle_checks(struct stream *stream);
/* Runs everything and waits, without letting go. The caller may then play the executor. */
ag_status finish_here(struct stream *stream);

#endif
