#include "anygpu/optimizer.h"

#include <math.h>

double ag_scheduled_rate(const ag_schedule *schedule, int64_t step) {
    if (!schedule || (unsigned)schedule->decay > AG_COSINE_DECAY)
        return NAN;
    double done = fmax((double)step, 0), warmup = (double)schedule->warmup_steps;
    if (done < warmup)
        return schedule->peak * done / warmup;
    double progress = fmin((done - warmup) / fmax((double)schedule->steps - warmup, 1), 1);
    double left = schedule->decay == AG_LINEAR_DECAY   ? 1 - progress
                  : schedule->decay == AG_COSINE_DECAY ? (1 + cos(M_PI * progress)) / 2
                                                       : 1;
    return schedule->last + (schedule->peak - schedule->last) * left;
}
