#include "stream/planner/graph.h"

enum { ACCESSES_BETWEEN_FENCES = 128 };

static bool is_opaque(const struct queued_record *record, int position) {
    const struct operation *operation = &record->operation;
    if (position < operation->input_count)
        return position < primitives[operation->primitive].opaque_inputs;
    return stands_alone(operation->primitive) || operation->primitive == PRIMITIVE_SCATTER ||
           (operation->primitive == PRIMITIVE_GATHER && position > operation->input_count) ||
           (operation->primitive == PRIMITIVE_REDUCE && operation->splits > 1) ||
           layout_may_overlap_itself(&record->operands[position].layout);
}

static void describe_access(struct access *access, const struct queued_record *record,
                            int position) {
    const struct queued_operand *operand = &record->operands[position];
    access->kind = operand->kind;
    access->dtype = operand->dtype;
    access->number = operand->number;
    access->writes = position >= record->operation.input_count;
    access->opaque = is_opaque(record, position);
    access->offset = operand->layout.offset;
    access->first_byte = access->offset * dtypes[access->dtype].size;
    access->end_byte =
        access->first_byte + layout_span(&operand->layout) * dtypes[access->dtype].size;
}

static bool add_edge(struct graph *graph, struct node *from, struct node *to) {
    if (from == to || (from->dependents && from->dependents->dependent == to))
        return true;
    struct edge *edge = arena_allocate(&graph->arena, 1, sizeof *edge);
    if (!edge)
        return false;
    *edge = (struct edge){to, from->dependents};
    from->dependents = edge;
    return true;
}

static void link_access(struct access *access, struct access **latest) {
    struct access *earlier = access->earlier = *latest;
    *latest = access;
    if (!earlier)
        return;
    earlier->later = access;
    access->earlier_write = earlier->writes ? earlier : earlier->earlier_write;
    access->fence = access->writes && earlier->since_fence >= ACCESSES_BETWEEN_FENCES;
    access->since_fence = access->fence ? 0 : earlier->since_fence + 1;
}

static bool covers(const struct access *whole, const struct access *part) {
    return whole->first_byte <= part->first_byte && whole->end_byte >= part->end_byte;
}

/* A read follows the writes that it overlaps, and a write follows the reads too. */
static bool add_hazards(struct graph *graph, struct access *access, struct access **latest) {
    link_access(access, latest);
    for (struct access *other = access;
         (other = access->writes ? other->earlier : other->earlier_write);) {
        graph->search_steps++;
        bool overlaps = accesses_overlap(access, other);
        if ((overlaps || access->fence || other->fence) &&
            !add_edge(graph, other->node, access->node))
            return false;
        if (overlaps && !access->writes && !access->producer)
            access->producer = other;
        /* Whatever is earlier than a write that covers this access already precedes that write. */
        if (other->fence || (other->writes && !access->fence && covers(other, access)))
            break;
    }
    return true;
}

static bool keep_layouts(struct graph *graph, struct node *node,
                         const struct queued_record *record) {
    node->layouts =
        arena_allocate(&graph->arena, (size_t)node->access_count, sizeof(struct layout));
    if (!node->layouts)
        return false;
    for (int i = 0; i < node->access_count; i++)
        if (record->operands[i].kind == VIEW_MEMORY)
            layout_copy(&node->layouts[node->layout_count++], &record->operands[i].layout);
    if (node->operation.splits > 1 && is_anchor(node->operation.primitive))
        layout_remove_dimension(&node->layouts[node->operation.input_count], 0);
    return true;
}

static bool add_node(struct graph *graph, struct node *node, const struct queued_record *record,
                     struct access **latest) {
    node->operation = record->operation;
    node->access_count = record->operation.input_count + record->operation.output_count;
    node->accesses =
        arena_allocate(&graph->arena, (size_t)node->access_count, sizeof(struct access));
    node->cluster = arena_allocate(&graph->arena, 1, sizeof(struct cluster));
    if (!node->accesses || !node->cluster)
        return false;

    struct cluster *cluster = node->cluster;
    cluster->leader = cluster->first_member = cluster->last_member = node;
    cluster->member_count = 1;
    cluster->reduction_count = node->operation.primitive == PRIMITIVE_REDUCE;
    for (int i = 0; i < node->access_count; i++) {
        struct access *access = &node->accesses[i];
        access->node = node;
        describe_access(access, record, i);
        cluster->operand_count += access->kind != VIEW_NUMBER;
        if (access->kind == VIEW_MEMORY && !add_hazards(graph, access, &latest[access->number]))
            return false;
    }
    cluster->operand_count -= is_bare_check(node);
    cluster->location_count = cluster->operand_count;
    graph_set_domain(node, record);
    enum primitive primitive = node->operation.primitive;
    return !(is_anchor(primitive) || stands_alone(primitive)) || keep_layouts(graph, node, record);
}

ag_status graph_build(struct graph *graph, const struct queue *queue) {
    size_t count = (size_t)queue->names.count;
    graph->queue = queue;
    graph->node_count = queue->names.count;
    graph->nodes = arena_allocate(&graph->arena, count, sizeof(struct node));
    graph->stack = arena_allocate(&graph->arena, count, sizeof(struct cluster *));
    graph->schedule = arena_allocate(&graph->arena, count, sizeof(struct cluster *));
    struct access **latest =
        arena_allocate(&graph->arena, (size_t)queue->slots.count, sizeof(struct access *));
    if (!graph->nodes || !graph->stack || !graph->schedule || !latest)
        return FAIL_HOST_MEMORY();

    struct queue_cursor cursor = {0};
    for (int number = 0; number < graph->node_count; number++) {
        struct queued_record record;
        graph->nodes[number].start = cursor;
        queue_decode(queue, &cursor, &record);
        graph->nodes[number].number = number;
        if (!add_node(graph, &graph->nodes[number], &record, latest))
            return FAIL_HOST_MEMORY();
    }
    return AG_OK;
}
