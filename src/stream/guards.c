#include "stream/guards.h"

#include "stream/state.h"

#include <stdlib.h>

struct update {
    uint64_t number; /* 0 outside a step */
    /* For each device, an empty storage that has the taint of all its gradients. */
    ARRAY(struct storage *) gradients;
};

static _Thread_local struct update update;

void storage_guard(struct storage *storage) {
    if (storage)
        atomic_store_explicit(&storage->guarded, true, memory_order_relaxed);
}

uint64_t current_update(void) { return update.number; }

void update_begin(void) {
    static _Atomic uint64_t count;
    update_end();
    update.number = ++count;
}

void update_end(void) {
    for (int i = 0; i < update.gradients.count; i++)
        storage_release(update.gradients.items[i]);
    free(update.gradients.items);
    update = (struct update){0};
}

static struct storage *gradients_on(const struct stream *stream) {
    for (int i = 0; i < update.gradients.count; i++)
        if (update.gradients.items[i]->stream == stream)
            return update.gradients.items[i];
    return NULL;
}

ag_status update_add_gradient(struct storage *gradient) {
    if (is_capturing(gradient->stream))
        return capture_gradient(gradient->stream, gradient);
    if (!gradients_on(gradient->stream)) {
        struct view empty = {.dtype = AG_UINT8, .layout = {.rank = 1}};
        if (!ARRAY_RESERVE(&update.gradients, 1))
            return FAIL_HOST_MEMORY();
        TRY(view_allocate(&empty, gradient->stream, STORED));
        update.gradients.items[update.gradients.count++] = empty.storage;
    }
    atomic_store_explicit(&gradient->update, update.number, memory_order_relaxed);
    return storage_inherit_taint(gradients_on(gradient->stream), gradient);
}

ag_status update_is_spoiled(bool *spoiled) {
    ag_status status = AG_OK;
    *spoiled = false;
    for (int i = 0; i < update.gradients.count && status == AG_OK; i++) {
        const struct storage *gradients = update.gradients.items[i];
        pthread_mutex_lock(&gradients->stream->lock);
        if (gradients->taint.pending.members)
            status = settle_checks(gradients->stream);
        *spoiled |= is_spoiled(&gradients->taint);
        pthread_mutex_unlock(&gradients->stream->lock);
    }
    return status;
}

void guard_join_gradients(struct stream *stream, struct taint *taint) {
    const struct storage *gradients = gradients_on(stream);
    if (gradients)
        checks_join(&stream->checks, taint, &gradients->taint);
}

/* Other primitives write only new storages. One that has no value yet has none to keep. */
bool is_guarded(const struct record *record) {
    const struct operation *operation = &record->operation;
    if (operation->primitive != PRIMITIVE_MAP && operation->primitive != PRIMITIVE_SCATTER)
        return false;
    const struct storage *storage = record->operands[operation->input_count]->storage;
    return storage->version > 0 && !is_spoiled(&storage->taint) &&
           (storage->guarded || (update.number && storage->update != update.number));
}

struct record map_of(const char *name, enum function function, ag_dtype dtype) {
    return (struct record){name,
                           {.primitive = PRIMITIVE_MAP,
                            .function = function,
                            .dtype = dtype,
                            .input_count = (uint8_t)functions[function].arity,
                            .output_count = 1,
                            .splits = 1},
                           {0}};
}

/* Appends the record with a new output of this shape, whose storage the caller releases. */
static ag_status append_aside(struct stream *stream, struct record record, ag_dtype dtype,
                              const struct layout *shape, struct view *output) {
    output->dtype = dtype;
    layout_copy(&output->layout, shape);
    layout_make_dense_like(&output->layout, shape);
    TRY(view_allocate(output, stream, WIDENED));
    record.operands[record.operation.input_count] = output;
    return append_to_queue(stream, &record, view_count(output));
}

void guard_forget_verdict(struct stream *stream) {
    storage_release_locked(stream->guard.verdict.storage);
    stream->guard.verdict.storage = NULL;
}

/* One small kernel finds whether any of the checks has failed, for all the writes of a step. */
static ag_status find_verdict(struct stream *stream, const char *name, struct check_set checks) {
    struct guard *guard = &stream->guard;
    if (guard->verdict.storage && check_set_equals(guard->checks, checks))
        return AG_OK;
    guard_forget_verdict(stream);
    guard->checks = checks;

    struct view members = {VIEW_NUMBER, AG_INT64,
                           .number.integer = (int64_t)checks_flags_of(&stream->checks, checks)};
    struct view places = {VIEW_RAMP, AG_INT64, .layout = {1, 0, {CHECK_SET_SPAN}, {1}}};
    struct view flags, shifted = {0}, failed = {0};
    checks_view_flags(&stream->checks, checks.first, CHECK_SET_SPAN, &flags);
    struct record shift = map_of(name, FUNCTION_shift_right, AG_INT64),
                  select = map_of(name, FUNCTION_bitwise_and, AG_INT32),
                  any = map_of(name, FUNCTION_maximum, AG_INT32);
    shift.operands[0] = &members, shift.operands[1] = &places;
    select.operands[0] = &shifted, select.operands[1] = &flags;
    any.operands[0] = &failed;
    any.operation.primitive = PRIMITIVE_REDUCE;
    any.operation.input_count = any.operation.dimensions = 1;

    ag_status status = append_aside(stream, shift, AG_INT64, &places.layout, &shifted);
    if (status == AG_OK)
        status = append_aside(stream, select, AG_INT32, &places.layout, &failed);
    if (status == AG_OK)
        status = append_aside(stream, any, AG_INT32, &(struct layout){0}, &guard->verdict);
    storage_release_locked(shifted.storage);
    storage_release_locked(failed.storage);
    if (status != AG_OK)
        guard_forget_verdict(stream);
    return status;
}

static struct record choice_of(struct stream *stream, const char *name, ag_dtype dtype,
                               const struct view *if_failed, const struct view *otherwise) {
    struct record choice = map_of(name, FUNCTION_where, dtype);
    choice.operands[0] = &stream->guard.verdict;
    choice.operands[1] = if_failed;
    choice.operands[2] = otherwise;
    return choice;
}

static ag_status guard_map(struct stream *stream, const struct record *map, int64_t work,
                           struct view *aside) {
    const struct view *output = map->operands[map->operation.input_count], *value = aside;
    if (map->operation.function == FUNCTION_copy && map->operands[0]->dtype == output->dtype &&
        map->operation.dtype == output->dtype)
        value = map->operands[0];
    else
        TRY(append_aside(stream, *map, output->dtype, &output->layout, aside));
    struct record choice = choice_of(stream, map->name, output->dtype, output, value);
    choice.operands[3] = output;
    return append_to_queue(stream, &choice, work);
}

/* A scatter passes over an index that is out of range. */
static ag_status guard_scatter(struct stream *stream, struct record scatter, int64_t work,
                               struct view *aside) {
    static const struct view nowhere = {VIEW_NUMBER, AG_INT64, .number.integer = -1};
    const struct view *index = scatter.operands[1];
    TRY(append_aside(stream, choice_of(stream, scatter.name, AG_INT64, &nowhere, index), AG_INT64,
                     &index->layout, aside));
    scatter.operands[1] = aside;
    return append_to_queue(stream, &scatter, work);
}

/* If a later batch's write is still spoiled by the same fault, as through a gradient that is never
 * cleared, then training has stopped, and the program must hear of it. */
static ag_status leave_out(struct stream *stream, const struct fault *fault) {
    struct guard *guard = &stream->guard;
    if (guard->last_fault != fault->check) {
        guard->last_fault = fault->check;
        guard->next_check_then = stream->checks.next;
    }
    return guard->next_check_then == stream->checks.next ? AG_OK
                                                         : checks_tell(&stream->checks, fault);
}

ag_status append_guarded(struct stream *stream, const struct record *record, int64_t work,
                         const struct taint *taint) {
    if (is_spoiled(taint))
        return leave_out(stream, &taint->fault);
    TRY(find_verdict(stream, record->name, taint->pending));
    struct view aside;
    aside.storage = NULL;
    ag_status status = record->operation.primitive == PRIMITIVE_MAP
                           ? guard_map(stream, record, work, &aside)
                           : guard_scatter(stream, *record, work, &aside);
    storage_release_locked(aside.storage);
    return status;
}
