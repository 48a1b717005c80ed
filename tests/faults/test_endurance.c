/* Memory stays flat over long runs. ANYGPU_TEST_STEPS says how long. */
#include "../engine/support/arrays.h"
#include "base/system.h"
#include "heap.h"

#include <inttypes.h>

enum { REPLAYS = 100000, CAPTURES = 1000 };

static int count_steps(void) {
    int steps = 20000;
    assert_ok(environment_integer("ANYGPU_TEST_STEPS", 10, INT32_MAX, &steps));
    return steps;
}

struct usage {
    int64_t host, device;
};

/* Caches fill during the first half of the run, and the second may then exceed it by a tenth. */
static int run_and_watch(void (*step)(int number, ag_tensor *state), ag_tensor *state, int steps) {
    struct usage most[2] = {0};
    for (int number = 0; number < steps; number++) {
        ag_scope_begin();
        step(number, state);
        assert_ok(ag_scope_end());
        struct usage *half = &most[number >= steps / 2];
        half->host = larger(half->host, heap_bytes());
        half->device = larger(half->device, ag_device_statistic(device, AG_RESERVED_BYTES));
    }
    print_message("%d steps. Host: %" PRId64 " then %" PRId64 " bytes. Device: %" PRId64
                  " then %" PRId64 ".\n",
                  steps, most[0].host, most[1].host, most[0].device, most[1].device);
    assert_true(most[1].host <= most[0].host + most[0].host / 10);
    assert_true(most[1].device <= most[0].device);
    return steps;
}

static void step_with_new_shapes(int number, ag_tensor *count) {
    int64_t rows = 1 + number % 37, depth = 1 + number % 31, columns = 1 + number % 29;
    ag_tensor *weight =
        ag_require_grad(ag_full(device, AG_FLOAT32, AG_DIMS(depth, columns), number));
    ag_tensor *product = ag_matmul(ag_ones(device, AG_FLOAT32, AG_DIMS(rows, depth)), weight);
    ag_backward(ag_sum(ag_mul(product, ag_number(number + 1)), AG_ALL, false));
    ag_tensor *corner = ag_select(ag_select(ag_grad(weight), 0, 0), 0, 0);
    ag_add_(count, ag_gt(corner, ag_number(0.99 * (double)rows * (number + 1))));
    if (number % 16 == 0)
        ag_item(count);
}

static void step_that_nobody_reads(int number, ag_tensor *count) {
    ag_mul(count, ag_number(number));
    ag_add_(count, ag_integer(1));
}

TEST(changing_shapes_and_scalars) {
    ag_tensor *count = ag_zeros(device, AG_INT32, AG_SCALAR);
    int steps = run_and_watch(step_with_new_shapes, count, count_steps());
    assert_values(count, steps);
}

TEST(operators_that_nobody_reads) {
    ag_tensor *count = ag_zeros(device, AG_INT32, AG_SCALAR);
    int steps = run_and_watch(step_that_nobody_reads, count, count_steps());
    assert_values(count, steps);
}

/* It has an upload, a check of indices and random numbers, and is long enough for its own plans. */
static ag_recording *record_counting(ag_tensor *count) {
    assert_ok(ag_capture_begin(device));
    ag_scope_begin();
    ag_tensor *step = ag_index_select(ag_rand(device, AG_DIMS(3)), 0,
                                      ag_from_data(device, AG_INT64, AG_DIMS(1), &(int64_t){1}));
    for (int i = 0; i < 70; i++)
        step = ag_neg(step);
    ag_add_(count, ag_lt(ag_select(step, 0, 0), ag_number(1)));
    assert_ok(ag_scope_end());
    return ag_capture_end(device);
}

static ag_recording *counting;

static void replay_counting(int number, ag_tensor *count) {
    ag_replay(counting);
    if (number % 1000 == 0)
        ag_item(count);
}

static void capture_and_drop(int number, ag_tensor *count) {
    counting = record_counting(count);
    replay_counting(number, count);
    ag_recording_free(counting);
    ag_wait(device);
}

TEST(many_replays) {
    ag_tensor *count = ag_zeros(device, AG_INT32, AG_SCALAR);
    counting = record_counting(count);
    int steps = run_and_watch(replay_counting, count, REPLAYS);
    ag_recording_free(counting);
    assert_values(count, steps);
}

TEST(many_captures_that_are_dropped) {
    ag_tensor *count = ag_zeros(device, AG_INT32, AG_SCALAR);
    int steps = run_and_watch(capture_and_drop, count, CAPTURES);
    assert_values(count, steps);
}

TEST(a_tensor_that_keeps_growing) {
    enum { FIRST = 34 << 20, LAST = 74 << 20 };
    assert_ok(ag_empty_cache(device));
    for (int64_t bytes = FIRST; bytes <= LAST; bytes += 2 << 20) {
        ag_scope_begin();
        ag_zeros(device, AG_FLOAT32, AG_DIMS(bytes / 4));
        assert_ok(ag_scope_end());
        assert_in_range(statistic(AG_RESERVED_BYTES), bytes, 4 * LAST);
    }
}

SUITE(CASE(operators_that_nobody_reads), CASE(changing_shapes_and_scalars), CASE(many_replays),
      CASE(many_captures_that_are_dropped), CASE(a_tensor_that_keeps_growing))
