#include "base/text.h"
#include "stream/state.h"

#include <stdlib.h>

static ag_status check_fit(const struct view *view, const struct stream *stream, enum fate fate,
                           int64_t *bytes) {
    /* Sizes of zero are passed over, so that strides cannot overflow either. */
    *bytes = dtypes[view->dtype].size;
    bool overflows = false, empty = false;
    for (int d = 0; d < view->layout.rank; d++) {
        empty |= view->layout.sizes[d] == 0;
        overflows |= __builtin_mul_overflow(*bytes, larger(view->layout.sizes[d], 1), bytes);
    }
    if (empty)
        *bytes = 0;
    if (fate == FUSED_AWAY && !overflows)
        return AG_OK;
    int64_t largest =
        smaller(stream->backend->largest_allocation, stream->memory_bytes << (fate == WIDENED));
    if (overflows || *bytes > largest)
        return FAIL(AG_OUT_OF_MEMORY, "a %s tensor of shape %s (%s) exceeds the %s that fit on %s",
                    dtypes[view->dtype].name, shape_text(&view->layout).text,
                    overflows ? "too large to count" : size_text(*bytes).text,
                    size_text(smaller(largest, stream->memory_bytes)).text, stream->name);
    if (stream->allocated_bytes > stream->most_allocated_bytes - *bytes)
        return FAIL(AG_OUT_OF_MEMORY,
                    "%s more does not fit: tensors hold %s, and %s has room for %s, with what it "
                    "may spill to the host",
                    size_text(*bytes).text, size_text(stream->allocated_bytes).text, stream->name,
                    size_text(stream->most_allocated_bytes).text);
    return AG_OK;
}

ag_status storage_allocate(struct stream *stream, int64_t bytes, struct storage **made) {
    *made = spares_take(&stream->worker.spares);
    if (!*made)
        return FAIL_HOST_MEMORY();
    **made = (struct storage){.stream = stream,
                              .bytes = bytes,
                              .references = 1,
                              .update = current_update(),
                              .capture_serial = is_capturing(stream) ? stream->capture_serial : 0,
                              .capture_slot = NO_SLOT};
    return AG_OK;
}

ag_status view_allocate(struct view *view, struct stream *stream, enum fate fate) {
    int64_t bytes;
    TRY(backend_check(stream->backend));
    TRY(check_fit(view, stream, fate, &bytes));
    TRY(storage_allocate(stream, bytes, &view->storage));
    view->kind = VIEW_MEMORY;
    return AG_OK;
}

void storage_retain(struct storage *storage) {
    if (!storage)
        return;
    atomic_fetch_add_explicit(&storage->references, 1, memory_order_relaxed);
    if (!storage->counted) { /* so only the thread that made it has it */
        storage->counted = true;
        storage->stream->allocated_bytes += storage->bytes;
    }
}

bool storage_retain_if_alive(struct storage *storage) {
    int count = storage->references;
    while (count > 0 && !atomic_compare_exchange_weak(&storage->references, &count, count + 1))
        continue;
    return count > 0;
}

/* Whether that was the last reference to a storage that the stream knows. */
static bool drop_reference(struct storage *storage) {
    if (!storage || --storage->references > 0)
        return false;
    if (storage->counted)
        storage->stream->allocated_bytes -= storage->bytes;
    if (storage->ever_queued)
        return !storage->stream->orphaned; /* whose queue may be in the middle of a change */
    free(storage);
    return false;
}

static void retire(struct stream *stream, struct storage *storage) {
    struct batch *batch = worker_open_batch(&stream->worker);
    if (storage->taint.pending.members)
        checks_set_taint(&stream->checks, storage, &(struct taint){0});
    if (storage->cast_role)
        forget_casts(stream, storage);
    capture_forget(stream, storage);
    storage->released = true;
    if (storage->queue_serial != batch->queue.serial) {
        storage->next_retired = batch->retired;
        batch->retired = storage;
    }
}

void storage_release_locked(struct storage *storage) {
    if (drop_reference(storage))
        retire(storage->stream, storage);
}

void storage_release(struct storage *storage) {
    if (!drop_reference(storage))
        return;
    struct stream *stream = storage->stream;
    pthread_mutex_lock(&stream->lock);
    retire(stream, storage);
    pthread_mutex_unlock(&stream->lock);
}
