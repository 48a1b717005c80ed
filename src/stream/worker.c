#include "stream/worker.h"

#include "base/system.h"

static bool has_reached(struct worker *worker, _Atomic uint64_t *counter, uint64_t target) {
    return *counter >= target || (counter == &worker->handed_over && worker->stopping);
}

static void await_count(struct worker *worker, _Atomic uint64_t *counter, uint64_t target) {
    for (struct spin spin = {0}; !has_reached(worker, counter, target);) {
        if (worker->polls && spin_again(&spin))
            continue;
        pthread_mutex_lock(&worker->lock);
        while (!has_reached(worker, counter, target))
            pthread_cond_wait(&worker->changed, &worker->lock);
        pthread_mutex_unlock(&worker->lock);
    }
}

static void announce(struct worker *worker) {
    pthread_mutex_lock(&worker->lock);
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

/* A batch has few new kernels, so those of all that are waiting are compiled with its own. */
static void prepare_ahead(struct worker *worker, uint64_t next) {
    struct plan *plans[BATCH_COUNT];
    int count = 0;
    for (uint64_t end = worker->handed_over; next < end; next++)
        if (!worker->batches[next % BATCH_COUNT].plan->prepared)
            plans[count++] = worker->batches[next % BATCH_COUNT].plan;
    /* A failure is met again, and reported, by the batch that it belongs to. */
    (void)!executor_prepare(&worker->executor, plans, count);
}

static void *serve(void *argument) {
    struct worker *worker = argument;
    for (uint64_t next = 0;; next++) {
        await_count(worker, &worker->handed_over, next + 1);
        if (worker->handed_over == next)
            return NULL;
        struct batch *batch = &worker->batches[next % BATCH_COUNT];
        if (!batch->plan->prepared)
            prepare_ahead(worker, next);
        executor_run(&worker->executor, batch, worker->handed_over > next + 1);
        worker->finished++;
        announce(worker);
    }
}

ag_status worker_start(struct worker *worker, struct backend *backend) {
    worker->executor.backend = worker->executor.allocator.backend = backend;
    worker->polls = !backend->runs_on_host && processor_count() > 2;
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    TRY(thread_start(&worker->thread, serve, worker));
    worker->running = true;
    return AG_OK;
}

void worker_stop(struct worker *worker) {
    if (!worker->running)
        return;
    worker->stopping = true;
    announce(worker);
    pthread_join(worker->thread, NULL);
    worker->running = false;
}

static void collect_finished(struct worker *worker) {
    for (uint64_t finished = worker->finished; worker->collected < finished; worker->collected++) {
        struct batch *batch = &worker->batches[worker->collected % BATCH_COUNT];
        worker->upload_bytes -= batch->upload_bytes;
        batch_tidy(batch);
    }
}

struct batch *worker_next_batch(struct worker *worker) {
    uint64_t next = worker->handed_over + 1;
    collect_finished(worker);
    while (next - worker->collected >= BATCH_COUNT || worker->upload_bytes > MAX_UPLOAD_BYTES) {
        await_count(worker, &worker->finished, worker->collected + 1);
        collect_finished(worker);
    }
    return &worker->batches[next % BATCH_COUNT];
}

void worker_hand_over(struct worker *worker) {
    if (!worker->running) {
        worker_run_here(worker);
        worker->finished++;
    }
    worker->upload_bytes += worker_open_batch(worker)->upload_bytes;
    worker->handed_over++;
    announce(worker);
}

void worker_run_here(struct worker *worker) {
    await_count(worker, &worker->finished, worker->handed_over);
    collect_finished(worker);
    executor_run(&worker->executor, worker_open_batch(worker), false);
    batch_tidy(worker_open_batch(worker));
}
