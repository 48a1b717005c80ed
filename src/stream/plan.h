/* A plan: what to launch for a queue, in what order, and when memory can be reused. */
#ifndef ANYGPU_STREAM_PLAN_H
#define ANYGPU_STREAM_PLAN_H

#include "base/arena.h"
#include "base/table.h"
#include "ir/backend.h"
#include "stream/queue.h"

struct step {
    struct group group;
    struct preparation preparation;
    const int *scalars; /* which of the queue's scalars the group's are */
    int record;         /* the one that names it in messages */
    const int *records; /* all of them */
    int record_count;
    uint64_t signature; /* of its program; see planner/multi_tensor.c */
    int level;          /* steps of one level are independent; a barrier parts the levels */
};

struct slot_fate {
    bool ends;      /* it has been released, and no record that stays queued names it */
    bool is_bound;  /* by some step; otherwise it has been fused away */
    int last_level; /* after which its memory is no longer needed */
};

struct plan {
    struct table_entry entry;
    struct arena arena;

    int step_count;
    struct step *steps; /* sorted by level */
    struct slot_fate *fates;
    int kept_count;
    bool *kept; /* records that stay queued, because their groups may still grow */
    struct queue_cursor first_kept;

    int64_t search_steps; /* that the planner took, which must grow no faster than the queue */
    bool prepared;        /* the executor's: every step has its launcher */
    struct plan *next_evicted;
};

struct plan_options {
    bool fuse;
    bool everything; /* keep nothing queued */
    int max_operands;
    const struct profile *profile;
};

/* The queue is sealed, with a key of `key_bytes`. */
ag_status plan_create(const struct queue *queue, size_t key_bytes, struct plan_options options,
                      struct plan **created);
void plan_destroy(struct plan *plan, struct backend *backend);

#endif
