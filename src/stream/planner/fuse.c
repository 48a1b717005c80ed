/* The one rule of fusion: a reader joins its writer if a common domain exists in which every value
 * that passes between them stays at its own point, and no third cluster must run in between. */
#include "stream/planner/alignment.h"

static bool is_map(const struct cluster *cluster) {
    return cluster_primitive(cluster) == PRIMITIVE_MAP;
}

/* A reduction converts for nothing, while an anchor would have to store the wider values too. */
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
    return write->later == read && !read->later &&
           graph->queue->slots.items[write->number].storage->released;
}

/* Down columns, a thread moves one element at a time. For large 16-bit operands that costs more
 * than fusion saves, unless the map's result need not be stored. */
static bool slows_down_columns(const struct graph *graph, const struct cluster *host,
                               const struct cluster *map, const struct access *write,
                               const struct access *read) {
    enum { FEWEST_POINTS = 1 << 22, FEWEST_OPERANDS = 3 };
    return host->down_columns && read->node->cluster == host && is_narrow_float(write->dtype) &&
           !is_whole_life(graph, write, read) && map->operand_count >= FEWEST_OPERANDS &&
           domain_count(&map->domain, AXIS_COLUMN) >= FEWEST_POINTS;
}

static bool is_broadcast(const struct access *access) {
    for (int d = 0; d < access->node->cluster->domain.rank; d++)
        if (access->strides[d] == 0)
            return true;
    return false;
}

/* A large map of broadcast operands alone, such as an outer difference, saves no reading by joining
 * the reduction that made one of them. Left alone, it can join the one that it feeds, unstored. */
static bool only_expands(const struct cluster *host, const struct cluster *map,
                         const struct access *read) {
    enum { FEWEST_POINTS = 1 << 18 };
    if (!host->reduction_count || read->node->cluster != map ||
        domain_count(&map->domain, AXIS_COLUMN) < FEWEST_POINTS)
        return false;
    FOR_EACH_ACCESS (access, map)
        if (access->kind == VIEW_MEMORY && !access->writes && !is_broadcast(access) &&
            !(access->producer && access->producer->node->cluster == map))
            return false;
    return true;
}

static bool kinds_allow(const struct cluster *host, const struct cluster *guest) {
    if (is_transfer(cluster_primitive(host)) || is_claimed(&host->leader->operation))
        return false;
    if (is_map(guest))
        return !is_anchor(cluster_primitive(host)) || !widens_for_reduction(guest);
    return host->reduction_count && guest->reduction_count &&
           host->down_columns == guest->down_columns && host->leader->operation.splits == 1 &&
           guest->leader->operation.splits == 1;
}

/* The write and the read become one operand, or none if they were a temporary's whole life. */
static int operands_after_fusion(const struct graph *graph, const struct access *write,
                                 const struct access *read) {
    return write->node->cluster->operand_count + read->node->cluster->operand_count - 1 -
           is_whole_life(graph, write, read);
}

static bool limits_allow(const struct cluster *host, const struct cluster *guest) {
    return host->member_count + guest->member_count <= MAX_GROUP_RECORDS &&
           host->location_count + guest->location_count - 1 <= MAX_GROUP_OPERANDS &&
           host->reduction_count + guest->reduction_count <= MAX_GROUP_REDUCTIONS;
}

/* Fusion changes no value, so a guest's reductions must keep their rows and their order. */
static bool keeps_reduction_order(const struct alignment *alignment, const struct cluster *host,
                                  const struct cluster *guest) {
    const struct piece *outer = NULL;
    for (int d = 0; d < alignment->count; d++) {
        const struct piece *piece = &alignment->pieces[d];
        enum axis axis = host->domain.axes[piece->dimension[HOST]];
        if (piece->dimension[GUEST] < 0 || guest->domain.axes[piece->dimension[GUEST]] != axis)
            return false;
        if (axis != AXIS_COLUMN)
            continue;
        if (outer && (outer->dimension[GUEST] == piece->dimension[GUEST]
                          ? outer->step[GUEST] < piece->step[GUEST]
                          : outer->dimension[GUEST] > piece->dimension[GUEST]))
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
        int64_t stride = piece_stride(piece, GUEST, access);
        if (stride == 0 && piece->dimension[GUEST] >= 0)
            return false; /* it is smaller than the temporary that fusion saves */
        has_runs |= stride == 1;
    }
    return access->kind == VIEW_MEMORY && has_runs && piece_stride(fastest, GUEST, access) > 1;
}

/* These go along one row at a time, so in them a large transposing map would waste most of each
 * line of the cache. Alone, it goes by patches. */
static bool transposes_in_rows(const struct alignment *alignment, const struct cluster *host,
                               const struct cluster *guest) {
    enum { FEWEST_POINTS = 1 << 18 };
    bool by_rows = host->reduction_count || wants_channels_first(&host->leader->operation);
    if (!by_rows || domain_count(&guest->domain, AXIS_COLUMN) < FEWEST_POINTS)
        return false;
    const struct piece *fastest = NULL;
    for (const struct piece *piece = alignment->pieces;
         piece < alignment->pieces + alignment->count; piece++)
        if (host->domain.axes[piece->dimension[HOST]] ==
            (host->down_columns ? AXIS_ROW : AXIS_COLUMN))
            fastest = piece;
    FOR_EACH_ACCESS (access, guest)
        if (fastest && runs_across(alignment, fastest, access))
            return true;
    return false;
}

static bool same_start(const struct access *first, const struct access *second) {
    return !first->opaque && !second->opaque && first->offset == second->offset &&
           first->dtype == second->dtype;
}

static bool is_safe_pair(const struct alignment *alignment, const struct access *host,
                         const struct access *guest) {
    if (host->kind != VIEW_MEMORY || host->number != guest->number ||
        !(host->writes || guest->writes) || !accesses_overlap(host, guest))
        return true;
    for (int d = 0; d < alignment->count; d++)
        if (piece_stride(&alignment->pieces[d], HOST, host) !=
            piece_stride(&alignment->pieces[d], GUEST, guest))
            return false;
    return same_start(host, guest);
}

static bool is_safe_guest(const struct alignment *alignment, const struct cluster *host,
                          const struct access *guest_access) {
    FOR_EACH_ACCESS (access, host)
        if (!is_safe_pair(alignment, access, guest_access))
            return false;
    return true;
}

static bool is_free_of_hazards(const struct alignment *alignment, const struct cluster *host,
                               const struct cluster *guest) {
    FOR_EACH_ACCESS (access, guest)
        if (access->kind == VIEW_MEMORY && !is_safe_guest(alignment, host, access))
            return false;
    return true;
}

/* Errs towards true: past a bound the search gives up, or a long queue would take quadratic time.
 */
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

static void absorb(struct cluster *host, struct cluster *guest) {
    struct node *ours = host->first_member, *theirs = guest->first_member;
    struct node **link = &host->first_member;
    while (ours || theirs) {
        struct node **earlier =
            !theirs || (ours && ours->number < theirs->number) ? &ours : &theirs;
        struct node *member = *earlier;
        *earlier = member->next_member;
        member->cluster = host;
        *link = host->last_member = member;
        link = &member->next_member;
    }
    host->member_count += guest->member_count;
    host->location_count += guest->location_count - 1;
    host->reduction_count += guest->reduction_count;
}

static void try_to_fuse(struct graph *graph, const struct access *write,
                        const struct access *read) {
    struct cluster *writer = write->node->cluster, *reader = read->node->cluster;
    if (writer == reader || !same_start(write, read))
        return;
    bool reader_hosts = is_map(writer) && !is_map(reader);
    struct cluster *host = reader_hosts ? reader : writer, *guest = reader_hosts ? writer : reader;

    struct alignment alignment;
    int operands = operands_after_fusion(graph, write, read);
    if (kinds_allow(host, guest) && limits_allow(host, guest) && operands <= graph->max_operands &&
        alignment_find(&alignment, reader_hosts ? read : write, reader_hosts ? write : read) &&
        (is_map(guest)
             ? !transposes_in_rows(&alignment, host, guest) && !only_expands(host, guest, read) &&
                   !slows_down_columns(graph, host, guest, write, read)
             : keeps_reduction_order(&alignment, host, guest)) &&
        is_free_of_hazards(&alignment, host, guest) &&
        !reaches_through_another(graph, writer, reader)) {
        alignment_apply(&alignment, host, guest);
        absorb(host, guest);
        host->operand_count = operands;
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
