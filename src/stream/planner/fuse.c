/* The one rule of fusion: a reader joins its writer if a common domain exists in which every value
 * that passes between them stays at its own point, and no third cluster must run in between. */
#include "stream/planner/alignment.h"

static bool is_map(const struct cluster *cluster) {
    return cluster_primitive(cluster) == PRIMITIVE_MAP;
}

/* Whether a map only widens values for a reduction. Such a map should join the reduction, which
 * converts at no cost, and not an anchor, which would then have to store the wider values too. */
static bool widens_for_reduction(const struct cluster *map) {
    const struct node *node = map->leader;
    const struct access *output = &node->accesses[node->access_count - 1];
    return map->member_count == 1 && node->operation.primitive == PRIMITIVE_MAP &&
           node->operation.function == FUNCTION_copy &&
           dtypes[output->dtype].size > dtypes[node->accesses[0].dtype].size && output->later &&
           output->later->node->operation.primitive == PRIMITIVE_REDUCE;
}

static bool is_whole_life(const struct graph *graph, const struct access *write,
                          const struct access *read) {
    return write->later == read && !read->later && storage_of(graph, write)->released;
}

/* Down columns, a thread moves one element at a time. For large 16-bit operands that costs more
 * than fusion saves, unless the map's result need not be stored. */
static bool slows_down_columns(const struct graph *graph, const struct cluster *base,
                               const struct cluster *map, const struct access *write,
                               const struct access *read) {
    return base->down_columns && read->node->cluster == base && is_narrow_float(write->dtype) &&
           !is_whole_life(graph, write, read) &&
           map->operand_count >= graph->profile->slows_down_columns_operands &&
           domain_count(&map->domain, AXIS_COLUMN) >= graph->profile->slows_down_columns_points;
}

static bool is_broadcast(const struct access *access) {
    for (int d = 0; d < access->node->cluster->domain.rank; d++)
        if (access->strides[d] == 0)
            return true;
    return false;
}

static bool serves_only(const struct graph *graph, const struct cluster *map,
                        const struct cluster *reader) {
    FOR_EACH_ACCESS (access, map)
        if (access->writes && !(access->later && stays_between(graph, access, reader)))
            return false;
    return true;
}

/* A map whose result is broadcast can be computed again wherever it is read, if nothing of it is
 * stored. That pays where it takes less than a launch, or than a trip through memory. */
static bool is_worth_recomputing(const struct graph *graph, const struct cluster *map,
                                 const struct cluster *reader) {
    int64_t points = domain_count(&reader->domain, AXIS_BATCH) * domain_points(&reader->domain);
    bool is_fill = map->operand_count == 1 && map->leader->operation.function == FUNCTION_copy;
    bool is_slight =
        map->member_count == 1 && (is_fill || points / 2 <= domain_points(&map->domain));
    return (is_slight || points <= graph->profile->recomputed_operations / map->member_count) &&
           serves_only(graph, map, reader);
}

/* A large map of broadcast operands alone, such as an outer difference, saves no reading by joining
 * the reduction that made one of them. Left alone, it can join the one that it feeds, unstored. */
static bool only_expands(const struct graph *graph, const struct cluster *base,
                         const struct cluster *map, const struct access *read) {
    if (!base->reduction_count || read->node->cluster != map ||
        domain_count(&map->domain, AXIS_COLUMN) < graph->profile->only_expands_points)
        return false;
    FOR_EACH_ACCESS (access, map)
        if (access->kind == VIEW_MEMORY && !access->writes && !is_broadcast(access) &&
            !(access->producer && access->producer->node->cluster == map))
            return false;
    return true;
}

static bool kinds_allow(const struct cluster *base, const struct cluster *joiner) {
    if (is_transfer(cluster_primitive(base)) || is_claimed(&base->leader->operation))
        return false;
    if (is_map(joiner))
        return !is_anchor(cluster_primitive(base)) || !widens_for_reduction(joiner);
    return base->reduction_count && joiner->reduction_count &&
           base->down_columns == joiner->down_columns && base->leader->operation.splits == 1 &&
           joiner->leader->operation.splits == 1;
}

/* The write and the read become one operand, or none if they were a temporary's whole life. */
static int operands_after_fusion(const struct graph *graph, const struct access *write,
                                 const struct access *read) {
    return write->node->cluster->operand_count + read->node->cluster->operand_count - 1 -
           is_whole_life(graph, write, read);
}

static bool limits_allow(const struct cluster *base, const struct cluster *joiner) {
    return base->member_count + joiner->member_count <= MAX_GROUP_RECORDS &&
           base->location_count + joiner->location_count - 1 <= MAX_GROUP_OPERANDS &&
           base->reduction_count + joiner->reduction_count <= MAX_GROUP_REDUCTIONS;
}

/* Fusion changes no value, so a joiner's reductions must keep their rows and their order. */
static bool keeps_reduction_order(const struct alignment *alignment, const struct cluster *base,
                                  const struct cluster *joiner) {
    const struct piece *outer = NULL;
    for (int d = 0; d < alignment->count; d++) {
        const struct piece *piece = &alignment->pieces[d];
        enum axis axis = base->domain.axes[piece->dimension[BASE]];
        if (piece->dimension[JOINER] < 0 || joiner->domain.axes[piece->dimension[JOINER]] != axis)
            return false;
        if (axis != AXIS_COLUMN)
            continue;
        if (outer && (outer->dimension[JOINER] == piece->dimension[JOINER]
                          ? outer->step[JOINER] < piece->step[JOINER]
                          : outer->dimension[JOINER] > piece->dimension[JOINER]))
            return false;
        outer = piece;
    }
    return true;
}

static bool runs_across(const struct alignment *alignment, const struct piece *fastest,
                        const struct access *access) {
    bool has_runs = false;
    for (const struct piece *piece = alignment->pieces;
         piece < alignment->pieces + alignment->count; piece++) {
        int64_t stride = piece_stride(piece, JOINER, access);
        if (stride == 0 && piece->dimension[JOINER] >= 0)
            return false; /* it is smaller than the temporary that fusion saves */
        has_runs |= stride == 1;
    }
    return access->kind == VIEW_MEMORY && has_runs && piece_stride(fastest, JOINER, access) > 1;
}

/* Reductions, pools and grouped convolutions go along one row at a time, so in them a large
 * transposing map would waste most of each line of the cache. Alone, the map goes by patches. */
static bool transposes_in_rows(const struct graph *graph, const struct alignment *alignment,
                               const struct cluster *base, const struct cluster *joiner) {
    bool by_rows = base->reduction_count || wants_channels_first(&base->leader->operation);
    if (!by_rows ||
        domain_count(&joiner->domain, AXIS_COLUMN) < graph->profile->transposes_in_rows_points)
        return false;
    const struct piece *fastest = NULL;
    for (const struct piece *piece = alignment->pieces;
         piece < alignment->pieces + alignment->count; piece++)
        if (base->domain.axes[piece->dimension[BASE]] ==
            (base->down_columns ? AXIS_ROW : AXIS_COLUMN))
            fastest = piece;
    FOR_EACH_ACCESS (access, joiner)
        if (fastest && runs_across(alignment, fastest, access))
            return true;
    return false;
}

static bool same_start(const struct access *first, const struct access *second) {
    return !first->opaque && !second->opaque && first->offset == second->offset &&
           first->dtype == second->dtype;
}

static bool is_safe_pair(const struct alignment *alignment, const struct access *base,
                         const struct access *joiner) {
    if (base->kind != VIEW_MEMORY || base->number != joiner->number ||
        !(base->writes || joiner->writes) || !accesses_overlap(base, joiner))
        return true;
    for (int d = 0; d < alignment->count; d++)
        if (piece_stride(&alignment->pieces[d], BASE, base) !=
            piece_stride(&alignment->pieces[d], JOINER, joiner))
            return false;
    return same_start(base, joiner);
}

static bool is_safe_joiner(const struct alignment *alignment, const struct cluster *base,
                           const struct access *joiner_access) {
    FOR_EACH_ACCESS (access, base)
        if (!is_safe_pair(alignment, access, joiner_access))
            return false;
    return true;
}

static bool is_free_of_hazards(const struct alignment *alignment, const struct cluster *base,
                               const struct cluster *joiner) {
    FOR_EACH_ACCESS (access, joiner)
        if (access->kind == VIEW_MEMORY && !is_safe_joiner(alignment, base, access))
            return false;
    return true;
}

/* Whether a third cluster must run between two. Past a bound the search gives up and says yes, or
 * a long queue would take quadratic time. */
static bool reaches_through_another(struct graph *graph, struct cluster *from,
                                    const struct cluster *to) {
    enum { LONGEST_SEARCH = 512 };
    int64_t last_step = graph->search_steps + LONGEST_SEARCH;
    int depth = 0;
    graph->stack[depth++] = from;
    from->visit = ++graph->visit;
    while (depth > 0) {
        const struct cluster *cluster = graph->stack[--depth];
        FOR_EACH_MEMBER (member, cluster) {
            for (const struct edge *edge = member->dependents; edge; edge = edge->next) {
                struct cluster *next = edge->dependent->cluster;
                if (++graph->search_steps > last_step || (next == to && cluster != from))
                    return true;
                /* Records that fusion has yet to reach cannot lead back to earlier ones. */
                if (edge->dependent->number > graph->fusing)
                    continue;
                if (next != to && next->visit != graph->visit) {
                    next->visit = graph->visit;
                    graph->stack[depth++] = next;
                }
            }
        }
    }
    return false;
}

static void absorb(struct cluster *base, struct cluster *joiner) {
    struct node *ours = base->first_member, *theirs = joiner->first_member;
    struct node **link = &base->first_member;
    while (ours || theirs) {
        struct node **earlier =
            !theirs || (ours && ours->number < theirs->number) ? &ours : &theirs;
        struct node *member = *earlier;
        *earlier = member->next_member;
        member->cluster = base;
        *link = base->last_member = member;
        link = &member->next_member;
    }
    base->member_count += joiner->member_count;
    base->location_count += joiner->location_count - 1;
    base->reduction_count += joiner->reduction_count;
}

static void try_to_fuse(struct graph *graph, const struct access *write,
                        const struct access *read) {
    struct cluster *writer = write->node->cluster, *reader = read->node->cluster;
    if (writer == reader || !same_start(write, read))
        return;
    bool reader_is_base = is_map(writer) && (!is_map(reader) || is_broadcast(read));
    struct cluster *base = reader_is_base ? reader : writer,
                   *joiner = reader_is_base ? writer : reader;

    struct alignment alignment;
    int operands = operands_after_fusion(graph, write, read);
    if (kinds_allow(base, joiner) && limits_allow(base, joiner) &&
        operands <= graph->max_operands &&
        alignment_find(&alignment, reader_is_base ? read : write, reader_is_base ? write : read) &&
        (!alignment.repeats_joiner ||
         (reader_is_base && is_worth_recomputing(graph, writer, reader))) &&
        (is_map(joiner) ? !transposes_in_rows(graph, &alignment, base, joiner) &&
                              !only_expands(graph, base, joiner, read) &&
                              !slows_down_columns(graph, base, joiner, write, read)
                        : keeps_reduction_order(&alignment, base, joiner)) &&
        is_free_of_hazards(&alignment, base, joiner) &&
        !reaches_through_another(graph, writer, reader)) {
        alignment_apply(&alignment, base, joiner);
        absorb(base, joiner);
        base->operand_count = operands;
    }
}

void graph_fuse(struct graph *graph, int max_operands) {
    graph->max_operands = max_operands;
    for (graph->fusing = 0; graph->fusing < graph->node_count; graph->fusing++) {
        const struct node *node = &graph->nodes[graph->fusing];

        /* The latest writer goes first: the others are the likelier to be needed before it. */
        const struct access *reads[MAX_INPUTS];
        int count = 0;
        for (int i = 0; i < node->operation.input_count; i++) {
            const struct access *read = &node->accesses[i];
            if (!read->producer || read->opaque)
                continue;
            int place = count++;
            for (; place > 0 && reads[place - 1]->producer->node < read->producer->node; place--)
                reads[place] = reads[place - 1];
            reads[place] = read;
        }
        for (int i = 0; i < count; i++)
            try_to_fuse(graph, reads[i]->producer, reads[i]);
    }
}
