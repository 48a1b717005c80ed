/* When queued records are planned and handed to the worker. That depends on counts and never on a
 * clock, so a loop is cut the same way every time. */
#include "base/hash.h"
#include "stream/state.h"

enum {
    /* Past this, everything runs at once, whatever scope is open. It leaves room for an
     * optimizer's step over a thousand tensors, which fuses only if it is planned whole. */
    MAX_RECORDS = 16384,

    MAX_PLANS = 512,
    MAX_PLAN_KEY_BYTES = 8 << 20,
    LEAST_WORK = 1024, /* of a record */
};

static _Thread_local struct plan_cache *replayed_plans;
static _Thread_local uint64_t replayed_batches;

void use_plans(struct plan_cache *plans) { replayed_plans = plans, replayed_batches = 0; }

static void evict_oldest_plan(struct stream *stream, struct table *plans) {
    struct batch *batch = worker_open_batch(&stream->worker);
    struct plan *plan = (struct plan *)plans->oldest;
    table_remove(plans, &plan->entry);
    plan->next_evicted = batch->evicted;
    batch->evicted = plan;
}

void evict_plans(struct stream *stream, struct plan_cache *plans) {
    while (plans->table.count)
        evict_oldest_plan(stream, &plans->table);
    plans->generation = stream->plan_generation;
}

ag_status plan_open_batch(struct stream *stream, bool everything) {
    struct batch *batch = worker_open_batch(&stream->worker);
    batch->plan = NULL;
    stream->new_records = stream->new_work = 0;
    stream->due = false;
    if (batch->queue.slots.count == 0)
        return AG_OK;
    size_t key_bytes;
    TRY(queue_seal(&batch->queue, everything, &key_bytes));
    struct plan_cache *plans = replayed_plans ? replayed_plans : &stream->plans;
    if (plans->generation != stream->plan_generation)
        evict_plans(stream, plans);
    batch->plan = (struct plan *)table_find(&plans->table, batch->queue.words.items, key_bytes);
    if (batch->plan)
        return AG_OK;

    struct plan_options options = {stream->fuse, everything, stream->backend->max_operands,
                                   &stream->backend->profile};
    TRY(plan_create(&batch->queue, key_bytes, options, &batch->plan));
    stream->plans_made++;
    stream->work += BRIEF_WORK; /* it may have kernels to compile */
    while (plans->table.count >= MAX_PLANS + plans->extra_plans ||
           plans->table.key_bytes > MAX_PLAN_KEY_BYTES + plans->extra_key_bytes)
        evict_oldest_plan(stream, &plans->table);
    table_insert(&plans->table, &batch->plan->entry);
    return AG_OK;
}

static ag_status flush(struct stream *stream, bool everything) {
    TRY(await_room(stream));
    TRY(plan_open_batch(stream, everything));
    struct batch *batch = worker_open_batch(&stream->worker);
    if (!batch->plan || batch->plan->step_count == 0)
        return AG_OK;
    if (replayed_plans)
        batch->replay_mark = hash_bytes((uint64_t[]){(uintptr_t)replayed_plans, replayed_batches++},
                                        2 * sizeof(uint64_t)) |
                             1;
    struct queue *next = &worker_next_batch(&stream->worker)->queue;
    queue_reset(next, ++stream->serial);
    if (batch->plan->kept_count)
        TRY(queue_carry_over(next, &batch->queue, batch->plan->kept, batch->plan->first_kept));
    queue_take_memory(next, &batch->queue);
    worker_hand_over(&stream->worker);
    return AG_OK;
}

ag_status flush_if_full(struct stream *stream) {
    const struct batch *batch = worker_open_batch(&stream->worker);
    return batch->queue.names.count >= MAX_RECORDS || batch->upload_bytes > MAX_UPLOAD_BYTES
               ? flush(stream, true)
               : AG_OK;
}

ag_status append_to_queue(struct stream *stream, const struct record *record, int64_t work) {
    const struct operation *operation = &record->operation;
    struct batch *batch = worker_open_batch(&stream->worker);
    TRY(queue_append(&batch->queue, record));
    for (int i = 0; i < operation->output_count; i++)
        record->operands[operation->input_count + i]->storage->version++;
    if (operation->primitive == PRIMITIVE_UPLOAD)
        batch->upload_bytes += work * dtypes[record->operands[1]->dtype].size;
    stream->work += (uint64_t)clamped(work, LEAST_WORK, BRIEF_WORK);
    const struct profile *profile = &stream->backend->profile;
    stream->new_work += smaller(work, profile->flush_work);
    if (++stream->new_records >= profile->flush_records || stream->new_work >= profile->flush_work)
        atomic_store_explicit(&stream->due, true, memory_order_relaxed);
    return AG_OK;
}

static ag_status lock_and_flush(struct stream *stream, bool everything) {
    pthread_mutex_lock(&stream->lock);
    ag_status status = flush(stream, everything);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_flush_finished(struct stream *stream) {
    if (!is_capturing(stream))
        return lock_and_flush(stream, false);
    capture_end_of_operator(stream);
    return AG_OK;
}

ag_status stream_flush_if_due(struct stream *stream) {
    return atomic_load_explicit(&stream->due, memory_order_relaxed) || is_capturing(stream)
               ? stream_flush_finished(stream)
               : AG_OK;
}

ag_status stream_flush(struct stream *stream) { return lock_and_flush(stream, true); }
