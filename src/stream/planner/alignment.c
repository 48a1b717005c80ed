#include "stream/planner/alignment.h"

#include "base/arithmetic.h"

/* Some dimensions of one side, innermost first. */
struct chain {
    const struct domain *domain;
    const struct access *access;
    int count;
    int dimensions[MAX_DOMAIN_RANK];
};

static bool add_piece(struct alignment *alignment, struct piece piece) {
    if (alignment->count == MAX_DOMAIN_RANK)
        return false;
    int place = alignment->count++;
    /* Pieces of one dimension arrive innermost first. */
    for (; place > 0 && alignment->pieces[place - 1].dimension[BASE] >= piece.dimension[BASE];
         place--)
        alignment->pieces[place] = alignment->pieces[place - 1];
    alignment->pieces[place] = piece;
    return true;
}

/* Lists the dimensions along which the access moves, or those along which it stays still. The
 * splits of a reduction are in neither list. */
static struct chain chain_of(const struct access *access, bool moving) {
    const struct cluster *cluster = access->node->cluster;
    struct chain chain = {&cluster->domain, access, 0, {0}};
    for (int d = cluster->domain.rank - 1; d >= 0; d--) {
        if ((access->strides[d] != 0) != moving ||
            (cluster->reduction_count && cluster->domain.axes[d] == AXIS_BATCH))
            continue;
        int place = chain.count++;
        for (; place > 0 && access->strides[chain.dimensions[place - 1]] > access->strides[d];
             place--)
            chain.dimensions[place] = chain.dimensions[place - 1];
        chain.dimensions[place] = d;
    }
    return chain;
}

/* Walks outwards along both chains, taking the smaller of the two remaining sizes each time. */
static bool match_chains(struct alignment *alignment, const struct chain chains[2]) {
    int next[2] = {0, 0};
    int64_t step[2] = {1, 1};
    while (next[BASE] < chains[BASE].count && next[JOINER] < chains[JOINER].count) {
        struct piece piece;
        int64_t remaining[2];
        for (int side = BASE; side <= JOINER; side++) {
            piece.dimension[side] = chains[side].dimensions[next[side]];
            piece.step[side] = step[side];
            remaining[side] = chains[side].domain->sizes[piece.dimension[side]] / step[side];
        }
        piece.size = smaller(remaining[BASE], remaining[JOINER]);
        if (larger(remaining[BASE], remaining[JOINER]) % piece.size != 0 ||
            piece_stride(&piece, BASE, chains[BASE].access) !=
                piece_stride(&piece, JOINER, chains[JOINER].access) ||
            !add_piece(alignment, piece))
            return false;
        for (int side = BASE; side <= JOINER; side++) {
            bool finished = remaining[side] == piece.size;
            next[side] += finished;
            step[side] = finished ? 1 : step[side] * piece.size;
        }
    }
    return next[BASE] == chains[BASE].count && next[JOINER] == chains[JOINER].count;
}

static bool add_base_only(struct alignment *alignment, const struct domain *domain, int d) {
    return add_piece(alignment, (struct piece){domain->sizes[d], {d, -1}, {1, 0}});
}

/* Whether the access has one element for each whole row of a reduction. */
static bool is_per_row(const struct access *access) {
    const struct cluster *cluster = access->node->cluster;
    if (!cluster->reduction_count || cluster->leader->operation.splits > 1)
        return false;
    for (int d = 0; d < cluster->domain.rank; d++)
        if ((access->strides[d] == 0) != (cluster->domain.axes[d] == AXIS_COLUMN))
            return false;
    return true;
}

bool alignment_find(struct alignment *alignment, const struct access *base,
                    const struct access *joiner) {
    const struct cluster *cluster = base->node->cluster;
    alignment->count = 0;
    if (!match_chains(alignment, (struct chain[]){chain_of(base, true), chain_of(joiner, true)}))
        return false;
    for (int d = 0; cluster->reduction_count && d < cluster->domain.rank; d++)
        if (cluster->domain.axes[d] == AXIS_BATCH && !add_base_only(alignment, &cluster->domain, d))
            return false;

    struct chain still[] = {chain_of(base, false), chain_of(joiner, false)};
    alignment->repeats_joiner = still[BASE].count > 0 && !is_per_row(base);
    if (still[JOINER].count > 0) /* it works on each column, with the row's one value broadcast */
        return is_per_row(base) && match_chains(alignment, still);
    for (int i = 0; i < still[BASE].count; i++)
        if (!add_base_only(alignment, &cluster->domain, still[BASE].dimensions[i]))
            return false;
    return true;
}

static void restride(const struct alignment *alignment, struct cluster *cluster, enum side side) {
    bool unchanged = alignment->count == cluster->domain.rank;
    for (int d = 0; unchanged && d < alignment->count; d++)
        unchanged = alignment->pieces[d].dimension[side] == d;
    if (unchanged)
        return;
    FOR_EACH_ACCESS (access, cluster) {
        int64_t strides[MAX_DOMAIN_RANK];
        for (int d = 0; d < alignment->count; d++)
            strides[d] = piece_stride(&alignment->pieces[d], side, access);
        for (int d = 0; d < alignment->count; d++)
            access->strides[d] = strides[d];
    }
}

void alignment_apply(const struct alignment *alignment, struct cluster *base,
                     struct cluster *joiner) {
    restride(alignment, base, BASE);
    restride(alignment, joiner, JOINER);
    struct domain domain = {.rank = alignment->count};
    for (int d = 0; d < alignment->count; d++) {
        domain.axes[d] = base->domain.axes[alignment->pieces[d].dimension[BASE]];
        domain.sizes[d] = alignment->pieces[d].size;
    }
    base->domain = domain;
}
