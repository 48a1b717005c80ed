/* The part of cmocka's interface that the suites use, for a cross build: a distribution has the
 * real library for its own processor only. */
#ifndef ANYGPU_TESTS_CMOCKA_H
#define ANYGPU_TESTS_CMOCKA_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef int fixture(void **state);

struct CMUnitTest {
    const char *name;
    void (*run)(void **state);
    fixture *setup, *teardown;
};

#define cmocka_unit_test(name) cmocka_unit_test_setup_teardown(name, NULL, NULL)
#define cmocka_unit_test_setup_teardown(name, setup, teardown)                                     \
    { #name, name, setup, teardown }
#define cmocka_run_group_tests(tests, setup, teardown)                                             \
    run_group(tests, sizeof(tests) / sizeof *(tests), setup, teardown)

/* Returns the number of failures. A filter that matches no test counts as one. */
int run_group(const struct CMUnitTest *tests, size_t count, fixture *setup, fixture *teardown);
void cmocka_set_test_filter(const char *pattern);

_Noreturn void skip(void);
_Noreturn void fail_test(const char *file, int line);
#define _fail fail_test /* NOLINT(bugprone-reserved-identifier): cmocka's name */

#define print_message(...) printf(__VA_ARGS__)
#define print_error(...) fprintf(stderr, __VA_ARGS__)

static inline bool is_in_range(uintmax_t value, uintmax_t low, uintmax_t high) {
    return low <= value && value <= high;
}

#define assert_true(condition) ((condition) ? (void)0 : fail_test(__FILE__, __LINE__))
#define assert_false(condition) assert_true(!(condition))
#define assert_null(pointer) assert_true((pointer) == NULL)
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define assert_ptr_equal(a, b) assert_true((const void *)(a) == (const void *)(b))
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#define assert_in_range(value, low, high) assert_true(is_in_range(value, low, high))
#define assert_string_equal(a, b) assert_true(strcmp(a, b) == 0)
#define assert_memory_equal(a, b, bytes) assert_true(memcmp(a, b, bytes) == 0)

#endif
