/* A device's steps on their way into the trace, which is when the device has timed them. */
#ifndef ANYGPU_STREAM_TIMELINE_H
#define ANYGPU_STREAM_TIMELINE_H

#include "stream/plan.h"

struct timeline {
    const char *device;
    struct timed_step *oldest, *newest;
    int count;
};

/* Notes a step that was launched from `launched` until now. Returns the interval for the device to
 * fill, or NULL. */
struct interval *timeline_add(struct timeline *timeline, const struct queue *queue,
                              const struct step *step, double launched);

/* The device has been waited for. */
void timeline_write(struct timeline *timeline);

#endif
