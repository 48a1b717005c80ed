/* Several threads share one device, and each has its own scopes and messages. */
#include "support/arrays.h"

#include <pthread.h>
#include <string.h>

enum { THREADS = 4, STEPS = 200, SIZE = 1000 };

struct job {
    pthread_t thread;
    ag_tensor *shared, *row;
    int number;
    int mistakes; /* cmocka's checks belong to the main thread */
};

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
    for (int i = 0; i < THREADS; i++) {
        jobs[i] = (struct job){.number = i + 1, .shared = shared, .row = ag_select(rows, 0, i)};
        assert_int_equal(pthread_create(&jobs[i].thread, NULL, work, &jobs[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(jobs[i].thread, NULL), 0);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(jobs[i].mistakes, 0);
        for (int k = 0; k < SIZE; k++)
            expected.values[i * SIZE + k] = STEPS * jobs[i].number;
    }
    assert_exact(rows, expected);
}

SUITE(CASE(threads_write_their_own_rows_of_one_tensor))
