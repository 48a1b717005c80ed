/* Fusion across views: one domain that serves two clusters.
 *
 * When a cluster reads what another writes, the shared storage says which of their points
 * correspond. Cutting both domains at each other's boundaries gives the pieces of a common domain,
 * whatever reshapes and transpositions lie between the two. */
#ifndef ANYGPU_STREAM_PLANNER_ALIGNMENT_H
#define ANYGPU_STREAM_PLANNER_ALIGNMENT_H

#include "stream/planner/graph.h"

/* Of two clusters that fuse, the base keeps its order and its axes, and the joiner takes them. */
enum side { BASE, JOINER };

struct piece {
    int64_t size;
    int dimension[2]; /* by side; the joiner's is -1 where it does not vary */
    int64_t step[2];  /* positions of that dimension for each position of the piece */
};

struct alignment {
    int count;
    bool repeats_joiner; /* each of its points would be computed at several of the base's */
    struct piece pieces[MAX_DOMAIN_RANK]; /* in the base's order */
};

/* Finds pieces under which the two accesses touch the same element at each point. */
bool alignment_find(struct alignment *alignment, const struct access *base,
                    const struct access *joiner);

static inline int64_t piece_stride(const struct piece *piece, enum side side,
                                   const struct access *access) {
    int dimension = piece->dimension[side];
    return dimension < 0 ? 0 : access->strides[dimension] * piece->step[side];
}

/* Moves both clusters' accesses, and the base itself, to the common domain. */
void alignment_apply(const struct alignment *alignment, struct cluster *base,
                     struct cluster *joiner);

#endif
