#include "child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static char errors[1 << 14];

void fail_child(const char *condition, int line) {
    fprintf(stderr, "line %d: not %s (last error: %s)\n", line, condition, ag_error_message());
    _exit(EXIT_FAILURE);
}

static int status_of_child(const char *mac, void (*body)(void)) {
    FILE *output = tmpfile();
    assert_non_null(output);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL); /* cmocka's handler would carry on with the next test */
        signal(SIGILL, SIG_DFL);
        dup2(fileno(output), STDERR_FILENO);
        setenv("METAL_DOUBLE", mac, true);
        body();
        exit(EXIT_SUCCESS);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    rewind(output);
    errors[fread(errors, 1, sizeof errors - 1, output)] = '\0';
    fclose(output);
    return status;
}

const char *passes_on(const char *mac, void (*body)(void)) {
    int status = status_of_child(mac, body);
    CHECK(status == 0, "on %s the child ended with status %#x: %s", mac, status, errors);
    return errors;
}

void is_stopped_on(const char *mac, void (*body)(void), const char *words) {
    int status = status_of_child(mac, body);
    CHECK(WIFSIGNALED(status) && strstr(errors, words), "expected \"%s\", not status %#x and: %s",
          words, status, errors);
}
