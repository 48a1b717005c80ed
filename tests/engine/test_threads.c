/* Several threads share one device, and each has its own scopes and messages. */
#include "support/arrays.h"

#include "routes/routes.h"

#include <pthread.h>
#include <string.h>

enum { THREADS = 8, STEPS = 200, SIZE = 1000, LIMIT = 12 << 10 };

struct job {
    pthread_t thread;
    ag_tensor *shared, *row;
    int number;
    int mistakes; /* cmocka's checks belong to the main thread */
};

static void run_jobs(struct job jobs[THREADS], void *(*run)(void *)) {
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&jobs[i].thread, NULL, run, &jobs[i]), 0);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(jobs[i].thread, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(jobs[i].mistakes, 0);
}

static void *work(void *context) {
    struct job *job = context;
    char own_message[32];
    snprintf(own_message, sizeof own_message, "dimension %d ", 10 + job->number);
    for (int step = 1; step <= STEPS; step++) {
        ag_scope_begin();
        ag_add_(job->row, ag_mul(job->shared, ag_number(job->number)));
        if (step % 25 == 0)
            job->mistakes += ag_item(ag_sum(job->row, AG_ALL, false)) != SIZE * step * job->number;
        job->mistakes += ag_scope_end() != AG_OK;

        ag_scope_begin();
        ag_softmax(job->shared, 10 + job->number);
        job->mistakes += ag_scope_end() == AG_OK || !strstr(ag_error_message(), own_message);
    }
    return NULL;
}

TEST(threads_write_their_own_rows_of_one_tensor) {
    struct array expected = zeros(SHAPE(THREADS, SIZE));
    ag_tensor *rows = upload(expected), *shared = ag_ones(device, AG_FLOAT32, AG_DIMS(SIZE));
    struct job jobs[THREADS];
    for (int i = 0; i < THREADS; i++)
        jobs[i] = (struct job){.number = i + 1, .shared = shared, .row = ag_select(rows, 0, i)};
    run_jobs(jobs, work);
    for (int i = 0; i < THREADS; i++)
        for (int k = 0; k < SIZE; k++)
            expected.values[i * SIZE + k] = STEPS * jobs[i].number;
    assert_exact(rows, expected);
}

/* Each tensor here holds one number throughout, and belongs to whichever thread takes it. */
static ag_tensor *_Atomic passed_on;

static void train_own_model(struct job *job, int step) {
    ag_tensor *weight = ag_require_grad(ag_randn(device, AG_DIMS(SIZE / 100, 1 + step % 3)));
    ag_tensor *input = ag_view(job->shared, AG_DIMS(100, -1));
    ag_backward(ag_sum(ag_matmul(input, weight), AG_ALL, false));
    job->mistakes += ag_item(ag_amin(ag_grad(weight), AG_ALL, false)) != 100;
}

static void *do_everything(void *context) {
    struct job *job = context;
    for (int step = 0; step < STEPS; step++) {
        ag_scope_begin();
        ag_tensor *own = ag_keep(ag_mul(job->shared, ag_number(step)));
        ag_tensor *taken = atomic_exchange(&passed_on, own);
        if (step % 5 == 0)
            job->mistakes += ag_item(ag_var(taken, AG_ALL, false)) != 0;
        ag_release(taken);
        if (step % 10 == job->number)
            train_own_model(job, step);
        if (step % 50 == job->number)
            ag_empty_cache(device);
        job->mistakes += ag_device_statistic(device, AG_PEAK_DEVICE_BYTES) > LIMIT;
        job->mistakes += ag_scope_end() != AG_OK;
    }
    return NULL;
}

TEST(threads_pass_tensors_around_train_and_spill) {
    assert_ok(stream_set_memory_limit(device->stream, LIMIT));
    ag_tensor *shared = ag_ones(device, AG_FLOAT32, AG_DIMS(SIZE));
    passed_on = ag_keep(shared);
    struct job jobs[THREADS];
    for (int i = 0; i < THREADS; i++)
        jobs[i] = (struct job){.number = i, .shared = shared};
    run_jobs(jobs, do_everything);
    ag_release(passed_on);
    assert_true(statistic(AG_MOVED_BYTES) > 0);
}

SUITE(CASE(threads_write_their_own_rows_of_one_tensor),
      CASE(threads_pass_tensors_around_train_and_spill))
