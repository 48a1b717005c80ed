/* Compiled kernels outlive their process. Each run here is a child, so that it starts with nothing
 * in memory; this process never opens a device. */
#include "support/harness.h"

#include "base/disk_cache.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[32], entries_folder[64];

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

struct process {
    pid_t number;
    int output;
};

static rlim_t largest_file = RLIM_INFINITY;

static struct process start_process(const char *cache) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("ANYGPU_CACHE", cache, true);
        signal(SIGXFSZ, SIG_IGN);
        if (largest_file != RLIM_INFINITY)
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){largest_file, largest_file});
        struct run run = compute();
        exit(write(ends[1], &run, sizeof run) != sizeof run);
    }
    close(ends[1]);
    return (struct process){child, ends[0]};
}

/* Returns how many kernels had to be compiled from their source. */
static int64_t misses_of(struct process process) {
    struct run run;
    int status;
    assert_int_equal(read(process.output, &run, sizeof run), sizeof run);
    close(process.output);
    assert_int_equal(waitpid(process.number, &status, 0), process.number);
    assert_int_equal(status, 0);
    assert_true(run.result == 4950);
    CHECK(run.compiles > 0, "nothing was compiled; this suite is for a GPU");
    return run.compiles - run.hits;
}

static int64_t misses_of_new_process(const char *cache) { return misses_of(start_process(cache)); }

/* Returns how many there were. */
static size_t for_each_entry(int (*action)(const char *path)) {
    char pattern[PATH_CAPACITY];
    snprintf(pattern, sizeof pattern, "%s/*", entries_folder);
    glob_t entries = {0};
    glob(pattern, 0, NULL, &entries);
    size_t count = entries.gl_pathc;
    for (size_t i = 0; i < count; i++)
        assert_int_equal(action(entries.gl_pathv[i]), 0);
    globfree(&entries);
    return count;
}

static int make_folder(void **state) {
    (void)state;
    snprintf(folder, sizeof folder, "anygpu-test-cache-XXXXXX");
    bool made = mkdtemp(folder);
    snprintf(entries_folder, sizeof entries_folder, "%s/kernels", folder);
    return !made;
}

static int remove_folder(void **state) {
    (void)state;
    for_each_entry(unlink);
    rmdir(entries_folder);
    return rmdir(folder);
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
static int open_to_others(const char *path) { return chmod(path, 0666); }
static int replace_with_pipe(const char *path) { return unlink(path) || mkfifo(path, 0600); }

static int check_private(const char *path) {
    struct stat facts;
    return stat(path, &facts) || facts.st_mode & 077;
}

TEST(a_second_process_compiles_only_what_was_damaged) {
    static int (*const damages[])(const char *) = {overwrite_end, cut_short, make_empty,
                                                   open_to_others, replace_with_pipe};
    int64_t kernels = misses_of_new_process(folder);
    assert_true(kernels > 0);
    assert_int_equal(for_each_entry(check_private), kernels);
    assert_int_equal(check_private(entries_folder), 0);
    assert_int_equal(misses_of_new_process(folder), 0);
    for (int i = 0; i < LENGTH(damages); i++) {
        for_each_entry(damages[i]);
        assert_int_equal(misses_of_new_process(folder), kernels);
    }
    assert_int_equal(misses_of_new_process(folder), 0);
}

TEST(a_cache_that_cannot_be_written_is_no_failure) {
    assert_true(misses_of_new_process("/dev/null/cache") > 0);
}

TEST(a_full_disk_leaves_no_partial_entry) {
    largest_file = 100;
    assert_true(misses_of_new_process(folder) > 0);
    largest_file = RLIM_INFINITY;
    assert_int_equal(for_each_entry(check_private), 0);
}

TEST(eight_processes_fill_one_cache) {
    struct process processes[8];
    for (int i = 0; i < LENGTH(processes); i++)
        processes[i] = start_process(folder);
    for (int i = 0; i < LENGTH(processes); i++)
        misses_of(processes[i]);
    assert_int_equal(misses_of_new_process(folder), 0);
}

static void make_old_file(const char *name, int number, off_t bytes) {
    char path[PATH_CAPACITY];
    snprintf(path, sizeof path, "%s/%s-%d.bin", entries_folder, name, number);
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    struct timespec times[] = {{number}, {number}};
    assert_int_equal(file < 0 || ftruncate(file, bytes) || futimens(file, times) || close(file), 0);
}

TEST(the_oldest_entries_go_once_there_are_too_many) {
    enum { OLD_ENTRIES = 30, KEPT = 25 };
    assert_int_equal(mkdir(entries_folder, 0700), 0);
    for (int i = 1; i <= OLD_ENTRIES; i++)
        make_old_file("anygpu", i, 10 << 20);
    make_old_file("foreign", 0, 1 << 30);
    int64_t kernels = misses_of_new_process(folder);
    assert_int_equal(for_each_entry(check_private), KEPT + 1 + kernels);
}

int main(void) {
#define IN_NEW_FOLDER(name) cmocka_unit_test_setup_teardown(name, make_folder, remove_folder)
    const struct CMUnitTest tests[] = {
        IN_NEW_FOLDER(a_second_process_compiles_only_what_was_damaged),
        IN_NEW_FOLDER(a_cache_that_cannot_be_written_is_no_failure),
        IN_NEW_FOLDER(a_full_disk_leaves_no_partial_entry),
        IN_NEW_FOLDER(eight_processes_fill_one_cache),
        IN_NEW_FOLDER(the_oldest_entries_go_once_there_are_too_many)};
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
