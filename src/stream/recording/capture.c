#include "stream/recording/recorded.h"

#include <stdlib.h>

static const void *this_thread(void) {
    static _Thread_local char mark;
    return &mark;
}

bool is_capturing(const struct stream *stream) {
    const void *capturer = atomic_load_explicit(&stream->capturer, memory_order_relaxed);
    return capturer && capturer == this_thread();
}

/* A cast that is remembered may not have happened by the time that its codes are read. */
static void forget_all_casts(struct stream *stream) {
    for (int i = 0; i < REMEMBERED_CASTS; i++)
        stream->casts[i] = (struct cast){0};
}

ag_status capture_begin(struct stream *stream) {
    TRY(backend_check(stream->backend));
    struct recording *recording = calloc(1, sizeof *recording);
    if (!recording)
        return FAIL_HOST_MEMORY();
    recording->stream = stream;
    recording->outer_update = recording->update = current_update();
    pthread_mutex_lock(&stream->lock);
    bool is_taken = stream->capture != NULL;
    if (!is_taken) {
        stream->capture = recording;
        stream->capturer = this_thread();
        stream->capture_serial++;
        forget_all_casts(stream);
    }
    pthread_mutex_unlock(&stream->lock);
    if (!is_taken)
        return AG_OK;
    free(recording);
    return FAIL(AG_INVALID_ARGUMENT, "a capture is already under way on %s", stream->name);
}

/* ---- Events */

/* There is room for one more. A storage that the capture made is not retained, or its temporaries
 * would all count as allocated at once. */
static int number_of(struct recording *recording, struct storage *storage) {
    bool is_known = storage->capture_serial == recording->stream->capture_serial;
    if (is_known && storage->capture_slot != NO_SLOT)
        return storage->capture_slot;
    if (!is_known)
        storage_retain(storage);
    if (!storage->ever_queued) /* its release must take the lock now */
        storage->ever_queued = true;
    storage->capture_serial = recording->stream->capture_serial;
    recording->storages.items[recording->storages.count] =
        (struct recorded_storage){storage, storage->bytes, NO_EVENT, NO_EVENT, .is_new = is_known};
    return storage->capture_slot = recording->storages.count++;
}

void capture_forget(struct stream *stream, const struct storage *storage) {
    if (!stream->capture || storage->capture_serial != stream->capture_serial ||
        storage->capture_slot == NO_SLOT)
        return;
    struct recorded_storage *recorded = &stream->capture->storages.items[storage->capture_slot];
    recorded->kept = NULL;
    recorded->cast_role = storage->cast_role & (CAST_RESULT | CAST_BYPASSED);
}

static void add_view(struct recording *recording, const struct view *view) {
    struct recorded_view recorded = {view->kind, view->dtype, (uint8_t)view->layout.rank, NO_SLOT};
    recorded.offset = view->kind == VIEW_NUMBER ? view->number.integer : view->layout.offset;
    if (view->storage) {
        recorded.storage = number_of(recording, view->storage);
        struct recorded_storage *storage = &recording->storages.items[recorded.storage];
        storage->last_event = recording->events.count;
        if (storage->first_event == NO_EVENT)
            storage->first_event = storage->last_event;
    }
    recording->views.items[recording->views.count++] = recorded;
    for (int d = 0; d < view->layout.rank; d++) {
        recording->extents.items[recording->extents.count++] = view->layout.sizes[d];
        recording->extents.items[recording->extents.count++] = view->layout.strides[d];
    }
}

/* There is room for one more event. */
static void follow_update(struct recording *recording, uint64_t update) {
    if (update != recording->update)
        recording->events.items[recording->events.count++] =
            (struct event){update ? EVENT_UPDATE_BEGIN : EVENT_UPDATE_END};
    recording->update = update;
}

static ag_status fail_capture(struct recording *recording, ag_status status) {
    if (recording->failure.status == AG_OK)
        failure_capture(&recording->failure, status);
    return status;
}

static ag_status add_event(struct recording *recording, struct event event,
                           const struct view *const *operands) {
    if (!ARRAY_RESERVE(&recording->events, 3) ||
        !ARRAY_RESERVE(&recording->views, event.operand_count) ||
        !ARRAY_RESERVE(&recording->storages, event.operand_count) ||
        !ARRAY_RESERVE(&recording->extents, 2 * MAX_RANK * event.operand_count))
        return fail_capture(recording, FAIL_HOST_MEMORY());
    follow_update(recording, current_update());
    for (int i = 0; i < event.operand_count; i++)
        add_view(recording, operands[i]);
    recording->events.items[recording->events.count++] = event;
    return AG_OK;
}

/* Other threads look at the recording's storages as they release them. */
static ag_status lock_and_add_event(struct stream *stream, struct event event,
                                    const struct view *const *operands) {
    pthread_mutex_lock(&stream->lock);
    ag_status status = add_event(stream->capture, event, operands);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

ag_status capture_record(struct stream *stream, const struct record *record, int64_t work,
                         const struct fault *check) {
    const struct operation *operation = &record->operation;
    struct event event = {check ? EVENT_CHECKED_RECORD : EVENT_RECORD,
                          operation->input_count + operation->output_count, .name = record->name,
                          *operation, work};
    const struct view *const *operands = record->operands;
    if (check)
        event.check = *check;
    if (operation->primitive == PRIMITIVE_UPLOAD) {
        event.kind = EVENT_UPLOAD;
        event.upload.snapshot = (*operands++)->number.host;
        event.upload.source = snapshot_bytes(event.upload.snapshot);
        event.operand_count--;
    }
    TRY(add_event(stream->capture, event, operands));
    for (int i = 0; i < operation->output_count; i++)
        record->operands[operation->input_count + i]->storage->version++;
    return AG_OK;
}

ag_status capture_draw(struct stream *stream, const struct draw *draw) {
    struct recording *recording = stream->capture;
    int number = 0;
    while (number < recording->sequences.count &&
           recording->sequences.items[number].generator.state != draw->generator->state)
        number++;
    struct sequence new = {*draw->generator, draw->seed, draw->first};
    if (number == recording->sequences.count && !ARRAY_PUSH(&recording->sequences, new))
        return fail_capture(recording, FAIL_HOST_MEMORY());
    const struct sequence *sequence = &recording->sequences.items[number];
    if (sequence->seed != draw->seed)
        return fail_capture(
            recording, FAIL(AG_INVALID_ARGUMENT, "a generator cannot be seeded during a capture"));
    struct event event = {EVENT_DRAW, 2, .name = draw->name, .operation.function = draw->function,
                          .draw = {number, draw->first - sequence->start}};
    TRY(lock_and_add_event(stream, event, (const struct view *[]){draw->positions, draw->output}));
    draw->output->storage->version++;
    return AG_OK;
}

ag_status capture_inheritance(struct stream *stream, struct storage *heir, struct storage *source) {
    const struct view *operands[] = {&(struct view){.storage = heir},
                                     &(struct view){.storage = source}};
    return add_event(stream->capture, (struct event){EVENT_INHERITANCE, 2}, operands);
}

ag_status capture_gradient(struct stream *stream, struct storage *gradient) {
    return lock_and_add_event(stream, (struct event){EVENT_UPDATE_GRADIENT, 1},
                              (const struct view *[]){&(struct view){.storage = gradient}});
}

void capture_end_of_operator(struct stream *stream) {
    if (stream->capture->events.count)
        stream->capture->events.items[stream->capture->events.count - 1].ends_operator = true;
}

void capture_upload_from(struct stream *stream, const void *source) {
    stream->capture->events.items[stream->capture->events.count - 1].upload.source = source;
}

/* ---- The end of a capture */

static ag_status list_ports(struct recording *recording, const struct ports *ports) {
    int count = ports->input_count + ports->output_count;
    if (!ARRAY_RESERVE(&recording->ports, count) || !ARRAY_RESERVE(&recording->storages, count))
        return FAIL_HOST_MEMORY();
    for (int i = 0; i < count; i++) {
        bool is_output = i >= ports->input_count;
        int number = number_of(recording, is_output ? ports->outputs[i - ports->input_count]
                                                    : ports->inputs[i]);
        struct recorded_storage *storage = &recording->storages.items[number];
        struct storage *kept = storage->kept;
        recording->ports.items[recording->ports.count++] = number;
        storage->is_output |= is_output;
        if (is_output && !storage->is_new)
            continue;
        storage->kept = NULL;
        if (!storage->is_new)
            storage_release_locked(kept);
    }
    return AG_OK;
}

static void keep_survivors(struct recording *recording) {
    for (int i = 0; i < recording->storages.count; i++) {
        struct recorded_storage *storage = &recording->storages.items[i];
        if (storage->is_new && storage->kept && !storage_retain_if_alive(storage->kept))
            storage->kept = NULL;
        if (storage->is_new && storage->kept)
            storage->kept->is_replayed = true;
    }
}

/* The capture itself draws nothing, so the first replay gets the numbers that it stood for. */
static void give_back_numbers(struct sequence *sequence) {
    const struct generator *generator = &sequence->generator;
    uint64_t seed, end;
    generator->reserve(generator->state, 0, &seed, &end);
    sequence->length = seed == sequence->seed ? (int64_t)(end - sequence->start) : 0;
    generator->reserve(generator->state, -sequence->length, &seed, &end);
}

ag_status capture_end(struct stream *stream, const struct ports *ports, struct recording **made) {
    if (!is_capturing(stream))
        return FAIL(AG_INVALID_ARGUMENT, "this thread has begun no capture on %s", stream->name);
    pthread_mutex_lock(&stream->lock);
    struct recording *recording = stream->capture;
    if (ports)
        fail_capture(recording, list_ports(recording, ports));
    if (!recording->outer_update)
        follow_update(recording, 0);
    keep_survivors(recording);
    forget_all_casts(stream);
    recording->plans.extra_plans = recording->events.count / stream->backend->profile.flush_records;
    recording->plans.extra_key_bytes = (size_t)recording->views.count * sizeof(struct layout);
    recording->late_failures = stream->late_failures;
    stream->capture = NULL;
    stream->capturer = NULL;
    pthread_mutex_unlock(&stream->lock);
    for (int i = 0; i < recording->sequences.count; i++)
        give_back_numbers(&recording->sequences.items[i]);
    if (recording->failure.status == AG_OK) {
        *made = recording;
        return AG_OK;
    }
    ag_status status = failure_raise(&recording->failure);
    recording_free(recording);
    return status;
}

void recording_free(struct recording *recording) {
    if (!recording)
        return;
    struct stream *stream = recording->stream;
    for (int i = 0; i < recording->storages.count; i++)
        storage_release(recording->storages.items[i].kept);
    if (!stream->orphaned) {
        for (int i = 0; i < recording->events.count; i++)
            if (recording->events.items[i].kind == EVENT_UPLOAD)
                snapshot_free(stream->backend, recording->events.items[i].upload.snapshot);
        pthread_mutex_lock(&stream->lock);
        evict_plans(stream, &recording->plans);
        pthread_mutex_unlock(&stream->lock);
    }
    free(recording->events.items);
    free(recording->views.items);
    free(recording->extents.items);
    free(recording->storages.items);
    free(recording->sequences.items);
    free(recording->ports.items);
    free(recording);
}
