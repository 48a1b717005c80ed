#include "stream/executor.h"

#include "base/arithmetic.h"
#include "base/system.h"
#include "base/trace.h"
#include "stream/fallbacks.h"
#include "stream/snapshot.h"

#include <stdlib.h>

/* A larger upload's snapshot is freed at once. */
enum { GARBAGE_ELEMENTS = 1 << 18 };
enum { MAX_TIMED_STEPS = 1 << 14 };

/* Stands in for a poison whose own message could not be allocated. */
static struct failure unexplained = {AG_OUT_OF_MEMORY, "an earlier operator failed"};

static void note_failure(struct executor *executor, ag_status status) {
    if (status != AG_OK && executor->unreported.status == AG_OK)
        failure_capture(&executor->unreported, status);
}

static void clear_poison(struct storage *storage) {
    if (storage->poison != &unexplained)
        free(storage->poison);
    storage->poison = NULL;
}

static void throw_away(struct batch *batch, void *memory) {
    if (!ARRAY_PUSH(&batch->garbage, memory))
        free(memory);
}

static void spend(struct batch *batch, struct storage *storage) {
    if (!ARRAY_PUSH(&batch->spent, storage))
        free(storage);
}

void batch_tidy(struct batch *batch, struct spares *spares) {
    batch->upload_bytes = 0;
    batch->outcome = NULL;
    batch->replay_mark = 0;
    while (batch->garbage.count)
        free(batch->garbage.items[--batch->garbage.count]);
    spares_add(spares, batch->spent.items, batch->spent.count);
    batch->spent.count = 0;
}

static void destroy_storage(struct executor *executor, struct batch *batch,
                            struct storage *storage) {
    residence_drop(&executor->residence, storage);
    if (storage->poison)
        clear_poison(storage);
    spend(batch, storage);
}

static void free_leftovers(struct executor *executor, struct batch *batch) {
    while (batch->retired) {
        struct storage *storage = batch->retired;
        batch->retired = storage->next_retired;
        destroy_storage(executor, batch, storage);
    }
    while (batch->evicted) {
        struct plan *plan = batch->evicted;
        batch->evicted = plan->next_evicted;
        plan_destroy(plan, executor->backend);
    }
}

ag_status executor_prepare(struct executor *executor, struct plan *const *plans, int count) {
    ARRAY(struct preparation *) list = {0};
    bool listed = true;
    for (int i = 0; i < count; i++)
        for (struct step *step = plans[i]->steps; step < plans[i]->steps + plans[i]->step_count;
             step++)
            if (!is_transfer(step->group.operation.primitive))
                listed &= ARRAY_PUSH(&list, &step->preparation);
    struct backend *backend = executor->backend;
    ag_status status =
        listed ? backend->functions->prepare(backend, list.items, list.count) : FAIL_HOST_MEMORY();
    free(list.items);
    for (int i = 0; i < count; i++)
        plans[i]->prepared = status == AG_OK;
    return status;
}

static struct storage *storage_of(const struct queue *queue, const struct operand *operand) {
    return operand->slot == NO_SLOT ? NULL : queue->slots.items[operand->slot].storage;
}

static const struct failure *find_poison(const struct queue *queue, const struct group *group) {
    for (int i = 0; i < group->operand_count; i++) {
        const struct storage *storage = storage_of(queue, &group->operands[i]);
        if (storage && storage->poison && group->operands[i].read)
            return storage->poison;
    }
    return NULL;
}

/* A step that cannot run poisons its new outputs. A storage that held a value before this queue
 * keeps it, so that a queued optimizer step cannot ruin the weights. */
static void skip_step(struct executor *executor, const struct queue *queue,
                      const struct group *group, ag_status status) {
    note_failure(executor, status);
    for (int i = 0; i < group->operand_count; i++) {
        const struct operand *operand = &group->operands[i];
        struct storage *storage = storage_of(queue, operand);
        if (!operand->written || storage->poison ||
            (storage->first_written && !storage->is_replayed &&
             (operand->read || storage->first_written < queue->serial)))
            continue;
        storage->poison = malloc(sizeof *storage->poison);
        if (storage->poison)
            failure_capture(storage->poison, status);
        else
            storage->poison = &unexplained;
    }
}

static ag_status bind(struct executor *executor, const struct queue *queue,
                      const struct group *group, struct binding *bindings) {
    struct storage *storages[MAX_GROUP_OPERANDS];
    for (int i = 0; i < group->operand_count; i++)
        storages[i] = storage_of(queue, &group->operands[i]);
    TRY(residence_bind(&executor->residence, group, storages, bindings));
    for (int i = 0; i < group->operand_count; i++) {
        const struct operand *operand = &group->operands[i];
        if (storages[i])
            bindings[i].offset += queue->slots.items[operand->slot].base +
                                  operand->offset * dtypes[operand->dtype].size;
    }
    return AG_OK;
}

static ag_status transfer(struct executor *executor, const struct queue *queue,
                          const struct step *step) {
    struct backend *backend = executor->backend;
    const struct group *group = &step->group;
    void *host = queue->scalars.items[step->scalars[0]].host;
    int64_t bytes =
        domain_count(&group->domain, AXIS_COLUMN) * dtypes[group->operands[0].dtype].size;
    struct storage *storage = storage_of(queue, &group->operands[0]);
    struct snapshot *snapshot = group->operation.primitive == PRIMITIVE_UPLOAD ? host : NULL;
    if (snapshot && snapshot->memory && bytes == storage->bytes &&
        residence_adopt(&executor->residence, storage, snapshot->memory)) {
        snapshot->memory = NULL;
        return AG_OK;
    }
    struct binding bindings[MAX_GROUP_OPERANDS];
    TRY(bind(executor, queue, group, bindings));
    if (!snapshot)
        return backend->functions->download(backend, host, bindings[0], bytes);
    return snapshot->memory
               ? backend->functions->copy(backend, bindings[0], (struct binding){snapshot->memory},
                                          bytes)
               : backend->functions->upload(backend, bindings[0], snapshot->bytes, bytes);
}

static ag_status launch(struct executor *executor, const struct queue *queue,
                        const struct step *step) {
    struct backend *backend = executor->backend;
    const struct group *group = &step->group;
    struct binding bindings[MAX_GROUP_OPERANDS];
    union scalar scalars[MAX_GROUP_SCALARS];
    if (is_transfer(group->operation.primitive))
        return transfer(executor, queue, step);
    TRY(bind(executor, queue, group, bindings));
    for (int i = 0; i < group->scalar_count; i++)
        scalars[i] = queue->scalars.items[step->scalars[i]];
    const struct preparation *preparation = &step->preparation;
    if (preparation->fallback.reason)
        TRY(fallbacks_note(queue->names.items[step->record], preparation->fallback));
    TRY(backend->functions->launch(backend, preparation->launcher, bindings, scalars));
    if (preparation->fallback.reason)
        executor->fallbacks++;
    return AG_OK;
}

static void wait_for_device(struct executor *executor) {
    note_failure(executor, executor->backend->functions->wait(executor->backend));
    if (executor->backend->timed)
        timeline_write(&executor->timeline);
    executor->backend->timed = tracing();
}

/* Devices time submissions, so the step gets one to itself. */
static ag_status launch_timed(struct executor *executor, const struct queue *queue,
                              const struct step *step) {
    if (executor->timeline.count >= MAX_TIMED_STEPS)
        wait_for_device(executor);
    executor->backend->functions->barrier(executor->backend);
    double launched = clock_seconds();
    TRY(launch(executor, queue, step));
    return executor->backend->functions->submit(
        executor->backend, timeline_add(&executor->timeline, queue, step, launched));
}

static bool overwrites_storage(const struct group *group, const struct operand *operand,
                               const struct storage *storage) {
    int64_t bytes = dtypes[operand->dtype].size;
    for (int d = 0; d < group->domain.rank; d++)
        bytes *= operand->strides[d] ? group->domain.sizes[d] : 1;
    return bytes == storage->bytes && !operand->indexed_extent;
}

static void run_step(struct executor *executor, struct batch *batch, const struct step *step,
                     const struct failure *unprepared) {
    const struct queue *queue = &batch->queue;
    const struct group *group = &step->group;
    const struct failure *poison = find_poison(queue, group);
    ag_status status;
    if (poison) {
        status = failure_raise(poison);
    } else {
        bool ready = step->preparation.launcher || is_transfer(group->operation.primitive);
        status = !ready                     ? failure_raise(unprepared)
                 : executor->backend->timed ? launch_timed(executor, queue, step)
                                            : launch(executor, queue, step);
        if (status != AG_OK && !executor->backend->lost) /* which may be no fault of this step */
            set_error_message("%s: %s", queue->names.items[step->record], ag_error_message());
    }
    if (status != AG_OK)
        skip_step(executor, queue, group, status);
    for (int i = 0; i < group->operand_count; i++) {
        struct storage *storage = storage_of(queue, &group->operands[i]);
        if (group->operands[i].written && !storage->first_written)
            storage->first_written = queue->serial;
        if (group->operands[i].written && storage->poison && status == AG_OK &&
            overwrites_storage(group, &group->operands[i], storage))
            clear_poison(storage);
    }
    if (group->operation.primitive != PRIMITIVE_UPLOAD)
        return;
    struct snapshot *snapshot = queue->scalars.items[step->scalars[0]].host;
    if (!snapshot->memory && domain_count(&group->domain, AXIS_COLUMN) <= GARBAGE_ELEMENTS)
        throw_away(batch, snapshot);
    else
        snapshot_free(executor->backend, snapshot);
}

static void drop_finished_memory(struct executor *executor, const struct batch *batch,
                                 const struct step *step) {
    for (int i = 0; i < step->group.operand_count; i++) {
        int slot = step->group.operands[i].slot;
        if (slot != NO_SLOT && batch->plan->fates[slot].ends &&
            batch->plan->fates[slot].last_level == step->level)
            residence_drop(&executor->residence, batch->queue.slots.items[slot].storage);
    }
}

/* Most never had memory. Not even reading those leaves them in the cache of the core that made
 * them, which will reuse them. */
static void destroy_ended_storages(struct executor *executor, struct batch *batch) {
    for (int i = 0; i < batch->queue.slots.count; i++) {
        const struct slot *slot = &batch->queue.slots.items[i];
        const struct slot_fate *fate = &batch->plan->fates[i];
        if (fate->ends && slot->is_new && !fate->is_bound)
            spend(batch, slot->storage);
        else if (fate->ends)
            destroy_storage(executor, batch, slot->storage);
    }
}

/* A replay's submissions are its batches, so that they are the same each time. */
static bool is_time_to_submit(const struct executor *executor, bool ends_batch, bool follows) {
    const struct backend *backend = executor->backend;
    if (backend->replay_mark)
        return ends_batch;
    return executor->unsubmitted_steps >= backend->profile.submission_steps ||
           (ends_batch && !(follows && backend->submits_dearly));
}

static void run_plan(struct executor *executor, struct batch *batch, bool follows) {
    struct backend *backend = executor->backend;
    struct plan *plan = batch->plan;
    struct failure unprepared;
    unprepared.status = AG_OK;
    if (!plan->prepared)
        failure_capture(&unprepared, executor_prepare(executor, &plan, 1));
    if (batch->replay_mark)
        note_failure(executor, backend->functions->submit(backend, NULL));
    backend->replay_mark = batch->replay_mark;

    for (int first = 0, end = 0; first < plan->step_count; first = end) {
        backend->functions->barrier(backend);
        for (; end < plan->step_count && plan->steps[end].level == plan->steps[first].level; end++)
            run_step(executor, batch, &plan->steps[end], &unprepared);
        for (int i = first; i < end; i++)
            drop_finished_memory(executor, batch, &plan->steps[i]);
        executor->unsubmitted_steps += end - first;
        if (is_time_to_submit(executor, end == plan->step_count, follows)) {
            note_failure(executor, backend->functions->submit(backend, NULL));
            executor->unsubmitted_steps = 0;
        }
    }
    backend->replay_mark = 0;
    destroy_ended_storages(executor, batch);
}

void executor_run(struct executor *executor, struct batch *batch, bool follows) {
    free_leftovers(executor, batch);
    if (batch->plan)
        run_plan(executor, batch, follows);
    if (!batch->outcome)
        return;
    wait_for_device(executor);
    batch->outcome->status = AG_OK;
    if (executor->unreported.status != AG_OK)
        *batch->outcome = executor->unreported;
    executor->unreported.status = AG_OK;
}
