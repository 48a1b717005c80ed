/* A stream's insides, and what the files that share them ask of each other. */
#ifndef ANYGPU_STREAM_STATE_H
#define ANYGPU_STREAM_STATE_H

#include "stream/stream.h"
#include "stream/worker.h"

enum {
    /* In the units of stream_append. Even a slow device does this much in a fraction of a second.
     */
    BRIEF_WORK = 1 << 24,
    FAULT_CODES = 256,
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
    uint64_t fault_count;
    struct fault faults[FAULT_CODES];
    struct worker worker;
};

/* These are called under the lock. */

/* flushing.c */
ag_status plan_open_batch(struct stream *stream, bool everything);
void evict_oldest_plan(struct stream *stream);

/* waiting.c. Once the stream has stopped, this fails for all threads but the one that stopped it.
 * The others would be in the driver while that one tears it down. */
ag_status check_turn(const struct stream *stream);
/* This one lets go of the lock while it waits, and can be interrupted. */
ag_status await_room(struct stream *stream);
/* Runs everything and waits, without letting go. The caller may then play the executor. */
ag_status finish_here(struct stream *stream);

#endif
