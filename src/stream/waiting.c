/* Reads and waits. If little is left to do, the caller does it, which is quickest. Otherwise the
 * worker does, while the caller waits without the lock: other threads go on, and it can leave. */
#include "stream/receipts.h"
#include "stream/state.h"

#include <stdlib.h>
#include <string.h>

/* Where the worker answers a caller that may have left. */
struct receipt {
    struct receipt *next;      /* among the abandoned */
    uint64_t batches;          /* it is filled once so many have finished */
    uint64_t work, next_check; /* the stream's, when it was handed over */
    struct storage *source;    /* of a read in two halves, which keeps it */
    size_t size;
    struct failure outcome;
    char bytes[];
};

static bool (*_Atomic interrupt_check)(void);

void stream_set_interrupt_check(bool (*should_stop)(void)) { interrupt_check = should_stop; }

ag_status check_turn(const struct stream *stream) {
    return !stream->stopped || pthread_equal(stream->stopper, pthread_self())
               ? AG_OK
               : FAIL(AG_INTERRUPTED, "another thread is ending the process");
}

static ag_status await_batches(struct stream *stream, uint64_t count) {
    while (!worker_has_finished(&stream->worker, count)) {
        pthread_mutex_unlock(&stream->lock);
        bool (*should_stop)(void) = interrupt_check;
        bool stops = !worker_await_briefly(&stream->worker, count) && should_stop && should_stop();
        pthread_mutex_lock(&stream->lock);
        if (stops)
            return FAIL(AG_INTERRUPTED, "the wait for %s was interrupted", stream->name);
        TRY(check_turn(stream));
    }
    return AG_OK;
}

ag_status await_room(struct stream *stream) {
    TRY(check_turn(stream));
    while (!worker_has_room(&stream->worker))
        TRY(await_batches(stream, stream->worker.collected + 1));
    return AG_OK;
}

static ag_status status_of(const struct failure *outcome) {
    return outcome->status == AG_OK ? AG_OK : failure_raise(outcome);
}

/* Reports the outcome of a wait, and also the failures of earlier waits that were interrupted
 * before they ended. Those came first, so they take precedence. */
static ag_status report(struct stream *stream, const struct failure *outcome) {
    ag_status status = status_of(outcome);
    for (struct receipt **link = &stream->abandoned; *link;) {
        struct receipt *receipt = *link;
        if (receipt->batches > stream->worker.finished) {
            link = &receipt->next;
            continue;
        }
        ag_status earlier = status_of(&receipt->outcome);
        status = earlier == AG_OK ? status : earlier;
        *link = receipt->next;
        free(receipt);
    }
    stream->late_failures += status != AG_OK;
    return status;
}

/* The device has done so much work, with the checks before number `end`. */
static void note_progress(struct stream *stream, uint64_t work, uint64_t end) {
    stream->awaited_work = work > stream->awaited_work ? work : stream->awaited_work;
    checks_settle(&stream->checks, end);
    if (work == stream->work) {
        guard_forget_verdict(stream);
        checks_rewind(&stream->checks);
    }
}

static ag_status run_here(struct stream *stream) {
    struct batch *batch = worker_open_batch(&stream->worker);
    struct failure outcome;
    batch->outcome = &outcome;
    worker_run_here(&stream->worker);
    queue_reset(&batch->queue, ++stream->serial);
    note_progress(stream, stream->work, stream->checks.next);
    return report(stream, &outcome);
}

ag_status finish_here(struct stream *stream) {
    TRY(check_turn(stream));
    TRY(plan_open_batch(stream, true));
    return run_here(stream);
}

static struct receipt *receipt_for(size_t bytes) {
    struct receipt *receipt = bytes <= LARGEST_RECEIPT ? malloc(sizeof *receipt + bytes) : NULL;
    if (receipt)
        receipt->size = bytes;
    return receipt;
}

/* If the receipt has a size, the open batch ends with its download. */
static void hand_over(struct stream *stream, struct receipt *receipt) {
    struct batch *batch = worker_open_batch(&stream->worker);
    if (receipt->size)
        batch->queue.scalars.items[batch->queue.scalars.count - 1].host = receipt->bytes;
    receipt->work = stream->work, receipt->next_check = stream->checks.next;
    batch->outcome = &receipt->outcome;
    queue_reset(&worker_next_batch(&stream->worker)->queue, ++stream->serial);
    worker_hand_over(&stream->worker);
    receipt->batches = stream->worker.handed_over;
}

static void abandon(struct stream *stream, struct receipt *receipt) {
    receipt->next = stream->abandoned;
    stream->abandoned = receipt;
}

static ag_status collect(struct stream *stream, struct receipt *receipt, void *destination) {
    ag_status status = await_batches(stream, receipt->batches);
    if (status != AG_OK) {
        abandon(stream, receipt);
        return status;
    }
    note_progress(stream, receipt->work, receipt->next_check);
    status = report(stream, &receipt->outcome);
    if (status == AG_OK && destination)
        memcpy(destination, receipt->bytes, receipt->size);
    free(receipt);
    return status;
}

/* The download is taken back if it cannot run, so that its destination does not outlive the call.
 */
static ag_status plan_everything(struct stream *stream, const struct record *download) {
    TRY(await_room(stream));
    struct queue *queue = &worker_open_batch(&stream->worker)->queue;
    struct queue_mark mark = queue_mark(queue);
    ag_status status = download ? queue_append(queue, download) : AG_OK;
    if (status == AG_OK)
        status = plan_open_batch(stream, true);
    if (status != AG_OK)
        queue_rewind(queue, mark);
    return status;
}

static ag_status finish(struct stream *stream, const struct record *download, size_t bytes) {
    TRY(plan_everything(stream, download));
    bool may_be_long = stream->work - stream->awaited_work >= BRIEF_WORK;
    struct receipt *receipt = may_be_long ? receipt_for(bytes) : NULL;
    if (!receipt)
        return run_here(stream);
    hand_over(stream, receipt);
    return collect(stream, receipt, download ? download->operands[1]->number.host : NULL);
}

/* Other threads may go on using flags during a wait, but not while this one plays the executor. */
ag_status settle_checks(struct stream *stream) {
    TRY(finish(stream, NULL, 0));
    return checks_have_room(&stream->checks) ? AG_OK : finish_here(stream);
}

static ag_status tell_faults_of_read(struct stream *stream, const struct storage *source) {
    return is_spoiled(&source->taint) ? checks_tell(&stream->checks, &source->taint.fault)
                                      : checks_tell_assertion(&stream->checks);
}

static ag_status lock_and_finish(struct stream *stream, const struct record *download,
                                 size_t bytes) {
    if (stream->orphaned)
        return backend_check(stream->backend);
    pthread_mutex_lock(&stream->lock);
    ag_status status = finish(stream, bytes ? download : NULL, bytes);
    if (status == AG_OK && download)
        status = tell_faults_of_read(stream, download->operands[0]->storage);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_finish(struct stream *stream) { return lock_and_finish(stream, NULL, 0); }

static ag_status check_readable(const struct stream *stream, const char *name) {
    return is_capturing(stream)
               ? FAIL(AG_INVALID_ARGUMENT,
                      "%s: it reads a tensor, which has no values during a capture", name)
               : AG_OK;
}

ag_status stream_read(struct stream *stream, const struct record *download, size_t bytes) {
    TRY(check_readable(stream, download->name));
    if (bytes > LARGEST_RECEIPT)
        TRY(lock_and_finish(stream, download, 0));
    return lock_and_finish(stream, download, bytes);
}

ag_status stream_begin_read(const char *name, const struct view *source, struct receipt **begun) {
    struct stream *stream = view_stream(source);
    TRY(backend_check(stream->backend));
    TRY(check_readable(stream, name));
    struct receipt *receipt =
        receipt_for((size_t)(view_count(source) * dtypes[source->dtype].size));
    if (!receipt)
        return FAIL_HOST_MEMORY();
    struct view host = {.kind = VIEW_NUMBER};
    struct record download = {
        name, {PRIMITIVE_DOWNLOAD, .input_count = 2, .splits = 1}, {source, &host}};
    pthread_mutex_lock(&stream->lock);
    ag_status status = plan_everything(stream, &download);
    if (status == AG_OK) {
        storage_retain(receipt->source = source->storage);
        hand_over(stream, *begun = receipt);
    } else {
        free(receipt);
    }
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_end_read(struct receipt *receipt, void *destination) {
    struct storage *source = receipt->source;
    struct stream *stream = source->stream;
    if (stream->orphaned)
        return backend_check(stream->backend);
    pthread_mutex_lock(&stream->lock);
    ag_status status = collect(stream, receipt, destination);
    if (status == AG_OK)
        status = tell_faults_of_read(stream, source);
    storage_release_locked(source);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

void stream_abandon_read(struct receipt *receipt) {
    struct stream *stream = receipt->source->stream;
    pthread_mutex_lock(&stream->lock);
    storage_release_locked(receipt->source);
    abandon(stream, receipt);
    pthread_mutex_unlock(&stream->lock);
}

ag_status stream_tell_faults(struct stream *stream) {
    pthread_mutex_lock(&stream->lock);
    ag_status status = checks_tell_untold(&stream->checks);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_wait(struct stream *stream) {
    TRY(stream_finish(stream));
    return stream_tell_faults(stream);
}

ag_status stream_has_had_fault(struct stream *stream, bool *had) {
    TRY(backend_check(stream->backend));
    pthread_mutex_lock(&stream->lock);
    ag_status status = stream->checks.settled < stream->checks.next ? settle_checks(stream) : AG_OK;
    *had = stream->checks.any_failed;
    pthread_mutex_unlock(&stream->lock);
    return status;
}
