/* A stream's insides, and what the files that share them ask of each other. */
#ifndef ANYGPU_STREAM_STATE_H
#define ANYGPU_STREAM_STATE_H

#include "stream/casts.h"
#include "stream/checks.h"
#include "stream/generator.h"
#include "stream/recording/recording.h"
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

struct plan_cache {
    struct table table;
    uint64_t generation; /* the stream's, when these were made */
    /* A recording has room for all of its own. */
    int extra_plans;
    size_t extra_key_bytes;
};

struct stream {
    struct backend *backend;
    const char *name;
    void *owner;
    int64_t memory_bytes, most_allocated_bytes;
    bool orphaned; /* it is a GPU's, and this process is a forked child */
    _Atomic int64_t allocated_bytes, plans_made;
    atomic_bool due;
    const void *_Atomic capturer; /* a thread, or NULL */

    pthread_mutex_t lock; /* guards what follows */
    bool fuse;
    bool stopped;
    pthread_t stopper;
    uint64_t serial;
    int64_t new_records, new_work; /* since the last flush */
    uint64_t work, awaited_work;   /* ever queued; and of that, known to be done */
    struct receipt *abandoned;     /* by waits that were interrupted */
    uint64_t seed, random_counter;
    uint64_t late_failures; /* that waits have reported */
    struct recording *capture;
    uint32_t capture_serial;
    uint64_t plan_generation; /* counts the changes that plans do not survive */
    struct plan_cache plans;
    struct cast casts[REMEMBERED_CASTS]; /* the latest first */
    struct guard guard;
    struct checks checks;
    struct worker worker;
};

/* guards.c: the number of this thread's step of an optimizer, or 0. */
uint64_t current_update(void);

/* storage.c: a temporary of a replay. */
ag_status storage_allocate(struct stream *stream, int64_t bytes, struct storage **made);
/* Another thread may have dropped the last reference, and be waiting for the lock to say so. */
bool storage_retain_if_alive(struct storage *storage);

/* flushing.c: until it is given NULL, this thread's flushes keep their plans there. */
void use_plans(struct plan_cache *plans);
/* Starts the groups that are finished, whether or not that is due. */
ag_status stream_flush_finished(struct stream *stream);

/* The rest are called under the lock. */

/* storage.c */
void storage_release_locked(struct storage *storage);

/* backups.c: the storage has some, and is about to be written. */
ag_status copy_first_backup(struct stream *stream, struct storage *original);

/* guards.c */
struct record map_of(const char *name, enum function function, ag_dtype dtype);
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
void evict_plans(struct stream *stream, struct plan_cache *plans);

/* capture.c: what the capturing thread does in place of queueing. */
ag_status capture_record(struct stream *stream, const struct record *record, int64_t work,
                         const struct fault *check);
ag_status capture_inheritance(struct stream *stream, struct storage *heir, struct storage *source);
/* These three are called without the lock. */
ag_status capture_draw(struct stream *stream, const struct draw *draw);
ag_status capture_gradient(struct stream *stream, struct storage *gradient);
void capture_end_of_operator(struct stream *stream);
/* As any thread releases a storage. */
void capture_forget(struct stream *stream, const struct storage *storage);

/* waiting.c. Once the stream has stopped, this fails for all threads but the one that stopped it.
 * The others would be in the driver while that one tears it down. */
ag_status check_turn(const struct stream *stream);
/* These two let go of the lock while they wait, and can be interrupted. */
ag_status await_room(struct stream *stream);
ag_status settle_checks(struct stream *stream);
/* Runs everything and waits, without letting go. The caller may then play the executor. */
ag_status finish_here(struct stream *stream);

#endif
