#include "tuning/trials.h"

#include "base/system.h"

#include <math.h>

static double time_repeats(struct frame *frame, struct stream *stream,
                           const struct exercise *exercise, const struct tensors *inputs,
                           int repeats) {
    double start = clock_seconds();
    for (int repeat = 0; repeat < repeats; repeat++) {
        struct frame_mark mark = frame_mark(frame);
        exercise_run(frame, exercise, inputs);
        frame_keep_only(frame, mark, &failed_view);
    }
    frame_check(frame, stream_finish(stream), NULL);
    return (clock_seconds() - start) / repeats;
}

ag_status time_exercise(struct stream *stream, const struct exercise *exercise, double *seconds) {
    enum { TIMINGS = 3, MOST_REPEATS = 32 };
    const double shortest_timing = 0.002, long_timing = 0.1;
    struct frame frame;
    frame_open(&frame, "tune");
    struct tensors inputs = exercise_inputs(&frame, stream, exercise);
    frame_check(&frame, stream_finish(stream), NULL);
    time_repeats(&frame, stream, exercise, &inputs, 1); /* which may compile */
    *seconds = time_repeats(&frame, stream, exercise, &inputs, 1);
    int repeats = (int)fmin(ceil(shortest_timing / *seconds), MOST_REPEATS);
    /* One long time may be a stall of the driver's, so only two are believed. */
    for (int timing = 0; timing < TIMINGS && (timing == 0 || *seconds < long_timing); timing++)
        *seconds = fmin(*seconds, time_repeats(&frame, stream, exercise, &inputs, repeats));
    return frame_close(&frame);
}
