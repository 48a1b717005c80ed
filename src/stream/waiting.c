/* Reads and waits. If little is left to do, the caller does it, which is quickest. Otherwise the
 * worker does, while the caller waits without the lock: other threads go on, and it can leave. */
#include "stream/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_RECEIPT = 1 << 20 };

/* Where the worker answers a caller that may have left. */
struct receipt {
    struct receipt *next; /* among the abandoned */
    uint64_t batches;     /* it is filled once so many have finished */
    struct outcome outcome;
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

static ag_status status_of(const struct stream *stream, const struct outcome *outcome) {
    if (outcome->failure.status != AG_OK)
        return failure_raise(&outcome->failure);
    if (outcome->fault == 0)
        return AG_OK;
    const struct fault *fault = &stream->faults[(outcome->fault - 1) % FAULT_CODES];
    if (fault->complaint)
        return FAIL(AG_BAD_VALUE, "%s: %s", fault->name, fault->complaint);
    return FAIL(AG_BAD_INDEX, "%s: an index is outside the range 0 to %" PRId64, fault->name,
                fault->extent - 1);
}

/* What interrupted waits did not stay to hear is reported too. It came earlier, so it goes first.
 */
static ag_status report(struct stream *stream, const struct outcome *outcome) {
    ag_status status = status_of(stream, outcome);
    for (struct receipt **link = &stream->abandoned; *link;) {
        struct receipt *receipt = *link;
        if (receipt->batches > stream->worker.finished) {
            link = &receipt->next;
            continue;
        }
        ag_status earlier = status_of(stream, &receipt->outcome);
        status = earlier == AG_OK ? status : earlier;
        *link = receipt->next;
        free(receipt);
    }
    return status;
}

static ag_status run_here(struct stream *stream) {
    struct batch *batch = worker_open_batch(&stream->worker);
    struct outcome outcome;
    batch->outcome = &outcome;
    worker_run_here(&stream->worker);
    queue_reset(&batch->queue, ++stream->serial);
    stream->awaited_work = stream->work;
    return report(stream, &outcome);
}

ag_status finish_here(struct stream *stream) {
    TRY(check_turn(stream));
    TRY(plan_open_batch(stream, true));
    return run_here(stream);
}

/* If there are `bytes`, the open batch ends with their download. */
static ag_status run_on_worker(struct stream *stream, struct receipt *receipt, size_t bytes) {
    struct batch *batch = worker_open_batch(&stream->worker);
    void *destination = NULL;
    if (bytes) {
        union scalar *address = &batch->queue.scalars.items[batch->queue.scalars.count - 1];
        destination = address->host;
        address->host = receipt->bytes;
    }
    uint64_t work = stream->work;
    batch->outcome = &receipt->outcome;
    queue_reset(&worker_next_batch(&stream->worker)->queue, ++stream->serial);
    worker_hand_over(&stream->worker);
    receipt->batches = stream->worker.handed_over;

    ag_status status = await_batches(stream, receipt->batches);
    if (status != AG_OK) {
        receipt->next = stream->abandoned;
        stream->abandoned = receipt;
        return status;
    }
    stream->awaited_work = work > stream->awaited_work ? work : stream->awaited_work;
    status = report(stream, &receipt->outcome);
    if (status == AG_OK && bytes)
        memcpy(destination, receipt->bytes, bytes);
    free(receipt);
    return status;
}

/* The download is taken back if it cannot run, so that its destination does not outlive the call.
 */
static ag_status finish(struct stream *stream, const struct record *download, size_t bytes) {
    TRY(await_room(stream));
    struct queue *queue = &worker_open_batch(&stream->worker)->queue;
    struct queue_mark mark = queue_mark(queue);
    ag_status status = download ? queue_append(queue, download) : AG_OK;
    if (status == AG_OK)
        status = plan_open_batch(stream, true);
    if (status != AG_OK) {
        queue_rewind(queue, mark);
        return status;
    }
    bool may_be_long = stream->work - stream->awaited_work >= BRIEF_WORK;
    struct receipt *receipt =
        may_be_long && bytes <= LARGEST_RECEIPT ? malloc(sizeof *receipt + bytes) : NULL;
    return receipt ? run_on_worker(stream, receipt, bytes) : run_here(stream);
}

static ag_status lock_and_finish(struct stream *stream, const struct record *download,
                                 size_t bytes) {
    if (stream->orphaned)
        return backend_check(stream->backend);
    pthread_mutex_lock(&stream->lock);
    ag_status status = finish(stream, download, bytes);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status stream_wait(struct stream *stream) { return lock_and_finish(stream, NULL, 0); }

ag_status stream_read(struct stream *stream, const struct record *download, size_t bytes) {
    if (bytes > LARGEST_RECEIPT)
        TRY(stream_wait(stream));
    return lock_and_finish(stream, download, bytes);
}
