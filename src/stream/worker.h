/* The thread that executes batches while the caller records the next ones. Its functions are
 * called under the stream's lock, except where noted. While it is idle, the caller may play the
 * executor itself. */
#ifndef ANYGPU_STREAM_WORKER_H
#define ANYGPU_STREAM_WORKER_H

#include "stream/executor.h"

#include <pthread.h>

enum {
    /* One is being recorded. With many in flight, the caller gains on the device during a model's
     * heavy layers what it loses during the light ones, and new kernels compile together. */
    BATCH_COUNT = 64,
    /* The bound on the snapshots in one batch, and again in all that are in flight. */
    MAX_UPLOAD_BYTES = 256 << 20,
};

struct worker {
    struct executor executor;
    struct batch batches[BATCH_COUNT];
    /* Counts of batches. Each is written by one thread and polled by the other. */
    alignas(CACHE_LINE) _Atomic uint64_t finished;
    alignas(CACHE_LINE) _Atomic uint64_t handed_over;
    atomic_bool stopping;
    bool running;
    bool polls;           /* there is a core to spare for waiting */
    uint64_t collected;   /* finished batches whose garbage has been freed */
    int64_t upload_bytes; /* of those handed over since */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    alignas(CACHE_LINE) struct spares spares;
};

ag_status worker_start(struct worker *worker, struct backend *backend);
/* Ends the worker after the batch in hand. The rest run on the thread of whoever next waits for
 * them. */
void worker_stop(struct worker *worker);
/* Forgets the worker in a forked child, which has no such thread. The worker was idle at the fork.
 */
void worker_forget_thread(struct worker *worker);

static inline struct batch *worker_open_batch(struct worker *worker) {
    return &worker->batches[atomic_load_explicit(&worker->handed_over, memory_order_relaxed) %
                            BATCH_COUNT];
}

/* Whether more work may be put in flight, as the next two do. */
bool worker_has_room(struct worker *worker);

static inline struct batch *worker_next_batch(struct worker *worker) {
    return &worker->batches[(worker->handed_over + 1) % BATCH_COUNT];
}

/* Gives the open batch to the worker, and opens the next. */
void worker_hand_over(struct worker *worker);

/* Whether so many batches have finished. */
bool worker_has_finished(struct worker *worker, uint64_t count);
/* Waits a twentieth of a second at most for that, and needs no lock. */
bool worker_await_briefly(struct worker *worker, uint64_t count);
void worker_await_idle(struct worker *worker);

/* Waits for the worker, then executes the open batch on this thread, which saves a read two
 * hand-overs. The batch stays open, to be reset. */
void worker_run_here(struct worker *worker);

#endif
