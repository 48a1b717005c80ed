/* Compiled kernels outlive their process. Each run here is a child, so that it starts with nothing
 * in memory; this process never opens a device. */
#include "support/harness.h"

#include "base/disk_cache.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[] = "anygpu-test-cache-XXXXXX";

struct run {
    double result;
    int64_t compiles, hits;
};

static struct run compute(void) {
    ag_scope_begin();
    ag_device *opened = ag_default_device();
    double result = ag_item(ag_sum(ag_arange(opened, AG_FLOAT32, 100), AG_ALL, false));
    struct run run = {result, ag_device_statistic(opened, AG_COMPILES),
                      ag_device_statistic(opened, AG_DISK_CACHE_HITS)};
    if (ag_scope_end() != AG_OK)
        fprintf(stderr, "%s\n", ag_error_message());
    return run;
}

/* Returns how many kernels had to be compiled from their source. */
static int64_t misses_of_new_process(const char *cache) {
    struct run run;
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("ANYGPU_CACHE", cache, true);
        run = compute();
        exit(write(ends[1], &run, sizeof run) != sizeof run);
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &run, sizeof run), sizeof run);
    close(ends[0]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(run.result == 4950);
    CHECK(run.compiles > 0, "nothing was compiled; this suite is for a GPU");
    return run.compiles - run.hits;
}

static void for_each_entry(int (*action)(const char *path)) {
    char pattern[PATH_CAPACITY];
    snprintf(pattern, sizeof pattern, "%s/kernels/*", folder);
    glob_t entries;
    assert_int_equal(glob(pattern, 0, NULL, &entries), 0);
    for (size_t i = 0; i < entries.gl_pathc; i++)
        assert_int_equal(action(entries.gl_pathv[i]), 0);
    globfree(&entries);
}

static int overwrite_end(const char *path) {
    int file = open(path, O_WRONLY);
    if (file < 0)
        return -1;
    bool written = lseek(file, -8, SEEK_END) > 0 && write(file, "damaged!", 8) == 8;
    return close(file) || !written;
}

static int cut_short(const char *path) { return truncate(path, 100); }
static int make_empty(const char *path) { return truncate(path, 0); }

TEST(a_second_process_compiles_only_what_was_damaged) {
    static int (*const damages[])(const char *) = {overwrite_end, cut_short, make_empty};
    assert_non_null(mkdtemp(folder));
    int64_t kernels = misses_of_new_process(folder);
    assert_true(kernels > 0);
    assert_int_equal(misses_of_new_process(folder), 0);
    for (int i = 0; i < LENGTH(damages); i++) {
        for_each_entry(damages[i]);
        assert_int_equal(misses_of_new_process(folder), kernels);
        assert_int_equal(misses_of_new_process(folder), 0);
    }

    char inner[PATH_CAPACITY];
    snprintf(inner, sizeof inner, "%s/kernels", folder);
    for_each_entry(unlink);
    assert_int_equal(rmdir(inner) || rmdir(folder), 0);
}

TEST(a_cache_that_cannot_be_written_is_no_failure) {
    assert_true(misses_of_new_process("/dev/null/cache") > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_process_compiles_only_what_was_damaged),
        cmocka_unit_test(a_cache_that_cannot_be_written_is_no_failure)};
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
