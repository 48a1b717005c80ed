/* What the benchmarks share. */
#ifndef ANYGPU_BENCH_TIMING_H
#define ANYGPU_BENCH_TIMING_H

#include <anygpu/anygpu.h>

/* Ends the program with the error's message, unless the status is AG_OK. */
void check(ag_status status);

double seconds_now(void);

/* Sorts the values. */
double median(double *values, int count);

#endif
