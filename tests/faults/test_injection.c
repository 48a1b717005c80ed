/* Fails each allocation and each driver call of some work in turn. Every run must give an error or
 * the right result, leave the device usable or plainly lost, and leak nothing. */
#include "../engine/support/arrays.h"
#include "faults.h"
#include "heap.h"
#include "routes/routes.h"
#include "stream/fallbacks.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

enum { BATCH = 4, SIDE = 6, CLASSES = 3, RESULTS = 2 * 2 * 2 * CLASSES };
enum { LOW_LIMIT = 2048, WAITERS = 4 };

typedef ag_status work(ag_device *on, float results[RESULTS]);

/* The results are the last layer's weights. */
static ag_status step_of_training(ag_device *on, float results[RESULTS], bool replays) {
    static const int64_t labels[BATCH] = {0, 2, 1, 2};
    stream_seed(on->stream, 1, 0);
    ag_scope_begin();
    ag_model *model = ag_model_create(on);
    ag_layer *conv = ag_conv2d_layer(model, "conv", 1, 2, AG_DIMS(3), NULL);
    ag_layer *linear = ag_linear_layer(model, "linear", RESULTS / CLASSES, CLASSES);
    ag_optimizer *optimizer = ag_sgd(model, 0.5, 0.9);
    if (replays)
        ag_capture_begin(on);
    ag_tensor *images = ag_randn(on, AG_DIMS(BATCH, 1, SIDE, SIDE));
    ag_tensor *target = ag_from_data(on, AG_INT64, AG_DIMS(BATCH), labels);
    ag_tensor *x = ag_max_pool2d(ag_relu(ag_forward(conv, images)), AG_DIMS(2), NULL);
    x = ag_forward(linear, ag_reshape(x, AG_DIMS(BATCH, -1)));
    ag_backward(ag_cross_entropy(x, target, AG_MEAN));
    ag_status flushed = stream_flush_if_due(on->stream);
    ag_step(optimizer);
    ag_recording *recording = replays ? ag_capture_end(on) : NULL;
    for (int replay = 0; replays && replay < 2; replay++)
        ag_replay(recording);
    ag_recording_free(recording);
    ag_read(ag_model_parameter(model, 2), results, RESULTS * sizeof *results);
    ag_optimizer_free(optimizer);
    ag_model_free(model);
    TRY(ag_scope_end());
    return flushed;
}

static ag_status train(ag_device *on, float results[RESULTS]) {
    return step_of_training(on, results, false);
}

static ag_status train_by_replays(ag_device *on, float results[RESULTS]) {
    return step_of_training(on, results, true);
}

static ag_status count_up(ag_device *on, float results[RESULTS]) {
    ag_scope_begin();
    ag_read(ag_arange(on, AG_FLOAT32, RESULTS), results, RESULTS * sizeof *results);
    return ag_scope_end();
}

struct sweep {
    work *work;
    enum fault_kind kind;
    bool cold;     /* each run opens the device anew, and so compiles */
    int64_t limit; /* on its memory, or 0 */

    ag_device *faulty;
    float expected[RESULTS];
    int64_t closed_blocks;
};

static void ignore_notice(const char *line) { (void)line; }

/* But for the account of fallbacks, which lasts as long as the process: its names and their list.
 */
static int64_t blocks_in_use(void) {
    int names = 0;
    for (int64_t count; fallbacks_entry(names, &count);)
        names++;
    return heap_blocks() - names - (names > 0);
}

static void close_and_check_for_leaks(struct sweep *sweep) {
    if (sweep->faulty)
        CHECK(!ag_device_statistic(sweep->faulty, AG_ALLOCATED_BYTES), "a tensor leaked");
    faulty_device_close(sweep->faulty);
    sweep->faulty = NULL;
    CHECK(blocks_in_use() == sweep->closed_blocks, "%" PRId64 " blocks leaked",
          blocks_in_use() - sweep->closed_blocks);
}

static ag_status open_and_work(struct sweep *sweep, float results[RESULTS]) {
    if (!sweep->faulty) {
        sweep->faulty = faulty_device_open();
        if (!sweep->faulty)
            return AG_UNAVAILABLE;
    }
    if (sweep->limit)
        TRY(stream_set_memory_limit(sweep->faulty->stream, sweep->limit));
    return sweep->work(sweep->faulty, results);
}

/* A kernel that the driver refuses is replaced by another, which may round differently. */
static void check_results(const struct sweep *sweep, const float results[RESULTS]) {
    for (int i = 0; i < RESULTS; i++)
        CHECK(fabsf(results[i] - sweep->expected[i]) < 1e-5f, "result %d is %g, not %g", i,
              results[i], sweep->expected[i]);
}

/* Returns whether the fault was reached. */
static bool run_with_fault(struct sweep *sweep, struct fault_plan plan) {
    name_case("call %" PRId64 "%s", plan.spared, plan.lasts ? " and all later" : "");
    float results[RESULTS] = {0};
    faults_begin(plan);
    ag_status status = open_and_work(sweep, results);
    if (sweep->faulty && status != AG_OK)
        stream_wait(sweep->faulty->stream); /* what was still queued meets the fault too */
    bool reached = faults_end();
    if (status == AG_OK)
        check_results(sweep, results);
    else
        CHECK(reached && *ag_error_message(), "%s", ag_error_message());

    bool lost = sweep->faulty && stream_backend(sweep->faulty->stream)->lost;
    if (lost) {
        check_failure(sweep->work(sweep->faulty, results), AG_DEVICE_FAILURE, "was lost", __FILE__,
                      __LINE__);
    } else if (status != AG_OK) {
        if (sweep->faulty)
            stream_wait(sweep->faulty->stream);
        assert_ok(open_and_work(sweep, results));
        check_results(sweep, results);
    }
    if (lost || sweep->cold || !sweep->faulty) {
        close_and_check_for_leaks(sweep);
    } else {
        assert_ok(stream_set_fusion(sweep->faulty->stream, true)); /* forgets the plans */
        assert_ok(ag_empty_cache(sweep->faulty));
    }
    return reached;
}

static void run_sweep(struct sweep sweep) {
    ag_set_notice_handler(ignore_notice);
    assert_ok(open_and_work(&sweep, sweep.expected));
    faulty_device_close(sweep.faulty);
    sweep.faulty = NULL;
    sweep.closed_blocks = blocks_in_use();
    if (!sweep.cold)
        run_with_fault(&sweep, (struct fault_plan){NO_FAULT});
    int64_t calls = 0;
    while (run_with_fault(&sweep, (struct fault_plan){sweep.kind, calls, false}) &&
           run_with_fault(&sweep, (struct fault_plan){sweep.kind, calls, true}))
        calls++;
    close_and_check_for_leaks(&sweep);
    print_message("%" PRId64 " calls failed in turn\n", calls);
    assert_true(calls > 0);
}

static void needs_gpu(void) {
    if (on_cpu())
        skip();
}

TEST(host_allocations_of_a_training_step) { run_sweep((struct sweep){train, HOST_MEMORY}); }

TEST(host_allocations_while_spilling) {
    run_sweep((struct sweep){train, HOST_MEMORY, .limit = LOW_LIMIT});
}

TEST(host_allocations_of_opening_and_compiling) {
    run_sweep((struct sweep){count_up, HOST_MEMORY, .cold = true});
}

TEST(device_allocations_of_a_training_step) {
    run_sweep((struct sweep){train, DEVICE_MEMORY});
    run_sweep((struct sweep){train, DEVICE_MEMORY, .limit = LOW_LIMIT});
}

TEST(driver_calls_of_a_training_step) {
    needs_gpu();
    run_sweep((struct sweep){train, DRIVER_CALL, .cold = true, .limit = LOW_LIMIT});
}

TEST(allocations_of_a_capture_and_its_replays) {
    run_sweep((struct sweep){train_by_replays, HOST_MEMORY});
    run_sweep((struct sweep){train_by_replays, DEVICE_MEMORY, .limit = LOW_LIMIT});
}

TEST(driver_calls_of_replays) {
    needs_gpu();
    run_sweep((struct sweep){train_by_replays, DRIVER_CALL});
}

struct waiter {
    pthread_t thread;
    ag_tensor *tensor;
    float value;
    struct failure failure;
};

static void *read_until_failure(void *context) {
    struct waiter *waiter = context;
    ag_status status = AG_OK;
    while (status == AG_OK) {
        waiter->value = -1;
        status = ag_read(waiter->tensor, &waiter->value, sizeof waiter->value);
    }
    failure_capture(&waiter->failure, status);
    return NULL;
}

TEST(every_waiter_hears_of_a_lost_device) {
    needs_gpu();
    ag_device *faulty = faulty_device_open();
    ag_scope_begin();
    struct waiter waiters[WAITERS];
    for (int i = 0; i < WAITERS; i++)
        waiters[i].tensor = ag_full(faulty, AG_FLOAT32, AG_SCALAR, i);
    faults_begin((struct fault_plan){DRIVER_WAIT, 20});
    for (int i = 0; i < WAITERS; i++)
        pthread_create(&waiters[i].thread, NULL, read_until_failure, &waiters[i]);
    for (int i = 0; i < WAITERS; i++)
        pthread_join(waiters[i].thread, NULL);
    faults_end();
    for (int i = 0; i < WAITERS; i++) {
        assert_int_equal(waiters[i].failure.status, AG_DEVICE_FAILURE);
        assert_string_equal(waiters[i].failure.message, waiters[0].failure.message);
        assert_true(waiters[i].value == -1);
    }
    assert_fails(ag_neg(waiters[0].tensor), AG_DEVICE_FAILURE, "must be restarted");
    assert_ok(ag_scope_end());
    faulty_device_close(faulty);
}

SUITE(CASE(host_allocations_of_a_training_step), CASE(host_allocations_while_spilling),
      CASE(host_allocations_of_opening_and_compiling), CASE(device_allocations_of_a_training_step),
      CASE(driver_calls_of_a_training_step), CASE(allocations_of_a_capture_and_its_replays),
      CASE(driver_calls_of_replays), CASE(every_waiter_hears_of_a_lost_device))
