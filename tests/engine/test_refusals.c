/* A kernel that does not compile is tried in its baseline form, and then left to the CPU. */
#include "support/arrays.h"
#include "support/stand_ins.h"

#include "backends/gpu/gpu.h"
#include "routes/routes.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

static const struct gpu_functions *sound;
static bool takes_baseline;
static atomic_bool compiler_is_held;
static char notices[2][MESSAGE_CAPACITY];
static int notice_count;

static void keep_notice(const char *notice) {
    if (notice_count < LENGTH(notices))
        snprintf(notices[notice_count], MESSAGE_CAPACITY, "%s", notice);
    notice_count++;
}

static ag_status compile_or_refuse(struct gpu *gpu, const char *source, capability_set used,
                                   struct text *log, void **program) {
    while (compiler_is_held)
        sched_yield();
    if (takes_baseline && !(used & ~(CAN(INT64) | CAN(DIVISION))))
        return sound->compile(gpu, source, used, log, program);
    text_append(log, "pages of complaints");
    return FAIL(AG_DEVICE_FAILURE, "refused");
}

static void refuse_kernels(bool but_for_baseline) {
    changeable_gpu(&sound)->compile = compile_or_refuse;
    takes_baseline = but_for_baseline;
    ag_set_notice_handler(keep_notice);
}

static void assert_logged(const char *notice) {
    const char *path = strstr(notice, "the log is in ");
    CHECK(path, "no log is named in '%s'", notice);
    FILE *file = fopen(path + strlen("the log is in "), "r");
    char start[32] = {0};
    CHECK(file && fgets(start, sizeof start, file), "the log of '%s' cannot be read", notice);
    fclose(file);
    assert_true(strcmp(start, "pages of complaints\n") == 0);
}

TEST(the_baseline_form_comes_second) {
    CHECK(stream_backend(device->stream)->capabilities & CAN(SUBGROUPS), "this needs subgroups");
    refuse_kernels(true);
    assert_values(ag_amax(TENSOR(4, 9, 2, 1, 3), AG_ALL, false), 9);
    assert_values(ag_amin(TENSOR(4, 9, 2, 1, 3), AG_ALL, false), 1);
    assert_int_equal(statistic(AG_CPU_FALLBACKS), 0);
    assert_int_equal(notice_count, 1);
    assert_logged(notices[0]);
}

/* While the first batch compiles, one plan comes to wait behind it many times. */
TEST(a_refused_plan_may_be_waiting_twice) {
    ag_tensor *x = TENSOR(4, 9, 2, 1, 3);
    refuse_kernels(true);
    compiler_is_held = true;
    for (int i = 0; i < 1000; i++) {
        ag_scope_begin();
        ag_sum(i < 300 ? ag_abs(x) : ag_relu(x), AG_ALL, false);
        assert_ok(ag_scope_end());
    }
    compiler_is_held = false;
    assert_values(ag_sum(ag_relu(x), AG_ALL, false), 19);
    assert_int_equal(statistic(AG_CPU_FALLBACKS), 0);
}

TEST(the_cpu_comes_last_and_is_counted) {
    refuse_kernels(false);
    assert_values(ag_sqrt(TENSOR(4, 9)), 2, 3);
    int64_t compiles = statistic(AG_COMPILES);
    assert_values(ag_sqrt(TENSOR(16, 25, 36)), 4, 5, 6);
    assert_int_equal(statistic(AG_COMPILES), compiles);
    assert_values(ag_neg(TENSOR(4, 9)), -4, -9);
    assert_int_equal(statistic(AG_CPU_FALLBACKS), 3);
    assert_int_equal(notice_count, 2);
    assert_logged(notices[1]);
}

TEST(the_cpu_can_be_forbidden) {
    refuse_kernels(false);
    setenv("ANYGPU_FALLBACK", "error", true);
    assert_fails(ag_item(ag_exp(TENSOR(0))), AG_UNAVAILABLE, "exp would run on the CPU");
    unsetenv("ANYGPU_FALLBACK");
    assert_values(ag_exp(TENSOR(0)), 1);
}

SUITE(CASE(the_baseline_form_comes_second), CASE(a_refused_plan_may_be_waiting_twice),
      CASE(the_cpu_comes_last_and_is_counted), CASE(the_cpu_can_be_forbidden))
