/* A device's one in-order queue of work. Any thread may call these. */
#ifndef ANYGPU_STREAM_STREAM_H
#define ANYGPU_STREAM_STREAM_H

#include "ir/backend.h"
#include "stream/queue.h"

/* Takes over the back end, also on failure. `name` and `owner` are only handed back. */
ag_status stream_create(struct backend *backend, const char *name, void *owner,
                        struct stream **created);
/* For the end of the process: stops the worker, and lets what the device has begun finish. The rest
 * stays queued, unless it has checks to settle. The stream still works for this thread. */
void stream_stop(struct stream *stream);
/* Every storage must have been released. */
void stream_destroy(struct stream *stream);

/* Around a fork, for a stream whose memory the child inherits. */
void stream_before_fork(struct stream *stream);
void stream_after_fork(struct stream *stream, bool in_child);
/* In the child, for any other. All but releasing then fails, as `refuse_forked_child` does. */
void stream_orphan(struct stream *stream);
bool stream_is_orphaned(const struct stream *stream);
ag_status refuse_forked_child(void);

const char *stream_name(const struct stream *stream);
void *stream_owner(const struct stream *stream);
const struct backend *stream_backend(const struct stream *stream);
/* The device's, or the limit if that is less. */
int64_t stream_memory_bytes(const struct stream *stream);
int64_t stream_statistic(struct stream *stream, ag_statistic statistic);

/* Unfused, each primitive runs alone, which is the oracle for the planner. Waits. */
ag_status stream_set_fusion(struct stream *stream, bool fuse);

/* No other thread may be using the stream during these three. The first is for an idle one, and the
 * others wait for the device. */
void stream_observe_forms(struct stream *stream, struct form_observer *observer);
ag_status stream_set_profile(struct stream *stream, const struct profile *profile);
ag_status stream_set_capabilities(struct stream *stream, capability_set capabilities,
                                  bool on_trial);

/* `work` is roughly the elements moved, or the multiplications over 64. Unless `check` is NULL, the
 * record is a gather, and a bad index in it is that fault. */
ag_status stream_append_checked(struct stream *stream, const struct record *record, int64_t work,
                                const struct fault *check);

static inline ag_status stream_append(struct stream *stream, const struct record *record,
                                      int64_t work) {
    return stream_append_checked(stream, record, work, NULL);
}

/* Appends a download of so many bytes, and waits. Its destination is not touched after the call.
 * It fails if a fault has spoiled the source. */
ag_status stream_read(struct stream *stream, const struct record *download, size_t bytes);

/* If enough is queued, starts the groups that are finished. Call it when temporaries have been
 * released: one that is still alive has to be written to memory. */
ag_status stream_flush_if_due(struct stream *stream);

/* Starts all that is queued. */
ag_status stream_flush(struct stream *stream);

/* Waits. Faults stay with their results, and are not reported. */
ag_status stream_finish(struct stream *stream);
/* The same, but it does report the faults that no read or wait has. */
ag_status stream_wait(struct stream *stream);
/* Whether any check has ever failed. It waits only if some are pending. */
ag_status stream_has_had_fault(struct stream *stream, bool *had);
/* Reports as stream_wait does, of the checks that have been settled. */
ag_status stream_tell_faults(struct stream *stream);
ag_status stream_empty_cache(struct stream *stream);
/* The same, with a new limit. */
ag_status stream_change_memory_limit(struct stream *stream, int64_t bytes);
/* The same, and the peaks start again. For before the stream is shared. */
ag_status stream_set_memory_limit(struct stream *stream, int64_t bytes);

int64_t stream_peak_reserved_bytes(struct stream *stream);
void stream_restart_peak_reserved(struct stream *stream);
/* Sets the check of every stream; see ag_set_interrupt_check. */
void stream_set_interrupt_check(bool (*should_stop)(void));

/* Reserves `count` positions in the device's sequence of random numbers. */
void stream_reserve_random(struct stream *stream, int64_t count, uint64_t *seed, uint64_t *first);
void stream_seed(struct stream *stream, uint64_t seed, uint64_t position);

#endif
