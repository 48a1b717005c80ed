/* Forks, interrupted waits, and exits with work still queued. */
#include "support/arrays.h"
#include "support/stand_ins.h"

#include "base/system.h"
#include "routes/routes.h"
#include "stream/state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 100 };

/* A child cannot use cmocka, so its exit status is the line of the check that failed. */
#define EXPECT(condition) ((condition) ? (void)0 : _exit(__LINE__))

static void in_child(void (*body)(ag_tensor *), ag_tensor *argument) {
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        body(argument);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    CHECK(status == 0, "the child ended at line %d, or by signal %d", WEXITSTATUS(status),
          WTERMSIG(status));
}

static bool is_refused(ag_status status) {
    return status == AG_DEVICE_FAILURE && strstr(ag_error_message(), "forked process");
}

static void touch_gpu(ag_tensor *inherited) {
    ag_scope_begin();
    ag_neg(inherited);
    EXPECT(is_refused(ag_scope_end()));
    ag_scope_begin();
    ag_item(ag_select(inherited, 0, 0));
    EXPECT(is_refused(ag_scope_end()));
    ag_scope_begin();
    ag_device_open(ag_device_name(device));
    EXPECT(is_refused(ag_scope_end()));
    ag_seed(5);
    EXPECT(ag_scope_end() == AG_OK); /* the test's own, which releases the tensors */
    EXPECT(is_refused(ag_empty_cache(device)));
}

static void exit_in_order(ag_tensor *unused) {
    (void)unused;
    exit(0);
}

TEST(a_child_is_refused_the_gpu_and_harms_nothing) {
    if (on_cpu())
        skip();
    ag_tensor *computed = TENSOR(1, 2);
    assert_ok(ag_wait(device));
    ag_tensor *queued = ag_add(computed, computed);
    in_child(touch_gpu, computed);
    in_child(exit_in_order, NULL);
    assert_values(ag_add(queued, computed), 3, 6);
}

static void use_cpu(ag_tensor *inherited) {
    for (int step = 1; step <= 100; step++) {
        ag_scope_begin();
        ag_add_(inherited, ag_integer(1));
        EXPECT(ag_scope_end() == AG_OK);
    }
    EXPECT(ag_item(ag_sum(inherited, AG_ALL, false)) == 300.0 * (double)ag_size(inherited, 0));
}

TEST(a_child_inherits_the_cpu_with_its_queued_work) {
#ifdef UNDER_QEMU
    skip(); /* qemu 7.2 itself aborts when the child of a threaded program starts a thread */
#endif
    ag_tensor *tensor = ag_zeros(ag_device_open("cpu"), AG_INT32, AG_DIMS(1 << 17));
    for (int step = 0; step < 200; step++) {
        ag_scope_begin();
        ag_add_(tensor, ag_integer(1));
        assert_ok(ag_scope_end());
    }
    in_child(use_cpu, tensor);
    assert_values(ag_amax(tensor, AG_ALL, false), 200);
}

static bool was_first;
static void note_being_first(void) { was_first = true; }
static void end_child(void) { _exit(was_first ? 0 : __LINE__); }

/* A compiler makes statics as it goes, which must outlive the worker that is inside it. */
static void exit_with_a_later_handler(ag_tensor *unused) {
    (void)unused;
    at_exit_first(note_being_first);
    atexit(end_child);
    exit(__LINE__);
}

TEST(our_exit_handler_precedes_later_ones) { in_child(exit_with_a_later_handler, NULL); }

static void say_saved(void) { printf("saved"); }

static void exit_after_a_bad_index(ag_tensor *unused) {
    (void)unused;
    int ends[2], status;
    EXPECT(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        atexit(say_saved);
        ag_device *cpu = ag_device_open("cpu");
        ag_gather(ag_ones(cpu, AG_FLOAT32, AG_DIMS(1)), 0, ag_ones(cpu, AG_INT64, AG_DIMS(1)));
        exit(0);
    }
    char said[256] = "";
    EXPECT(waitpid(child, &status, 0) == child && read(ends[0], said, sizeof said - 1) > 0);
    EXPECT(WEXITSTATUS(status) == 1 && strstr(said, "gather: an index") && strstr(said, "saved"));
}

TEST(an_unread_fault_fails_the_program_after_its_own_handlers) {
    in_child(exit_after_a_bad_index, NULL);
}

/* ---- A device that is stuck until the test lets it go on */

static const struct backend_functions *sound;
static atomic_bool stuck;
static atomic_int launches;

static ag_status launch_when_free(struct backend *backend, void *launcher,
                                  const struct binding *operands, const union scalar *scalars) {
    while (stuck)
        usleep(1000);
    launches++;
    return sound->launch(backend, launcher, operands, scalars);
}

static void make_stuck(void) {
    changeable_backend(&sound)->launch = launch_when_free;
    stuck = true;
    alarm(HANG_SECONDS);
}

static void set_free(void) {
    stuck = false;
    ag_set_interrupt_check(NULL);
    alarm(0);
}

static bool stop_at_third_asking(void) {
    static int askings;
    return ++askings % 3 == 0;
}

TEST(an_interrupted_read_loses_nothing_and_writes_nothing) {
    ag_tensor *scores = ag_view(TENSOR(1, 2), AG_DIMS(1, 2)),
              *large = ag_zeros(device, AG_UINT8, AG_DIMS(2 << 20));
    make_stuck();
    ag_set_interrupt_check(stop_at_third_asking);
    ag_tensor *doubled = ag_add(scores, scores);
    ag_nll_loss(scores, TENSOR_OF(AG_INT64, 7), AG_SUM);
    float untouched[2] = {0};
    assert_fails(ag_read(doubled, untouched, sizeof untouched), AG_INTERRUPTED, "interrupted");
    assert_fails(ag_read(large, scratch(2 << 20, 1), 2 << 20), AG_INTERRUPTED, "interrupted");
    set_free();
    assert_fails(ag_wait(device), AG_BAD_INDEX, "nll_loss");
    assert_values(doubled, 2, 4);
    assert_true(untouched[0] == 0 && untouched[1] == 0);
}

TEST(a_pool_with_a_wide_window_counts_as_long_work) {
    ag_tensor *image = ag_zeros(device, AG_FLOAT32, AG_DIMS(1, 1, 600, 600));
    assert_ok(ag_wait(device));
    ag_scope_begin();
    uint64_t before = device->stream->work;
    ag_max_pool2d(image, AG_DIMS(60), NULL);
    assert_true(device->stream->work - before >= BRIEF_WORK);
    assert_ok(ag_scope_end());
}

TEST(a_wait_for_room_in_the_queue_can_be_interrupted) {
    ag_tensor *count = ag_zeros(device, AG_INT32, AG_SCALAR);
    make_stuck();
    ag_set_interrupt_check(stop_at_third_asking);
    int steps = 0;
    ag_status status = AG_OK;
    for (; status == AG_OK; steps++) {
        ag_scope_begin();
        ag_add_(count, ag_integer(1));
        status = ag_scope_end();
    }
    set_free();
    assert_int_equal(status, AG_INTERRUPTED);
    assert_values(count, steps);
}

static void *wait_for_device(void *status) {
    *(ag_status *)status = ag_wait(device);
    return NULL;
}

/* It is what happens at exit, so it comes last. */
TEST(stopping_leaves_the_queue_for_the_thread_that_exits) {
    enum { STEPS = 2000 };
    ag_tensor *count = ag_zeros(device, AG_INT32, AG_SCALAR);
    make_stuck();
    for (int step = 0; step < STEPS; step++) {
        ag_scope_begin();
        ag_add_(count, ag_integer(1));
        assert_ok(ag_scope_end());
    }
    launches = 0;
    device->stream->worker.stopping = true; /* first, so that the worker has no head start */
    set_free();
    stream_stop(device->stream);
    pthread_t other;
    ag_status status_of_other = AG_OK;
    pthread_create(&other, NULL, wait_for_device, &status_of_other);
    pthread_join(other, NULL);
    assert_int_equal(status_of_other, AG_INTERRUPTED);
    assert_in_range(launches, 0, 4);
    assert_values(count, STEPS);
}

SUITE(CASE(a_child_is_refused_the_gpu_and_harms_nothing),
      CASE(a_child_inherits_the_cpu_with_its_queued_work),
      CASE(our_exit_handler_precedes_later_ones),
      CASE(an_unread_fault_fails_the_program_after_its_own_handlers),
      CASE(an_interrupted_read_loses_nothing_and_writes_nothing),
      CASE(a_pool_with_a_wide_window_counts_as_long_work),
      CASE(a_wait_for_room_in_the_queue_can_be_interrupted),
      CASE(stopping_leaves_the_queue_for_the_thread_that_exits))
