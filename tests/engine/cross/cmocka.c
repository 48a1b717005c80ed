#include "cmocka.h"

#include <fnmatch.h>
#include <setjmp.h>

enum outcome { PASSED, SKIPPED, FAILED };

static jmp_buf leave;
static const char *filter = "*";

void cmocka_set_test_filter(const char *pattern) { filter = pattern; }

void skip(void) { longjmp(leave, SKIPPED); }

void fail_test(const char *file, int line) {
    print_error("%s:%d: failed\n", file, line);
    longjmp(leave, FAILED);
}

static bool fixture_works(fixture *run, void **state) {
    if (setjmp(leave))
        return false;
    return !run || run(state) == 0;
}

static enum outcome run_body(const struct CMUnitTest *test, void **state) {
    switch (setjmp(leave)) {
    case PASSED:
        test->run(state);
        return PASSED;
    case SKIPPED:
        return SKIPPED;
    default:
        return FAILED;
    }
}

static enum outcome run_test(const struct CMUnitTest *test, void *state) {
    if (!fixture_works(test->setup, &state))
        return FAILED;
    enum outcome outcome = run_body(test, &state);
    return fixture_works(test->teardown, &state) ? outcome : FAILED;
}

int run_group(const struct CMUnitTest *tests, size_t count, fixture *setup, fixture *teardown) {
    static const char *const words[] = {"passed", "skipped", "FAILED"};
    void *state = NULL;
    if (!fixture_works(setup, &state))
        return 1;
    int matches = 0, failures = 0;
    for (const struct CMUnitTest *test = tests; test < tests + count; test++) {
        if (fnmatch(filter, test->name, 0) != 0)
            continue;
        enum outcome outcome = run_test(test, state);
        print_message("%-7s %s\n", words[outcome], test->name);
        matches++;
        failures += outcome == FAILED;
    }
    return failures + !fixture_works(teardown, &state) + !matches;
}
