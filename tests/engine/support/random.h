/* The tests' own random numbers, which are the same on every machine and in every run. */
#ifndef ANYGPU_TESTS_RANDOM_H
#define ANYGPU_TESTS_RANDOM_H

#include <stdint.h>

struct draws {
    uint64_t state;
};

int64_t next_below(struct draws *generator, int64_t limit);

/* These draw from one generator, which restarts for each test. */
int64_t draw_below(int64_t limit);
double draw_between(double low, double high);
void restart_draws(void);

#endif
