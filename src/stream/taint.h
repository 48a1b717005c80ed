/* A fault is a bad index or value that a kernel finds, long after its operator has returned. It
 * belongs to that operator's result, and to whatever is computed from it. */
#ifndef ANYGPU_STREAM_TAINT_H
#define ANYGPU_STREAM_TAINT_H

#include <stdbool.h>
#include <stdint.h>

/* A check, and what to say if it fails. The strings live for ever. */
struct fault {
    const char *name;
    const char *complaint; /* about a bad value; NULL for a bad index */
    int64_t extent;
    uint64_t check;    /* a stream numbers its checks from 1 */
    bool is_assertion; /* no result rests on it, so any read tells of it */
};

enum { CHECK_SET_SPAN = 64 };

/* Bit i stands for check `first` + i. Bit 0 is set, unless none is. */
struct check_set {
    uint64_t first, members;
};

/* The checks on which a value rests. */
struct taint {
    struct check_set pending; /* the host has yet to learn how these went */
    struct fault fault;       /* the earliest that is known to have failed; else its check is 0 */
};

static inline bool is_spoiled(const struct taint *taint) { return taint->fault.check != 0; }

static inline bool is_tainted(const struct taint *taint) {
    return taint->pending.members || is_spoiled(taint);
}

static inline bool check_set_equals(struct check_set a, struct check_set b) {
    return a.first == b.first && a.members == b.members;
}

static inline uint64_t check_set_last(struct check_set set) {
    return set.first + (uint64_t)(63 - __builtin_clzll(set.members));
}

/* False, with nothing changed, if one set cannot span both. */
static inline bool check_set_join(struct check_set *set, struct check_set other) {
    if (!set->members || !other.members) {
        *set = set->members ? *set : other;
        return true;
    }
    uint64_t first = set->first < other.first ? set->first : other.first;
    if (check_set_last(*set) - first >= CHECK_SET_SPAN ||
        check_set_last(other) - first >= CHECK_SET_SPAN)
        return false;
    *set = (struct check_set){first, set->members << (set->first - first) |
                                         other.members << (other.first - first)};
    return true;
}

static inline void check_set_drop_first(struct check_set *set) {
    uint64_t rest = set->members - 1;
    int gap = rest ? __builtin_ctzll(rest) : 0;
    *set = (struct check_set){set->first + (uint64_t)gap, rest >> gap};
}

static inline void taint_spoil(struct taint *taint, const struct fault *fault) {
    if (!is_spoiled(taint) || fault->check < taint->fault.check)
        taint->fault = *fault;
}

#endif
