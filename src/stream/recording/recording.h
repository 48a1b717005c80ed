/* A recording holds the records that a thread queued during a capture, in place of running them. A
 * replay queues them again, with new temporaries and new random numbers. So faults, guards,
 * spilling and pacing are just what they would be if the operators were called again. */
#ifndef ANYGPU_STREAM_RECORDING_H
#define ANYGPU_STREAM_RECORDING_H

#include "ir/group.h"
#include "stream/view.h"

struct recording;

/* Storages that each replay has its own of. An output that the capture made is made anew. */
struct ports {
    struct storage **inputs, **outputs;
    int input_count, output_count;
    /* For a replay: how many bytes further into its storage each input lies than at the capture.
     * These are multiples of SLOT_ALIGNMENT. */
    const int64_t *shifts;
};

/* A stream has one capture at a time. Other threads' work goes on as usual. */
ag_status capture_begin(struct stream *stream);
/* Whether this thread is capturing. */
bool is_capturing(const struct stream *stream);
/* The upload that was just captured is to read `source` at each replay, and not what it held. */
void capture_upload_from(struct stream *stream, const void *source);
/* Ends this thread's capture, also on failure. Whatever else it named is kept by the recording, if
 * it is still alive, and is read or written by every replay. `ports` may be NULL. */
ag_status capture_end(struct stream *stream, const struct ports *ports, struct recording **made);

/* `ports` is as at the capture, with the same layouts in its storages. The replay takes over a
 * reference to each input, also on failure, so that one can be freed after its last use. It gives
 * one to each output. Several threads may replay at once. */
ag_status recording_replay(struct recording *recording, const struct ports *ports);
/* It ignores NULL. Replays that are queued still run. */
void recording_free(struct recording *recording);

#endif
