/* Records waiting to be planned.
 *
 * They are packed into words that say everything a plan may rely on and nothing else, so the words
 * are also the plan's key. Storages are numbered as they first appear, and offsets are relative to
 * that first use; scalars, addresses and names are kept beside the words. */
#ifndef ANYGPU_STREAM_QUEUE_H
#define ANYGPU_STREAM_QUEUE_H

#include "base/array.h"
#include "ir/primitive.h"
#include "stream/storage.h"

struct record {
    const char *name; /* the operator's; a string that lives for ever */
    struct operation operation;
    const struct view *operands[MAX_RECORD_OPERANDS]; /* inputs, then outputs */
};

struct slot {
    struct storage *storage;
    int64_t base; /* in bytes */
    bool is_new;  /* no earlier queue named it */
};

struct queue {
    uint64_t serial;
    ARRAY(int64_t) words;
    ARRAY(struct slot) slots;
    ARRAY(union scalar) scalars;
    ARRAY(const char *) names; /* one for each record */
};

/* An operand as the planner sees it. */
struct queued_operand {
    enum view_kind kind;
    ag_dtype dtype;
    int number; /* of its slot or its scalar */
    struct layout layout;
};

struct queued_record {
    struct operation operation;
    struct queued_operand operands[MAX_RECORD_OPERANDS];
};

struct queue_cursor {
    int record, word, scalar;
};

struct queue_mark {
    int words, scalars, records;
};

static inline struct queue_mark queue_mark(const struct queue *queue) {
    return (struct queue_mark){queue->words.count, queue->scalars.count, queue->names.count};
}

/* Takes back the records since the mark. Their slots stay, unused. */
static inline void queue_rewind(struct queue *queue, struct queue_mark mark) {
    queue->words.count = mark.words;
    queue->scalars.count = mark.scalars;
    queue->names.count = mark.records;
}

void queue_reset(struct queue *queue, uint64_t serial);
void queue_free(struct queue *queue);
ag_status queue_append(struct queue *queue, const struct record *record);
void queue_decode(const struct queue *queue, struct queue_cursor *cursor,
                  struct queued_record *record);

/* Appends the chosen records of `source` to an empty queue. None is before `first`. On failure
 * nothing has changed. */
ag_status queue_carry_over(struct queue *queue, const struct queue *source, const bool *chosen,
                           struct queue_cursor first);
/* Moves a queue's words into the memory of those of `planned`, which has no more use for them, and
 * no fewer. That memory is still in the processor's cache. */
void queue_take_memory(struct queue *queue, struct queue *planned);

/* Completes the key with which storages have been released or are casts, and whether everything
 * must run. The key lasts until the next append. */
ag_status queue_seal(struct queue *queue, bool everything, size_t *key_bytes);

#endif
