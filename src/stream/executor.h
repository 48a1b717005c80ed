/* Carries out plans: binds memory, launches, and contains late failures. One thread at a time
 * plays the executor; see worker.h. */
#ifndef ANYGPU_STREAM_EXECUTOR_H
#define ANYGPU_STREAM_EXECUTOR_H

#include "base/arithmetic.h"
#include "stream/memory/residence.h"
#include "stream/memory/spares.h"
#include "stream/timeline.h"

#include <stdalign.h>

/* A flushed queue. Storages and plans travel with it to be freed, so that they go in program order
 * and after their last use. */
struct batch {
    alignas(CACHE_LINE) struct queue queue;
    struct plan *plan;       /* NULL if the queue is empty */
    struct storage *retired; /* released, and not named by the queue */
    struct plan *evicted;
    /* If set, the executor ends by waiting for the device, and puts here the first failure since
     * the last wait. */
    struct failure *outcome;
    int64_t upload_bytes;
    uint64_t replay_mark; /* see struct backend */
    /* Host memory that the executor is done with. Freeing it on the thread that allocated it keeps
     * the two from contending for the heap, which tripled the cost of an operator. */
    ARRAY(void *) garbage;
    ARRAY(struct storage *) spent; /* the same, for storages */
};

/* Frees what a batch has left behind. The caller's thread does this, once the batch has run. */
void batch_tidy(struct batch *batch, struct spares *spares);

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps two threads' lines apart */
struct executor {
    alignas(CACHE_LINE) struct backend *backend;
    struct residence residence;
    struct failure unreported; /* the first failure since the last wait */
    struct timeline timeline;
    int unsubmitted_steps;
    _Atomic int64_t fallbacks;
};

/* Readies the steps of these plans for launching. A plan may be listed twice. */
ag_status executor_prepare(struct executor *executor, struct plan *const *plans, int count);
/* Where another batch `follows` at once, the two may share a submission. */
void executor_run(struct executor *executor, struct batch *batch, bool follows);

#endif
