/* A frame lasts for one operator. It owns the views made along the way and holds the first error,
 * so a composite operator is written as plain nested calls.
 *
 * After a failure, operators do nothing and return a harmless view. */
#ifndef ANYGPU_OPS_CORE_FRAME_H
#define ANYGPU_OPS_CORE_FRAME_H

#include "ir/primitive.h"
#include "stream/view.h"

enum { VIEWS_PER_CHUNK = 16 };

struct frame_chunk {
    struct frame_chunk *older;
    int used;
    uint32_t owners; /* views that hold a reference to their storage; the others borrow one */
    struct view views[VIEWS_PER_CHUNK];
};

struct frame {
    const char *name; /* starts every message; a string that lives for ever */
    ag_status status;
    bool widens;      /* it has a 16-bit float operand, and so works in float32 */
    bool allows_tf32; /* the program has let float32 products be as rough as TF32 */
    int64_t terms;    /* see frame_expect_terms */
    double started;   /* while tracing, when it took its first view */
    struct frame_chunk *newest;
    struct frame_chunk first;
    struct view spare; /* handed out when there is no memory for another chunk */
};

/* REAL, INTEGER and BOOLEAN make numbers to use as operands. They last until the end of the
 * enclosing block. */
#define REAL(value)                                                                                \
    (&(const struct view){.kind = VIEW_NUMBER, .dtype = AG_FLOAT32, .number.real = (value)})
#define INTEGER(value)                                                                             \
    (&(const struct view){.kind = VIEW_NUMBER, .dtype = AG_INT64, .number.integer = (value)})
/* A BOOLEAN never promotes the dtype of another operand. */
#define BOOLEAN(value)                                                                             \
    (&(const struct view){.kind = VIEW_NUMBER, .dtype = AG_BOOL, .number.integer = (value)})

extern const struct view failed_view;

static inline void frame_open(struct frame *frame, const char *name) {
    frame->name = name;
    frame->status = AG_OK;
    frame->widens = frame->allows_tf32 = false;
    frame->terms = 0;
    frame->started = 0;
    frame->newest = &frame->first;
    frame->first.older = NULL;
    frame->first.used = 0;
    frame->first.owners = 0;
}

/* Releases the frame's views. One that is to live on must have been copied and retained. */
ag_status frame_close(struct frame *frame);

static inline bool frame_failed(const struct frame *frame) { return frame->status != AG_OK; }

/* Closes a frame that served one step of a long operator, whose temporaries must not pile up. The
 * outer frame takes on its status. False if either has failed. */
static inline bool frame_close_within(struct frame *outer, struct frame *step) {
    ag_status status = frame_close(step);
    if (!frame_failed(outer))
        outer->status = status;
    return !frame_failed(outer);
}

/* The operator is about to make temporaries with `each` terms for each of its results, only
 * to reduce them. Fusion gives those no memory, so they need not fit. */
void frame_expect_terms(struct frame *frame, int64_t results, int64_t each);

/* A point in an operator, for `frame_keep_only`. */
struct frame_mark {
    const struct frame_chunk *chunk;
    int used;
};

static inline struct frame_mark frame_mark(const struct frame *frame) {
    return (struct frame_mark){frame->newest, frame->newest->used};
}

/* Releases the storages made since the mark, except that of `kept`, and returns `kept`. An operator
 * of many passes needs this, because if the queue runs before the operator ends, every storage that
 * the frame still holds is given memory. */
const struct view *frame_keep_only(struct frame *frame, struct frame_mark mark,
                                   const struct view *kept);

/* Fails the frame with AG_INVALID_ARGUMENT, unless it has failed already. Returns failed_view. */
const struct view *frame_reject(struct frame *frame, const char *format, ...) PRINTF_LIKE(2);

/* Takes on the status of a call to a lower layer. Returns `result`, or else failed_view. */
const struct view *frame_check(struct frame *frame, ag_status status, const struct view *result);

/* A copy of `view` to be edited, on the same storage. */
struct view *frame_alias(struct frame *frame, const struct view *view);

/* The same, but the copy keeps the storage alive, so `view` may belong to a frame that closes
 * sooner. */
const struct view *frame_share(struct frame *frame, const struct view *view);

/* A view of a new storage. The layout must be dense. */
const struct view *frame_allocate(struct frame *frame, struct stream *stream, ag_dtype dtype,
                                  const struct layout *layout);

/* ---- Checks. Each is false if the frame has failed, now or before. */

/* The stream of the operands' device. Rejects operands that are on different devices, or are all
 * numbers. */
struct stream *frame_common_stream(struct frame *frame, const struct view *const *operands,
                                   int count);
bool frame_require_float(struct frame *frame, const struct view *view, const char *role);
/* Makes a negative dimension count from the end. A rank of 0 is taken for 1. */
bool frame_wrap_dimension(struct frame *frame, int *dimension, int rank);

#endif
