/* A device's one in-order queue of work. Any thread may call these. */
#ifndef ANYGPU_STREAM_STREAM_H
#define ANYGPU_STREAM_STREAM_H

#include "ir/backend.h"
#include "stream/queue.h"

/* Takes over the back end, also on failure. `name` and `owner` are only handed back. */
ag_status stream_create(struct backend *backend, const char *name, void *owner,
                        struct stream **created);
/* Lets the work in flight finish, and stops the worker. The stream still works after this. */
void stream_stop(struct stream *stream);
/* Every storage must have been released. */
void stream_destroy(struct stream *stream);

const char *stream_name(const struct stream *stream);
void *stream_owner(const struct stream *stream);
const struct backend *stream_backend(const struct stream *stream);
int64_t stream_statistic(struct stream *stream, ag_statistic statistic);

/* Unfused, each primitive runs alone, which is the oracle for the planner. Waits. */
ag_status stream_set_fusion(struct stream *stream, bool fuse);

/* For the self-test, before the stream is shared. Waits. */
ag_status stream_set_capabilities(struct stream *stream, capability_set capabilities,
                                  bool on_trial);

/* `work` is roughly the elements moved, or the multiplications over 64. */
ag_status stream_append(struct stream *stream, const struct record *record, int64_t work);
/* Appends a download and waits, so that the destination cannot outlive the call in the queue. */
ag_status stream_append_and_wait(struct stream *stream, const struct record *record);

/* If enough is queued, starts the groups that are finished. Call it when temporaries have been
 * released: one that is still alive has to be written to memory. */
ag_status stream_flush_if_due(struct stream *stream);

ag_status stream_wait(struct stream *stream);
ag_status stream_empty_cache(struct stream *stream);
/* The same, and the peak starts again. */
ag_status stream_forget_memory(struct stream *stream);

/* What to report if a gather meets a bad index. The strings live for ever. */
struct fault {
    const char *name;
    int64_t extent;
    const char *complaint; /* unless it is NULL, the index stands for a bad value */
};
uint32_t stream_fault_code(struct stream *stream, struct fault fault);

/* Reserves `count` positions in the device's sequence of random numbers. */
void stream_reserve_random(struct stream *stream, int64_t count, uint64_t *seed, uint64_t *first);
void stream_seed(struct stream *stream, uint64_t seed);

#endif
