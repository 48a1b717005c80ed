/* The planner's working state, and its phases in the order they run. */
#ifndef ANYGPU_STREAM_PLANNER_GRAPH_H
#define ANYGPU_STREAM_PLANNER_GRAPH_H

#include "stream/plan.h"

/* One operand of one record. */
struct access {
    struct node *node;
    enum view_kind kind;
    ag_dtype dtype;
    int number; /* of its slot or its scalar */
    bool writes;
    bool opaque; /* its strides do not say which element each point of the domain touches */
    /* A fence is a write that is ordered with every access of its storage, overlapping or not. They
     * are set at intervals, so that no search through a storage's accesses is long. */
    bool fence;
    int since_fence;
    int64_t offset;
    int64_t first_byte, end_byte;
    int64_t indexed_extent, indexed_stride;
    struct access *earlier, *earlier_write, *later; /* of the same storage */
    struct access *producer;                        /* the last write that overlaps a read */
    int64_t strides[MAX_DOMAIN_RANK];               /* over its cluster's domain */
};

struct edge {
    struct node *dependent;
    struct edge *next;
};

/* A record. */
struct node {
    int number;
    struct queue_cursor start;
    struct operation operation;
    int access_count;
    struct access *accesses;
    int layout_count;
    struct layout *layouts; /* of the operands of an anchor or of attention */
    struct edge *dependents;
    struct cluster *cluster;
    struct node *next_member; /* in program order */
};

/* Records that will be one group. Each starts in a cluster of its own. */
struct cluster {
    struct node *leader; /* the anchor or the first reduction, if there is one */
    struct node *first_member, *last_member;
    int member_count, reduction_count;
    int location_count, operand_count; /* upper bounds, with temporaries and without */
    bool down_columns;
    struct domain domain;

    int visit;   /* marks a search */
    int waiting; /* dependencies that are not scheduled yet */
    int level;
    bool open; /* stays queued */
};

struct graph {
    struct arena arena;
    const struct queue *queue;
    const struct profile *profile;
    int node_count;
    struct node *nodes;
    int fusing; /* the record that fusion has reached */
    int max_operands;
    int visit;
    int64_t search_steps;
    struct cluster **stack; /* room for every cluster */
    int cluster_count;
    struct cluster **schedule; /* dependencies first */
};

#define FOR_EACH_MEMBER(member, cluster)                                                           \
    for (struct node *member = (cluster)->first_member; member; /* NOLINT(bugprone-macro-*) */     \
         (member) = (member)->next_member)

#define FOR_EACH_ACCESS(access_name, cluster)                                                      \
    FOR_EACH_MEMBER (owner, cluster)                                                               \
        for (struct access *access_name = owner->accesses; /* NOLINT(bugprone-macro-*) */          \
             (access_name) < owner->accesses + owner->access_count; (access_name)++)

static inline enum primitive cluster_primitive(const struct cluster *cluster) {
    enum primitive primitive = cluster->leader->operation.primitive;
    return kind_of(primitive) == KIND_MAP ? PRIMITIVE_MAP : primitive;
}

static inline const struct storage *storage_of(const struct graph *graph,
                                               const struct access *access) {
    return graph->queue->slots.items[access->number].storage;
}

/* Whether a written storage ends with the plan, and no third cluster touches it before that. */
static inline bool stays_between(const struct graph *graph, const struct access *write,
                                 const struct cluster *reader) {
    for (const struct access *later = write->later; later; later = later->later)
        if (later->node->cluster != write->node->cluster && later->node->cluster != reader)
            return false;
    return storage_of(graph, write)->released;
}

/* A gather from a ramp. Its flag carries the extent, so the ramp takes no operand. */
static inline bool is_bare_check(const struct node *node) {
    return node->operation.primitive == PRIMITIVE_GATHER && node->accesses[0].kind == VIEW_RAMP;
}

/* Whether two accesses of one storage overlap. Errs towards true. */
static inline bool accesses_overlap(const struct access *first, const struct access *second) {
    return first->first_byte < second->end_byte && second->first_byte < first->end_byte;
}

/* graph.c: decodes the queue, and finds which record must follow which. */
ag_status graph_build(struct graph *graph, const struct queue *queue);

/* domain.c: sets the domain of a record's own cluster, and the strides of its accesses. */
void graph_set_domain(struct node *node, const struct queued_record *record);
/* A fused map has the order of its first record's output, which may be a temporary that is gone.
 * This gives it the order of an output that is stored, unless it already suits one. */
void order_by_output(struct domain *domain, struct operand *operands, int count);

/* fuse.c: merges clusters. */
void graph_fuse(struct graph *graph, int max_operands);

/* schedule.c: orders clusters, gives them levels, and marks those that stay open. */
void graph_schedule(struct graph *graph, bool everything);

/* program.c: turns a cluster into a step, whose parts live in `arena`. */
ag_status graph_write_step(struct graph *graph, const struct cluster *cluster, struct arena *arena,
                           struct step *step);

/* multi_tensor.c: brings together the steps of each level that run one program. It moves the steps.
 */
void gather_multi_tensor_launches(const struct profile *profile, struct step *steps, int count);

#endif
