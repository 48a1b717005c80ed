#include "stream/planner/graph.h"

#include "base/arithmetic.h"

struct progress {
    int floor, top; /* of the levels */
    int64_t bytes;  /* written since the floor last rose */
};

static bool is_small(const struct graph *graph, const struct cluster *cluster) {
    enum primitive primitive = cluster_primitive(cluster);
    return (primitive == PRIMITIVE_MAP || primitive == PRIMITIVE_REDUCE) &&
           domain_points(&cluster->domain) <= graph->profile->small_kernel_points;
}

static void place(struct graph *graph, struct cluster *cluster, struct progress *progress) {
    const struct node *last = cluster->last_member;
    const struct access *output =
        &last->accesses[smaller(last->operation.input_count, last->access_count - 1)];
    if (!is_small(graph, cluster)) {
        if (progress->bytes > graph->profile->overlapping_bytes) {
            progress->floor = progress->top + 1;
            progress->bytes = 0;
        }
        cluster->level = (int)larger(cluster->level, progress->floor);
        progress->bytes += output->end_byte - output->first_byte;
    }
    progress->top = (int)larger(progress->top, cluster->level);
    graph->schedule[graph->cluster_count++] = cluster;
}

/* Places `first`, and then each cluster up to record `horizon` that was only waiting for it. */
static void place_with_followers(struct graph *graph, struct cluster *first, int horizon,
                                 struct progress *progress) {
    int depth = 0;
    graph->stack[depth++] = first;
    while (depth > 0) {
        struct cluster *cluster = graph->stack[--depth];
        place(graph, cluster, progress);
        FOR_EACH_MEMBER (member, cluster) {
            for (const struct edge *edge = member->dependents; edge; edge = edge->next) {
                struct cluster *next = edge->dependent->cluster;
                if (next == cluster)
                    continue;
                next->level = (int)larger(next->level, cluster->level + 1);
                next->open |= cluster->open;
                if (--next->waiting == 0 && next->last_member->number < horizon)
                    graph->stack[depth++] = next;
            }
        }
    }
}

/* A cast waits longer than other records, until the program has multiplied by it and let it go. */
static bool is_recent(const struct graph *graph, const struct node *node) {
    const struct access *last = &node->accesses[node->access_count - 1];
    bool awaits_product = last->writes && storage_of(graph, last)->cast_role & CAST_RESULT &&
                          !storage_of(graph, last)->released && !last->later;
    return graph->node_count - node->number <=
           (awaits_product ? graph->profile->flush_records : graph->profile->recent_records);
}

void graph_schedule(struct graph *graph, bool everything) {
    for (int number = 0; number < graph->node_count; number++) {
        const struct node *node = &graph->nodes[number];
        if (!everything && !is_transfer(node->operation.primitive) && is_recent(graph, node))
            node->cluster->open = true;
        for (const struct edge *edge = node->dependents; edge; edge = edge->next)
            edge->dependent->cluster->waiting += edge->dependent->cluster != node->cluster;
    }

    struct progress progress = {0};
    for (int number = 0; number < graph->node_count; number++) {
        struct cluster *cluster = graph->nodes[number].cluster;
        if (cluster->last_member->number == number && cluster->waiting == 0)
            place_with_followers(graph, cluster, number, &progress);
    }
}
