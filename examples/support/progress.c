#include "progress.h"

#include <stdio.h>
#include <time.h>

double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void print_bar(int64_t done, int64_t total) {
    enum { WIDTH = 24 };
    for (int cell = 0; cell < WIDTH; cell++)
        putchar(cell < done * WIDTH / total ? '#' : '.');
    putchar(' ');
}
