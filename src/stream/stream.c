/* A stream's life, its settings and its counters. */
#include "stream/state.h"

#include "base/system.h"
#include "base/trace.h"
#include "stream/fallbacks.h"

#include <stdlib.h>
#include <string.h>

static struct residence *residence_of(struct stream *stream) {
    return &stream->worker.executor.residence;
}

/* Under a limit too low for a library's workspaces, tensors still get most of it. */
static void apply_limit(struct stream *stream, int64_t limit) {
    const struct backend *backend = stream->backend;
    residence_set_limit(residence_of(stream), limit - smaller(backend->workspace_bytes, limit / 4));
    stream->memory_bytes = smaller(backend->memory_bytes, limit);
    stream->most_allocated_bytes = stream->memory_bytes + host_memory_bytes() / 2;
}

ag_status stream_create(struct backend *backend, const char *name, void *owner,
                        struct stream **created) {
    int fuse = 1;
    struct stream *stream = aligned_alloc(alignof(struct stream), sizeof *stream);
    if (stream)
        memset(stream, 0, sizeof *stream);
    ag_status status =
        stream ? environment_integer("ANYGPU_FUSE", 0, 1, &fuse) : FAIL_HOST_MEMORY();
    if (status == AG_OK)
        status = fallbacks_start();
    if (status == AG_OK)
        status = trace_open();
    backend->timed = tracing();
    if (status == AG_OK)
        status = checks_open(&stream->checks, stream, backend);
    if (status == AG_OK)
        status = worker_start(&stream->worker, backend);
    if (status != AG_OK) {
        if (stream)
            checks_close(&stream->checks, backend);
        backend->functions->close(backend);
        free(stream);
        return status;
    }
    stream->backend = backend;
    stream->name = stream->worker.executor.timeline.device = name;
    stream->owner = owner;
    stream->fuse = fuse;
    apply_limit(stream, INT64_MAX);
    pthread_mutex_init(&stream->lock, NULL);
    stream->serial = stream->checks.flags.first_written;
    queue_reset(&worker_open_batch(&stream->worker)->queue, ++stream->serial);
    *created = stream;
    return AG_OK;
}

const char *stream_name(const struct stream *stream) { return stream->name; }
void *stream_owner(const struct stream *stream) { return stream->owner; }
const struct backend *stream_backend(const struct stream *stream) { return stream->backend; }
int64_t stream_memory_bytes(const struct stream *stream) { return stream->memory_bytes; }
bool stream_is_orphaned(const struct stream *stream) { return stream->orphaned; }

int64_t stream_statistic(struct stream *stream, ag_statistic statistic) {
    struct executor *executor = &stream->worker.executor;
    _Atomic int64_t *counters[] = {
        [AG_ALLOCATED_BYTES] = &stream->allocated_bytes,
        [AG_RESERVED_BYTES] = &executor->residence.device.reserved_bytes,
        [AG_PEAK_DEVICE_BYTES] = &executor->residence.device.peak_bytes,
        [AG_DRIVER_ALLOCATIONS] = &executor->residence.device.driver_allocations,
        [AG_KERNELS] = &stream->backend->kernels,
        [AG_COMPILES] = &stream->backend->compiles,
        [AG_DISK_CACHE_HITS] = &stream->backend->disk_cache_hits,
        [AG_PLANS] = &stream->plans_made,
        [AG_CPU_FALLBACKS] = &executor->fallbacks,
        [AG_MOVED_BYTES] = &executor->residence.moved_bytes,
    };
    return (unsigned)statistic < (unsigned)LENGTH(counters) ? *counters[statistic] : -1;
}

ag_status stream_empty_cache(struct stream *stream) {
    TRY(stream_finish(stream));
    pthread_mutex_lock(&stream->lock);
    ag_status status = check_turn(stream);
    if (status == AG_OK) {
        worker_await_idle(&stream->worker);
        status = residence_trim(residence_of(stream));
    }
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_change_memory_limit(struct stream *stream, int64_t bytes) {
    TRY(stream_empty_cache(stream));
    apply_limit(stream, bytes);
    return AG_OK;
}

ag_status stream_set_memory_limit(struct stream *stream, int64_t bytes) {
    TRY(stream_change_memory_limit(stream, bytes));
    residence_of(stream)->device.peak_bytes = 0;
    stream_restart_peak_reserved(stream);
    return AG_OK;
}

int64_t stream_peak_reserved_bytes(struct stream *stream) {
    return residence_of(stream)->device.peak_reserved_bytes;
}

void stream_restart_peak_reserved(struct stream *stream) {
    struct allocator *allocator = &residence_of(stream)->device;
    allocator->peak_reserved_bytes = atomic_load(&allocator->reserved_bytes);
}

static ag_status forget_plans(struct stream *stream) {
    ag_status status = finish_here(stream);
    stream->plan_generation++;
    evict_plans(stream, &stream->plans);
    return status;
}

ag_status stream_set_fusion(struct stream *stream, bool fuse) {
    pthread_mutex_lock(&stream->lock);
    ag_status status = forget_plans(stream);
    stream->fuse = fuse;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

void stream_observe_forms(struct stream *stream, struct form_observer *observer) {
    stream->backend->observer = observer;
}

ag_status stream_set_profile(struct stream *stream, const struct profile *profile) {
    pthread_mutex_lock(&stream->lock);
    ag_status status = forget_plans(stream);
    stream->backend->profile = *profile;
    stream->backend->profile_changes++;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_set_capabilities(struct stream *stream, capability_set capabilities,
                                  bool on_trial) {
    pthread_mutex_lock(&stream->lock);
    ag_status status = forget_plans(stream);
    stream->backend->capabilities = capabilities;
    stream->backend->on_trial = on_trial;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

void stream_reserve_random(struct stream *stream, int64_t count, uint64_t *seed, uint64_t *first) {
    pthread_mutex_lock(&stream->lock);
    *seed = stream->seed;
    *first = stream->random_counter;
    stream->random_counter += (uint64_t)count;
    pthread_mutex_unlock(&stream->lock);
}

void stream_seed(struct stream *stream, uint64_t seed, uint64_t position) {
    pthread_mutex_lock(&stream->lock);
    stream->seed = seed;
    stream->random_counter = position;
    pthread_mutex_unlock(&stream->lock);
}

void stream_before_fork(struct stream *stream) {
    pthread_mutex_lock(&stream->lock);
    worker_await_idle(&stream->worker);
}

void stream_after_fork(struct stream *stream, bool in_child) {
    if (in_child) {
        worker_forget_thread(&stream->worker);
        checks_disown(&stream->checks);
    }
    pthread_mutex_unlock(&stream->lock);
}

void stream_orphan(struct stream *stream) {
    pthread_mutex_init(&stream->lock, NULL);
    stream->orphaned = true;
    stream->due = false;
    stream->capturer = NULL;
    failure_capture(&stream->backend->loss, refuse_forked_child());
    stream->backend->lost = true;
}

ag_status refuse_forked_child(void) {
    return FAIL(AG_DEVICE_FAILURE,
                "a forked process cannot use a GPU once its parent has; start it afresh, as "
                "Python's 'spawn' method does");
}

void stream_stop(struct stream *stream) {
    if (stream->orphaned)
        return;
    pthread_mutex_lock(&stream->lock);
    stream->stopped = true;
    stream->stopper = pthread_self();
    worker_stop(&stream->worker);
    if (stream->checks.settled < stream->checks.next)
        (void)!settle_checks(stream);
    stream->backend->functions->wait(stream->backend);
    timeline_write(&stream->worker.executor.timeline);
    pthread_mutex_unlock(&stream->lock);
}

void stream_destroy(struct stream *stream) {
    stream_set_fusion(stream, false); /* evicts the plans */
    stream_stop(stream);
    stream_finish(stream); /* frees them */
    checks_close(&stream->checks, stream->backend);
    residence_close(residence_of(stream));
    for (int i = 0; i < BATCH_COUNT; i++) {
        queue_free(&stream->worker.batches[i].queue);
        free(stream->worker.batches[i].garbage.items);
        free(stream->worker.batches[i].spent.items);
    }
    spares_free(&stream->worker.spares);
    stream->backend->functions->close(stream->backend);
    free(stream);
}
