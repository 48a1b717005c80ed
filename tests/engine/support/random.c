#include "random.h"

static struct draws shared;

/* SplitMix64 (Steele, Lea and Flood, 2014) */
int64_t next_below(struct draws *generator, int64_t limit) {
    uint64_t bits = generator->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (int64_t)((bits ^ bits >> 31) % (uint64_t)limit);
}

int64_t draw_below(int64_t limit) { return next_below(&shared, limit); }

double draw_between(double low, double high) {
    const int64_t steps = (int64_t)1 << 53;
    return low + (high - low) * (double)draw_below(steps) / (double)steps;
}

void restart_draws(void) { shared.state = 0; }
