/* No submission holds a GPU for long. The device is made to seem slow: each workgroup adds to the
 * wait for its submission. A busy machine only makes it seem slower, and submissions shorter. */
#include "support/arrays.h"
#include "support/stand_ins.h"

#include "backends/gpu/gpu.h"
#include "routes/routes.h"

#include <unistd.h>

enum { MICROSECONDS_EACH = 500, ALLOWED_WORKGROUPS = 100 };

static const struct gpu_functions *sound;
static int64_t workgroups[SUBMISSION_COUNT], most_workgroups, dispatches;

static ag_status count_dispatch(struct gpu *gpu, const struct dispatch *dispatch) {
    dispatches++;
    workgroups[gpu->current] += (int64_t)dispatch->grid[0] * dispatch->grid[1];
    most_workgroups = larger(most_workgroups, workgroups[gpu->current]);
    return sound->dispatch(gpu, dispatch);
}

static ag_status begin_counting(struct gpu *gpu) {
    workgroups[gpu->current] = 0;
    return sound->begin(gpu);
}

static ag_status await_slowly(struct gpu *gpu, int submission, struct interval *timing) {
    usleep((useconds_t)(workgroups[submission] * MICROSECONDS_EACH));
    return sound->await(gpu, submission, timing);
}

static void slow_down(void) {
    struct gpu_functions *slow = changeable_gpu(&sound);
    slow->begin = begin_counting;
    slow->dispatch = count_dispatch;
    slow->await = await_slowly;
    struct gpu *gpu = (struct gpu *)stream_backend(device->stream);
    gpu->limits.cores = 2;
    gpu->backend.profile.assumed_speed = 1e9; /* no real GPU is expected to be this slow */
    gpu->longest_seconds = ALLOWED_WORKGROUPS * MICROSECONDS_EACH * 1e-6;
}

static void start_counting(void) {
    assert_ok(ag_wait(device));
    most_workgroups = dispatches = 0;
}

TEST(a_long_launch_is_made_in_parts_that_each_run_once) {
    enum { COUNT = 1 << 20 };
    ag_tensor *x = ag_arange(device, AG_FLOAT32, COUNT);
    slow_down();
    ag_add_(x, ag_number(1));
    start_counting();
    int64_t kernels = statistic(AG_KERNELS);
    ag_add_(x, ag_number(1));
    assert_int_equal(statistic(AG_KERNELS), kernels + 1);
    assert_true(dispatches > 4);
    assert_in_range(most_workgroups, 1, ALLOWED_WORKGROUPS);
    struct array values = download(x);
    for (int i = 0; i < COUNT; i++)
        CHECK(values.values[i] == i + 2, "element %d is %g", i, values.values[i]);
}

TEST(many_short_launches_are_submitted_in_groups) {
    enum { COUNT = 1 << 15, LAUNCHES = 40 };
    ag_tensor *x = ag_ones(device, AG_FLOAT32, AG_DIMS(COUNT));
    slow_down();
    assert_ok(stream_set_fusion(device->stream, false));
    for (int round = 0; round < 2; round++) {
        start_counting();
        for (int i = 0; i < LAUNCHES; i++)
            ag_sub_(x, ag_number(1));
    }
    assert_ok(stream_set_fusion(device->stream, true));
    assert_in_range(most_workgroups, 1, ALLOWED_WORKGROUPS);
    assert_true(ag_item(ag_amax(x, AG_ALL, false)) == 1 - 2 * LAUNCHES);
}

SUITE(CASE(a_long_launch_is_made_in_parts_that_each_run_once),
      CASE(many_short_launches_are_submitted_in_groups))
