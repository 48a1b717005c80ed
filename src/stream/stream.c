#include "stream/stream.h"

#include "base/arithmetic.h"
#include "base/system.h"
#include "base/trace.h"
#include "stream/fallbacks.h"
#include "stream/worker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Flushes depend on these counts and never on a clock, so a loop is cut the same way every time. */
enum {
    DUE_RECORDS = 64,
    DUE_WORK = 1 << 24,
    /* Past this, everything runs at once, whatever scope is open. It leaves room for an
     * optimizer's step over a thousand tensors, which fuses only if it is planned whole. */
    MAX_RECORDS = 16384,

    MAX_PLANS = 512,
    MAX_PLAN_KEY_BYTES = 8 << 20,
    FAULT_CODES = 256,
};

struct stream {
    struct backend *backend;
    const char *name;
    void *owner;
    _Atomic int64_t allocated_bytes, plans_made;
    atomic_bool due;

    pthread_mutex_t lock; /* guards what follows */
    bool fuse;
    uint64_t serial;
    int64_t new_records, new_work; /* since the last flush */
    uint64_t seed, random_counter;
    struct table plans;
    uint64_t fault_count;
    struct fault faults[FAULT_CODES];
    struct worker worker;
};

ag_status stream_create(struct backend *backend, const char *name, void *owner,
                        struct stream **created) {
    int fuse = 1;
    struct stream *stream = aligned_alloc(alignof(struct stream), sizeof *stream);
    if (stream)
        memset(stream, 0, sizeof *stream);
    ag_status status =
        stream ? environment_integer("ANYGPU_FUSE", 0, 1, &fuse) : FAIL_HOST_MEMORY();
    if (status == AG_OK)
        status = fallbacks_check_setting();
    if (status == AG_OK)
        status = trace_open();
    backend->timed = tracing();
    if (status == AG_OK)
        status = worker_start(&stream->worker, backend);
    if (status != AG_OK) {
        backend->functions->close(backend);
        free(stream);
        return status;
    }
    stream->backend = backend;
    stream->name = stream->worker.executor.timeline.device = name;
    stream->owner = owner;
    stream->fuse = fuse;
    pthread_mutex_init(&stream->lock, NULL);
    queue_reset(&worker_open_batch(&stream->worker)->queue, ++stream->serial);
    *created = stream;
    return AG_OK;
}

const char *stream_name(const struct stream *stream) { return stream->name; }
void *stream_owner(const struct stream *stream) { return stream->owner; }
const struct backend *stream_backend(const struct stream *stream) { return stream->backend; }

int64_t stream_statistic(struct stream *stream, ag_statistic statistic) {
    struct executor *executor = &stream->worker.executor;
    _Atomic int64_t *counters[] = {
        [AG_ALLOCATED_BYTES] = &stream->allocated_bytes,
        [AG_RESERVED_BYTES] = &executor->allocator.reserved_bytes,
        [AG_PEAK_DEVICE_BYTES] = &executor->allocator.peak_bytes,
        [AG_DRIVER_ALLOCATIONS] = &executor->allocator.driver_allocations,
        [AG_KERNELS] = &stream->backend->kernels,
        [AG_COMPILES] = &stream->backend->compiles,
        [AG_DISK_CACHE_HITS] = &stream->backend->disk_cache_hits,
        [AG_PLANS] = &stream->plans_made,
        [AG_CPU_FALLBACKS] = &executor->fallbacks,
    };
    return (unsigned)statistic < (unsigned)LENGTH(counters) ? *counters[statistic] : -1;
}

/* ---- Storages */

ag_status view_allocate(struct view *view, struct stream *stream) {
    /* Sizes of zero are passed over, so that strides cannot overflow either. */
    int64_t bytes = dtypes[view->dtype].size;
    bool overflows = false, empty = false;
    for (int d = 0; d < view->layout.rank; d++) {
        empty |= view->layout.sizes[d] == 0;
        overflows |= __builtin_mul_overflow(bytes, larger(view->layout.sizes[d], 1), &bytes);
    }
    if (empty)
        bytes = 0;
    if (overflows || bytes > stream->backend->largest_allocation)
        return FAIL(AG_OUT_OF_MEMORY, "a %s tensor of shape %s exceeds the %.1f GB that fit on %s",
                    dtypes[view->dtype].name, shape_text(&view->layout).text,
                    (double)stream->backend->largest_allocation / 1e9, stream->name);

    view->storage = malloc(sizeof *view->storage);
    if (!view->storage)
        return FAIL_HOST_MEMORY();
    *view->storage = (struct storage){.stream = stream, .bytes = bytes, .references = 1};
    view->kind = VIEW_MEMORY;
    stream->allocated_bytes += bytes;
    return AG_OK;
}

void storage_release(struct storage *storage) {
    if (!storage || --storage->references > 0)
        return;
    struct stream *stream = storage->stream;
    stream->allocated_bytes -= storage->bytes;
    if (!storage->ever_queued) {
        free(storage);
        return;
    }
    pthread_mutex_lock(&stream->lock);
    struct batch *batch = worker_open_batch(&stream->worker);
    storage->released = true;
    if (storage->queue_serial != batch->queue.serial) {
        storage->next_retired = batch->retired;
        batch->retired = storage;
    }
    pthread_mutex_unlock(&stream->lock);
}

/* ---- Flushing, under the lock */

static void evict_oldest_plan(struct stream *stream, struct batch *batch) {
    struct plan *plan = (struct plan *)stream->plans.oldest;
    table_remove(&stream->plans, &plan->entry);
    plan->next_evicted = batch->evicted;
    batch->evicted = plan;
}

static ag_status find_plan(struct stream *stream, struct batch *batch, bool everything) {
    batch->plan = NULL;
    stream->new_records = stream->new_work = 0;
    stream->due = false;
    if (batch->queue.slots.count == 0)
        return AG_OK;
    size_t key_bytes;
    TRY(queue_seal(&batch->queue, everything, &key_bytes));
    batch->plan = (struct plan *)table_find(&stream->plans, batch->queue.words.items, key_bytes);
    if (batch->plan)
        return AG_OK;

    struct plan_options options = {stream->fuse, everything, stream->backend->max_operands};
    TRY(plan_create(&batch->queue, key_bytes, options, &batch->plan));
    stream->plans_made++;
    while (stream->plans.count >= MAX_PLANS || stream->plans.key_bytes > MAX_PLAN_KEY_BYTES)
        evict_oldest_plan(stream, batch);
    table_insert(&stream->plans, &batch->plan->entry);
    return AG_OK;
}

static ag_status flush(struct stream *stream, bool everything) {
    struct batch *batch = worker_open_batch(&stream->worker);
    TRY(find_plan(stream, batch, everything));
    if (!batch->plan || batch->plan->step_count == 0)
        return AG_OK;
    struct queue *next = &worker_next_batch(&stream->worker)->queue;
    queue_reset(next, ++stream->serial);
    if (batch->plan->kept_count)
        TRY(queue_carry_over(next, &batch->queue, batch->plan->kept));
    worker_hand_over(&stream->worker);
    return AG_OK;
}

static ag_status report_fault(struct stream *stream, ag_status status) {
    uint32_t code = stream->backend->functions->take_fault(stream->backend);
    if (code == 0 || status != AG_OK)
        return status;
    const struct fault *fault = &stream->faults[(code - 1) % FAULT_CODES];
    if (fault->complaint)
        return FAIL(AG_BAD_VALUE, "%s: %s", fault->name, fault->complaint);
    return FAIL(AG_BAD_INDEX, "%s: an index is outside the range 0 to %" PRId64, fault->name,
                fault->extent - 1);
}

static ag_status run_planned_and_wait(struct stream *stream, struct batch *batch) {
    worker_run_here(&stream->worker);
    queue_reset(&batch->queue, ++stream->serial);
    return report_fault(stream, executor_wait(&stream->worker.executor));
}

static ag_status flush_and_wait(struct stream *stream) {
    struct batch *batch = worker_open_batch(&stream->worker);
    TRY(find_plan(stream, batch, true));
    return run_planned_and_wait(stream, batch);
}

/* ---- Entry points */

ag_status stream_append(struct stream *stream, const struct record *record, int64_t work) {
    const struct operation *operation = &record->operation;
    pthread_mutex_lock(&stream->lock);
    struct batch *batch = worker_open_batch(&stream->worker);
    ag_status status = AG_OK;
    if (batch->queue.names.count >= MAX_RECORDS || batch->upload_bytes > MAX_UPLOAD_BYTES) {
        status = flush(stream, true);
        batch = worker_open_batch(&stream->worker);
    }
    if (status == AG_OK)
        status = queue_append(&batch->queue, record);
    if (status == AG_OK) {
        for (int i = 0; i < operation->output_count; i++)
            record->operands[operation->input_count + i]->storage->version++;
        if (operation->primitive == PRIMITIVE_UPLOAD)
            batch->upload_bytes += work * dtypes[record->operands[1]->dtype].size;
        stream->new_work += smaller(work, DUE_WORK);
        if (++stream->new_records >= DUE_RECORDS || stream->new_work >= DUE_WORK)
            atomic_store_explicit(&stream->due, true, memory_order_relaxed);
    }
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_append_and_wait(struct stream *stream, const struct record *record) {
    pthread_mutex_lock(&stream->lock);
    struct batch *batch = worker_open_batch(&stream->worker);
    struct queue_mark mark = queue_mark(&batch->queue);
    ag_status status = queue_append(&batch->queue, record);
    if (status == AG_OK)
        status = find_plan(stream, batch, true);
    if (status == AG_OK)
        status = run_planned_and_wait(stream, batch);
    else
        queue_rewind(&batch->queue, mark);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_flush_if_due(struct stream *stream) {
    if (!atomic_load_explicit(&stream->due, memory_order_relaxed))
        return AG_OK;
    pthread_mutex_lock(&stream->lock);
    ag_status status = flush(stream, false);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_wait(struct stream *stream) {
    pthread_mutex_lock(&stream->lock);
    ag_status status = flush_and_wait(stream);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_empty_cache(struct stream *stream) {
    pthread_mutex_lock(&stream->lock);
    ag_status status = flush_and_wait(stream);
    if (status == AG_OK)
        status = allocator_trim(&stream->worker.executor.allocator);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_forget_memory(struct stream *stream) {
    TRY(stream_empty_cache(stream));
    stream->worker.executor.allocator.peak_bytes = 0;
    return AG_OK;
}

static ag_status forget_plans(struct stream *stream) {
    ag_status status = flush_and_wait(stream);
    while (stream->plans.count)
        evict_oldest_plan(stream, worker_open_batch(&stream->worker));
    return status;
}

ag_status stream_set_fusion(struct stream *stream, bool fuse) {
    pthread_mutex_lock(&stream->lock);
    ag_status status = forget_plans(stream);
    stream->fuse = fuse;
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

uint32_t stream_fault_code(struct stream *stream, struct fault fault) {
    pthread_mutex_lock(&stream->lock);
    uint32_t known = (uint32_t)smaller((int64_t)stream->fault_count, FAULT_CODES), place = 0;
    while (place < known && (stream->faults[place].name != fault.name ||
                             stream->faults[place].extent != fault.extent ||
                             stream->faults[place].complaint != fault.complaint))
        place++;
    if (place == known) {
        place = stream->fault_count++ % FAULT_CODES;
        stream->faults[place] = fault;
    }
    pthread_mutex_unlock(&stream->lock);
    return place + 1;
}

void stream_reserve_random(struct stream *stream, int64_t count, uint64_t *seed, uint64_t *first) {
    pthread_mutex_lock(&stream->lock);
    *seed = stream->seed;
    *first = stream->random_counter;
    stream->random_counter += (uint64_t)count;
    pthread_mutex_unlock(&stream->lock);
}

void stream_seed(struct stream *stream, uint64_t seed) {
    pthread_mutex_lock(&stream->lock);
    stream->seed = seed;
    stream->random_counter = 0;
    pthread_mutex_unlock(&stream->lock);
}

void stream_stop(struct stream *stream) {
    pthread_mutex_lock(&stream->lock);
    worker_stop(&stream->worker);
    stream->backend->functions->wait(stream->backend);
    timeline_write(&stream->worker.executor.timeline);
    pthread_mutex_unlock(&stream->lock);
}

void stream_destroy(struct stream *stream) {
    stream_set_fusion(stream, false); /* evicts the plans */
    stream_stop(stream);
    if (stream_empty_cache(stream) != AG_OK) /* a device that has failed cannot be waited for */
        allocator_free_unused(&stream->worker.executor.allocator);
    for (int i = 0; i < BATCH_COUNT; i++) {
        queue_free(&stream->worker.batches[i].queue);
        free(stream->worker.batches[i].garbage.items);
    }
    stream->backend->functions->close(stream->backend);
    free(stream);
}
