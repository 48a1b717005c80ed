/* What the benchmarks share. */
#ifndef ANYGPU_BENCH_TIMING_H
#define ANYGPU_BENCH_TIMING_H

#include "support/checked.h"
#include "support/progress.h"

/* Sorts the values. */
double median(double *values, int count);

#endif
