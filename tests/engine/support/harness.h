/* What every suite stands on: the device under test, and a scope around each test. */
#ifndef ANYGPU_TESTS_HARNESS_H
#define ANYGPU_TESTS_HARNESS_H

#include "anygpu/anygpu.h"
#include "base/arithmetic.h"
#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

extern ag_device *device;

bool on_cpu(void);

/* Names the case in hand, for the message of a check that fails. */
void name_case(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void fail_at(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);

#define CHECK(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))
#define assert_ok(call) CHECK((call) == AG_OK, "%s", ag_error_message())

/* In a scope of its own, `call` fails with `status` and one line that contains `words`. */
#define assert_fails(call, status, words)                                                          \
    (ag_scope_begin(), (void)(call),                                                               \
     check_failure(ag_scope_end(), status, words, __FILE__, __LINE__))
#define assert_rejected(call, words) assert_fails(call, AG_INVALID_ARGUMENT, words)
void check_failure(ag_status actual, ag_status expected, const char *words, const char *file,
                   int line);

/* Zeroed memory that lasts until the test ends, or frees it all sooner. */
void *scratch(int64_t count, size_t size);
void free_scratch(void);

/* Waits for the device first. */
int64_t statistic(ag_statistic which);
/* Runs `expression` with its temporaries released, and returns how much a statistic grew. */
int64_t statistic_growth(ag_statistic which, ag_tensor *(*expression)(ag_tensor *), ag_tensor *x);
/* Some variants refuse every kernel, and each launch then counts as a fallback. */
bool refuses_kernels(void);
ag_statistic launch_statistic(void);

/* A test runs in a scope, and fails if that does or if a tensor outlives it. */
#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE(name) cmocka_unit_test_setup_teardown(name, begin_test, end_test)
int begin_test(void **state);
int end_test(void **state);

/* An argument, such as 'conv_*', picks tests by name. */
#define SUITE(...)                                                                                 \
    int main(int argc, char **argv) {                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        if (argc > 1)                                                                              \
            cmocka_set_test_filter(argv[1]);                                                       \
        return cmocka_run_group_tests(tests, open_device, NULL) != 0;                              \
    }
int open_device(void **state);

#endif
