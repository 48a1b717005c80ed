/* A recording's insides, which capture.c writes and replay.c reads. */
#ifndef ANYGPU_STREAM_RECORDED_H
#define ANYGPU_STREAM_RECORDED_H

#include "stream/recording/recording.h"
#include "stream/snapshot.h"
#include "stream/state.h"

enum { NO_EVENT = -1 };

/* One storage that the capture named. */
struct recorded_storage {
    struct storage *kept; /* NULL for a temporary, or a port */
    int64_t bytes;
    int first_event, last_event;
    bool is_new; /* the capture made it, so no replay needs its earlier value */
    bool is_output;
    uint8_t cast_role;
};

/* A view, whose sizes and then strides are among the recording's `extents`. */
struct recorded_view {
    uint8_t kind, dtype, rank;
    int storage; /* or NO_SLOT */
    union {
        int64_t offset, number;
    };
};

enum event_kind {
    EVENT_RECORD,
    EVENT_CHECKED_RECORD,
    EVENT_UPLOAD,
    EVENT_DRAW,
    EVENT_INHERITANCE, /* of taint, by the first operand from the second */
    EVENT_UPDATE_BEGIN,
    EVENT_UPDATE_GRADIENT,
    EVENT_UPDATE_END,
};

struct event {
    uint8_t kind, operand_count;
    bool ends_operator; /* a flush within one would store what fusion is meant to leave out */
    const char *name;
    struct operation operation;
    int64_t work;
    union {
        struct fault check;
        struct {
            struct snapshot *snapshot;
            const void *source; /* its bytes, or the program's own */
        } upload;
        struct {
            int sequence;
            uint64_t distance; /* from its start */
        } draw;
    };
};

/* The random numbers that the capture took from one generator. */
struct sequence {
    struct generator generator;
    uint64_t seed, start;
    int64_t length;
};

struct recording {
    struct stream *stream;
    ARRAY(struct event) events;
    ARRAY(struct recorded_view) views; /* the events' operands, in order */
    ARRAY(int64_t) extents;
    ARRAY(struct recorded_storage) storages;
    ARRAY(struct sequence) sequences;
    ARRAY(int) ports; /* the storages of the inputs, and then of the outputs */

    /* The optimizer's steps at the capture's start, and at its latest event. */
    uint64_t outer_update, update;
    struct failure failure; /* that left the capture incomplete */

    /* Guarded by the stream's lock. */
    struct plan_cache plans;
    uint64_t late_failures; /* the stream's count at the last replay */
};

#endif
