#include "stream/planner/graph.h"

#include <stdlib.h>

static int by_level(const void *left, const void *right) {
    const struct cluster *a = *(struct cluster *const *)left, *b = *(struct cluster *const *)right;
    return a->level != b->level ? a->level - b->level : a->leader->number - b->leader->number;
}

static void keep_queued(struct plan *plan, const struct cluster *cluster) {
    FOR_EACH_MEMBER (member, cluster)
        plan->kept[member->number] = true;
    FOR_EACH_ACCESS (access, cluster)
        if (access->kind == VIEW_MEMORY)
            plan->fates[access->number].ends = false;
    if (plan->kept_count == 0 || cluster->first_member->number < plan->first_kept.record)
        plan->first_kept = cluster->first_member->start;
    plan->kept_count += cluster->member_count;
}

/* Whether a cluster makes only casts that products have bypassed, and temporaries of its own. */
static bool is_bypassed(const struct graph *graph, const struct cluster *cluster) {
    if (cluster_primitive(cluster) != PRIMITIVE_MAP)
        return false;
    FOR_EACH_ACCESS (access, cluster) {
        if (!access->writes)
            continue;
        bool has_served = access->later || storage_of(graph, access)->cast_role & CAST_BYPASSED;
        if (!has_served || !stays_between(graph, access, cluster))
            return false;
    }
    return true;
}

static ag_status add_step(struct plan *plan, struct graph *graph, const struct cluster *cluster) {
    struct step *step = &plan->steps[plan->step_count++];
    TRY(graph_write_step(graph, cluster, &plan->arena, step));
    for (int i = 0; i < step->group.operand_count; i++) {
        int slot = step->group.operands[i].slot;
        if (slot != NO_SLOT) {
            plan->fates[slot].is_bound = true;
            plan->fates[slot].last_level = step->level;
        }
    }
    return AG_OK;
}

static ag_status fill_plan(struct plan *plan, struct graph *graph, const struct queue *queue,
                           struct plan_options options) {
    TRY(graph_build(graph, queue));
    if (options.fuse)
        graph_fuse(graph, options.max_operands);
    graph_schedule(graph, options.everything);
    qsort(graph->schedule, (size_t)graph->cluster_count, sizeof(struct cluster *), by_level);

    struct arena *arena = &plan->arena;
    plan->entry.key = arena_copy(arena, queue->words.items, plan->entry.key_bytes, 1);
    plan->steps = arena_allocate(arena, (size_t)graph->cluster_count, sizeof *plan->steps);
    plan->fates = arena_allocate(arena, (size_t)queue->slots.count, sizeof *plan->fates);
    plan->kept = arena_allocate(arena, (size_t)graph->node_count, sizeof *plan->kept);
    if (!plan->entry.key || !plan->steps || !plan->fates || !plan->kept)
        return FAIL_HOST_MEMORY();

    for (int slot = 0; slot < queue->slots.count; slot++)
        plan->fates[slot].ends = queue->slots.items[slot].storage->released;
    for (int i = 0; i < graph->cluster_count; i++) {
        if (graph->schedule[i]->open)
            keep_queued(plan, graph->schedule[i]);
        else if (!is_bypassed(graph, graph->schedule[i]))
            TRY(add_step(plan, graph, graph->schedule[i]));
    }
    plan->search_steps = graph->search_steps;
    gather_multi_tensor_launches(options.profile, plan->steps, plan->step_count);
    for (int i = 0; i < plan->step_count; i++)
        plan->steps[i].preparation.group = &plan->steps[i].group;
    return AG_OK;
}

ag_status plan_create(const struct queue *queue, size_t key_bytes, struct plan_options options,
                      struct plan **created) {
    struct plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return FAIL_HOST_MEMORY();
    plan->entry.key_bytes = key_bytes;
    struct graph graph = {.profile = options.profile};
    ag_status status = fill_plan(plan, &graph, queue, options);
    arena_free(&graph.arena);
    if (status == AG_OK) {
        *created = plan;
    } else {
        arena_free(&plan->arena);
        free(plan);
    }
    return status;
}

void plan_destroy(struct plan *plan, struct backend *backend) {
    for (int i = 0; i < plan->step_count; i++)
        if (plan->steps[i].preparation.launcher)
            backend->functions->discard(backend, plan->steps[i].preparation.launcher);
    arena_free(&plan->arena);
    free(plan);
}
