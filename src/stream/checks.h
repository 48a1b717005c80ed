/* A stream's account of its checks: which are pending, which storages rest on them, and which
 * faults nobody has been told of.
 *
 * A check that fails sets its flag, in memory that the host can read, and each wait settles the
 * checks before it. So one that passes costs the device nothing, and no clock has a say in what is
 * known when. These functions are called under the stream's lock. */
#ifndef ANYGPU_STREAM_CHECKS_H
#define ANYGPU_STREAM_CHECKS_H

#include "stream/memory/allocator.h"
#include "stream/storage.h"

enum {
    MAX_PENDING_CHECKS = 4096,
    MAX_UNTOLD_FAULTS = 1024,
};

struct check {
    struct fault fault;
    /* A bad label fails the backward pass's checks too. Such an echo is known by its result having
     * met that of an earlier fault, and is not told a second time. */
    struct check_set has_met;
    bool is_echo;
    /* Two sets that one cannot span are replaced by a *summary*: a check that no kernel makes, and
     * which fails if any of theirs does. */
    struct check_set summarized[2];
    int flag; /* its place among the flags, which pass over summaries, or those would change plans
               */
    bool failed; /* once it is settled */
};

struct checks {
    struct storage flags; /* it stays in `block`, which no allocator owns */
    struct block block;
    int32_t *flag_words;

    /* Check numbers: that of the first flag, the first that is pending, and the next. */
    uint64_t base, settled, next;
    struct check pending[MAX_PENDING_CHECKS]; /* from `base` on */
    ARRAY(struct storage *) waiting;          /* those that have pending checks */
    bool any_failed;                          /* ever */
    bool flags_are_set;
    int used_flags;

    int untold_count;
    struct fault untold[MAX_UNTOLD_FAULTS];
};

ag_status checks_open(struct checks *checks, struct stream *stream, struct backend *backend);
/* The device is idle. */
void checks_close(struct checks *checks, struct backend *backend);

/* Whether there is room for the check and the summaries of one record. */
static inline bool checks_have_room(const struct checks *checks) {
    return checks->next - checks->base < MAX_PENDING_CHECKS - 2 * MAX_RECORD_OPERANDS;
}

/* So many int32 flags, from that of check `first` on. */
void checks_view_flags(struct checks *checks, uint64_t first, int count, struct view *flags);
/* Which of the flags from its first on are this set's, as bits. 0 if it holds a summary. */
uint64_t checks_flags_of(struct checks *checks, struct check_set set);
/* Returns its number. Until a kernel sets its flag, it passes. */
uint64_t checks_add(struct checks *checks, struct fault fault);

void checks_join(struct checks *checks, struct taint *taint, const struct taint *other);

/* Replaces a storage's taint. `waiting` has room for one more. */
void checks_set_taint(struct checks *checks, struct storage *storage, const struct taint *taint);

/* The device has run every check before number `end`. */
void checks_settle(struct checks *checks, uint64_t end);
/* Uses the flags again. Every check is settled, and no work is left that could read them. */
void checks_rewind(struct checks *checks);

/* Forgets the pending checks in a forked child, which does not answer for its parent's faults. */
void checks_disown(struct checks *checks);

/* Each sets the message and returns the status. The second tells the earliest, for all of them. */
ag_status checks_tell(struct checks *checks, const struct fault *fault);
ag_status checks_tell_untold(struct checks *checks);
ag_status checks_tell_assertion(struct checks *checks);

#endif
