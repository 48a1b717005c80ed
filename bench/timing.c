#include "timing.h"

#include <stdlib.h>
#include <time.h>

void check(ag_status status) {
    if (status != AG_OK) {
        fprintf(stderr, "%s\n", ag_error_message());
        exit(EXIT_FAILURE);
    }
}

double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int ascending(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, ascending);
    return values[count / 2];
}
