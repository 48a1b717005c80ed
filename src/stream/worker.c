#include "stream/worker.h"

#include "base/system.h"

#include <time.h>

enum { BRIEFLY_NANOSECONDS = 50000000, NANOSECONDS = 1000000000 };
/* Waking from sleep would add a few percent to a wait that is shorter. */
static const double POLLING_SECONDS = 0.005;

static bool is_wanted(struct worker *worker) {
    return worker->handed_over > worker->finished || worker->stopping;
}

static void await_work(struct worker *worker) {
    for (struct spin spin = {0}; worker->polls && spin_again(&spin);)
        if (is_wanted(worker))
            return;
    pthread_mutex_lock(&worker->lock);
    while (!is_wanted(worker))
        pthread_cond_wait(&worker->changed, &worker->lock);
    pthread_mutex_unlock(&worker->lock);
}

static void announce(struct worker *worker) {
    pthread_mutex_lock(&worker->lock);
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

static bool needs_preparing(const struct batch *batch) {
    return batch->plan && !batch->plan->prepared;
}

/* A batch has few new kernels, so those of all that are waiting are compiled with its own. */
static void prepare_ahead(struct worker *worker, uint64_t next) {
    struct plan *plans[BATCH_COUNT];
    int count = 0;
    for (uint64_t end = worker->handed_over; next < end; next++)
        if (needs_preparing(&worker->batches[next % BATCH_COUNT]))
            plans[count++] = worker->batches[next % BATCH_COUNT].plan;
    /* A failure is met again, and reported, by the batch that it belongs to. */
    (void)!executor_prepare(&worker->executor, plans, count);
}

static void run_next_batch(struct worker *worker) {
    uint64_t next = worker->finished;
    struct batch *batch = &worker->batches[next % BATCH_COUNT];
    if (needs_preparing(batch))
        prepare_ahead(worker, next);
    executor_run(&worker->executor, batch, worker->handed_over > next + 1);
    worker->finished++;
    announce(worker);
}

static void *serve(void *argument) {
    struct worker *worker = argument;
    for (await_work(worker); !worker->stopping; await_work(worker))
        run_next_batch(worker);
    return NULL;
}

void worker_forget_thread(struct worker *worker) {
    worker->running = false;
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
}

ag_status worker_start(struct worker *worker, struct backend *backend) {
    worker->executor.backend = backend;
    residence_open(&worker->executor.residence, backend);
    worker->polls = !backend->runs_on_host && processor_count() > 2;
    worker_forget_thread(worker);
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
        batch_tidy(batch, &worker->spares);
    }
}

bool worker_has_room(struct worker *worker) {
    collect_finished(worker);
    return worker->handed_over + 1 - worker->collected < BATCH_COUNT &&
           worker->upload_bytes <= MAX_UPLOAD_BYTES;
}

void worker_hand_over(struct worker *worker) {
    worker->upload_bytes += worker_open_batch(worker)->upload_bytes;
    worker->handed_over++;
    if (worker->running)
        announce(worker);
    else
        worker_await_idle(worker);
}

bool worker_has_finished(struct worker *worker, uint64_t count) {
    while (!worker->running && worker->finished < count)
        run_next_batch(worker);
    return worker->finished >= count;
}

bool worker_await_briefly(struct worker *worker, uint64_t count) {
    double asleep_from = clock_seconds() + POLLING_SECONDS;
    for (struct spin spin = {0};
         worker->polls && (spin_again(&spin) || clock_seconds() < asleep_from);)
        if (worker->finished >= count)
            return true;

    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += (deadline.tv_nsec + BRIEFLY_NANOSECONDS) / NANOSECONDS;
    deadline.tv_nsec = (deadline.tv_nsec + BRIEFLY_NANOSECONDS) % NANOSECONDS;
    pthread_mutex_lock(&worker->lock);
    while (worker->finished < count &&
           pthread_cond_timedwait(&worker->changed, &worker->lock, &deadline) == 0) {
    }
    pthread_mutex_unlock(&worker->lock);
    return worker->finished >= count;
}

void worker_await_idle(struct worker *worker) {
    while (!worker_has_finished(worker, worker->handed_over))
        worker_await_briefly(worker, worker->handed_over);
    collect_finished(worker);
}

void worker_run_here(struct worker *worker) {
    worker_await_idle(worker);
    executor_run(&worker->executor, worker_open_batch(worker), false);
    batch_tidy(worker_open_batch(worker), &worker->spares);
}
