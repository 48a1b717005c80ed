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

static void *serve(void *argument) {
    struct worker *worker = argument;
    for (uint64_t next = 0;; next++) {
        await_count(worker, &worker->handed_over, next + 1);
        if (worker->handed_over == next)
            return NULL;
        executor_run(&worker->executor, &worker->batches[next % BATCH_COUNT]);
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

struct batch *worker_next_batch(struct worker *worker) {
    uint64_t next = worker->handed_over + 1;
    if (next >= BATCH_COUNT)
        await_count(worker, &worker->finished, next - BATCH_COUNT + 1);
    batch_free_garbage(&worker->batches[next % BATCH_COUNT]);
    return &worker->batches[next % BATCH_COUNT];
}

void worker_hand_over(struct worker *worker) {
    if (!worker->running) {
        worker_run_here(worker);
        worker->finished++;
    }
    worker->handed_over++;
    announce(worker);
}

void worker_run_here(struct worker *worker) {
    await_count(worker, &worker->finished, worker->handed_over);
    executor_run(&worker->executor, worker_open_batch(worker));
    for (int i = 0; i < BATCH_COUNT; i++)
        batch_free_garbage(&worker->batches[i]);
}
