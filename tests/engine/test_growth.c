/* What must follow the size of a job, and not its square or its count of passes. */
#include "support/arrays.h"

#include "routes/routes.h"
#include "stream/state.h"

/* ---- Planning. Each of these queues a few records for each of `count` steps. */

typedef void pattern(int count);

static ag_tensor **steps_of(int count, ag_tensor *(*next)(ag_tensor *)) {
    ag_tensor **steps = scratch(count, sizeof(ag_tensor *));
    steps[0] = ag_ones(device, AG_FLOAT32, AG_DIMS(4, 4));
    for (int i = 1; i < count; i++)
        steps[i] = next(steps[i - 1]);
    return steps;
}

static ag_tensor *same(ag_tensor *x) { return x; }
static ag_tensor *recurrent(ag_tensor *x) { return ag_tanh(ag_matmul(x, x)); }

static void interleaved_writes(int count) { ag_cat((ag_tensors){count, steps_of(count, same)}, 1); }

static void states_joined(int count) { ag_cat((ag_tensors){count, steps_of(count, recurrent)}, 0); }

static void states_summed_backwards(int count) {
    ag_tensor **steps = steps_of(count, recurrent), *total = steps[count - 1];
    while (--count)
        total = ag_add(ag_matmul(total, total), steps[count - 1]);
}

static void columns_written_and_then_read(int count) {
    ag_tensor *table = ag_zeros(device, AG_FLOAT32, AG_DIMS(2, count));
    for (int i = 0; i < count; i++)
        ag_add_(ag_select(table, 1, i), ag_number(1));
    for (int i = 0; i < count; i++)
        ag_neg(ag_select(table, 1, i));
}

static void one_value_read_by_all(int count) {
    ag_tensor *shared = ag_exp(ag_ones(device, AG_FLOAT32, AG_DIMS(4, 4)));
    for (int i = 0; i < count; i++)
        ag_matmul(ag_neg(shared), shared);
}

static double search_steps_for(pattern *queue, int count) {
    assert_ok(ag_wait(device));
    ag_scope_begin();
    queue(count);
    assert_ok(ag_wait(device));
    double steps = (double)((struct plan *)device->stream->plans.table.newest)->search_steps;
    assert_ok(ag_scope_end());
    return steps / count;
}

TEST(planning_is_linear) {
    pattern *const patterns[] = {interleaved_writes, states_joined, states_summed_backwards,
                                 columns_written_and_then_read, one_value_read_by_all};
    for (int i = 0; i < LENGTH(patterns); i++) {
        double few = search_steps_for(patterns[i], 1000),
               many = search_steps_for(patterns[i], 4000);
        CHECK(few > 0 && many < 1.5 * few, "pattern %d: %g steps each, and then %g", i, few, many);
    }
}

/* ---- Memory */

enum { COUNT = 1 << 16, TENSOR_BYTES = 4 * COUNT };

TEST(a_sort_counts_and_takes_only_what_is_live_at_once) {
    struct stream *stream = device->stream;
    assert_ok(stream_set_memory_limit(stream, stream_memory_bytes(stream)));
    int64_t room = stream->most_allocated_bytes;
    stream->most_allocated_bytes = (int64_t)4 * TENSOR_BYTES;
    ag_tensor *order = ag_argsort(upload(random_reals(SHAPE(COUNT), -1, 1)), 0, false);
    stream->most_allocated_bytes = room;
    assert_non_null(order);
    assert_in_range(statistic(AG_PEAK_DEVICE_BYTES), TENSOR_BYTES, 6 * TENSOR_BYTES);
}

TEST(products_that_are_only_summed_need_not_fit) {
    enum { SIDE = 301 };
    assert_ok(stream_set_memory_limit(device->stream, 4 << 20));
    ag_tensor *ones = ag_ones(device, AG_INT32, AG_DIMS(SIDE, SIDE));
    assert_values(ag_amin(ag_matmul(ones, ones), AG_ALL, false), SIDE);
}

SUITE(CASE(planning_is_linear), CASE(a_sort_counts_and_takes_only_what_is_live_at_once),
      CASE(products_that_are_only_summed_need_not_fit))
