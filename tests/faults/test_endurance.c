/* Memory stays flat over long runs. ANYGPU_TEST_STEPS says how long. */
#include "../engine/support/arrays.h"
#include "base/system.h"
#include "heap.h"

#include <inttypes.h>

struct usage {
    int64_t host, device;
};

/* Caches fill during the first half of the run, and the second may then exceed it by a tenth. */
static int run_and_watch(void (*step)(int number, ag_tensor *state), ag_tensor *state) {
    int steps = 20000;
    assert_ok(environment_integer("ANYGPU_TEST_STEPS", 10, INT32_MAX, &steps));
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
    int steps = run_and_watch(step_with_new_shapes, count);
    assert_values(count, steps);
}

TEST(operators_that_nobody_reads) {
    ag_tensor *count = ag_zeros(device, AG_INT32, AG_SCALAR);
    int steps = run_and_watch(step_that_nobody_reads, count);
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

SUITE(CASE(operators_that_nobody_reads), CASE(changing_shapes_and_scalars),
      CASE(a_tensor_that_keeps_growing))
