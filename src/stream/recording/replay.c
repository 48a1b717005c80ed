#include "stream/guards.h"
#include "stream/primitives.h"
#include "stream/recording/recorded.h"

#include <stdlib.h>

struct held_storage {
    struct storage *storage; /* the replay has a reference to it, until its last use */
    int64_t shift;
};

struct replay {
    const struct recording *recording;
    struct held_storage *storages;
    uint64_t (*positions)[2]; /* each sequence's seed and start */
    const struct recorded_view *view;
    const int64_t *extent;
    bool follows_failure, is_updating;
};

/* What only the recording still holds can be a temporary, and what a replay makes anew rests on no
 * earlier fault. */
static void take_kept_storages(struct replay *replay, struct recording *recording) {
    struct stream *stream = recording->stream;
    bool runs = !is_capturing(stream);
    pthread_mutex_lock(&stream->lock);
    for (int i = 0; i < recording->storages.count; i++) {
        struct recorded_storage *recorded = &recording->storages.items[i];
        struct storage *kept = recorded->kept;
        if (kept && recorded->is_new && kept->references == 1) {
            storage_release_locked(kept);
            recorded->kept = NULL;
        } else if (kept) {
            storage_retain(replay->storages[i].storage = kept);
            if (recorded->is_new && runs)
                checks_set_taint(&stream->checks, kept, &(struct taint){0});
        }
    }
    replay->follows_failure = runs && recording->late_failures != stream->late_failures;
    if (runs)
        recording->late_failures = stream->late_failures;
    pthread_mutex_unlock(&stream->lock);
}

static struct view bytes_of(struct storage *storage, int64_t count) {
    return (struct view){VIEW_MEMORY, AG_UINT8, storage, .layout = {1, 0, {count}, {1}}};
}

/* A failed step poisons what it should have made, until that is overwritten whole. */
static ag_status renew(struct replay *replay, int number) {
    const struct recorded_storage *recorded = &replay->recording->storages.items[number];
    struct storage **storage = &replay->storages[number].storage;
    if (!*storage) {
        TRY(storage_allocate(replay->recording->stream, recorded->bytes, storage));
        (*storage)->cast_role = recorded->cast_role;
        return AG_OK;
    }
    (*storage)->update = current_update();
    if (!replay->follows_failure)
        return AG_OK;
    struct view whole = bytes_of(*storage, recorded->bytes), zero = {VIEW_NUMBER, AG_INT64};
    return primitive_map("replay", FUNCTION_copy, AG_UINT8, &whole, (const struct view *[]){&zero});
}

static ag_status take_view(struct replay *replay, int event, struct view *view) {
    const struct recorded_view *recorded = replay->view++;
    view->kind = recorded->kind;
    view->dtype = recorded->dtype;
    view->storage = NULL;
    view->number.integer = recorded->number;
    view->layout.offset = recorded->kind == VIEW_NUMBER ? 0 : recorded->offset;
    view->layout.rank = recorded->rank;
    for (int d = 0; d < recorded->rank; d++) {
        view->layout.sizes[d] = *replay->extent++;
        view->layout.strides[d] = *replay->extent++;
    }
    if (recorded->storage == NO_SLOT)
        return AG_OK;
    const struct recorded_storage *storage = &replay->recording->storages.items[recorded->storage];
    if (storage->is_new && storage->first_event == event)
        TRY(renew(replay, recorded->storage));
    view->storage = replay->storages[recorded->storage].storage;
    if (replay->storages[recorded->storage].shift)
        view->layout.offset += replay->storages[recorded->storage].shift / dtypes[view->dtype].size;
    return AG_OK;
}

static ag_status carry_out(struct replay *replay, const struct event *event,
                           const struct record *record) {
    const struct view *const *operands = record->operands;
    switch ((enum event_kind)event->kind) {
    case EVENT_RECORD:
    case EVENT_CHECKED_RECORD:
        return stream_append_checked(replay->recording->stream, record, event->work,
                                     event->kind == EVENT_RECORD ? NULL : &event->check);
    case EVENT_UPLOAD:
        return primitive_upload(event->name, operands[0], event->upload.source);
    case EVENT_DRAW: {
        const uint64_t *position = replay->positions[event->draw.sequence];
        return primitive_draw(&(struct draw){
            event->name, event->operation.function,
            &replay->recording->sequences.items[event->draw.sequence].generator, position[0],
            position[1] + event->draw.distance, operands[0], operands[1]});
    }
    case EVENT_INHERITANCE:
        return storage_inherit_taint(operands[0]->storage, operands[1]->storage);
    case EVENT_UPDATE_GRADIENT:
        return update_add_gradient(operands[0]->storage);
    case EVENT_UPDATE_BEGIN:
    case EVENT_UPDATE_END:
        replay->is_updating = event->kind == EVENT_UPDATE_BEGIN;
        (replay->is_updating ? update_begin : update_end)();
    }
    return AG_OK;
}

static void let_go(struct replay *replay, int number) {
    storage_release(replay->storages[number].storage);
    replay->storages[number].storage = NULL;
}

static ag_status replay_event(struct replay *replay, int number) {
    const struct event *event = &replay->recording->events.items[number];
    const struct recorded_view *first = replay->view;
    struct view views[MAX_RECORD_OPERANDS];
    struct record record = {event->name, event->operation};
    for (int i = 0; i < event->operand_count; i++) {
        TRY(take_view(replay, number, &views[i]));
        record.operands[i] = &views[i];
    }
    TRY(carry_out(replay, event, &record));
    for (const struct recorded_view *view = first; view < replay->view; view++) {
        const struct recorded_storage *storages = replay->recording->storages.items;
        if (view->storage != NO_SLOT && storages[view->storage].last_event == number &&
            !storages[view->storage].is_output)
            let_go(replay, view->storage);
    }
    return AG_OK;
}

/* The first batches are short, so that the device starts soon. */
static ag_status replay_in_batches(struct replay *replay) {
    const struct recording *recording = replay->recording;
    const struct profile *profile = &recording->stream->backend->profile;
    int length = profile->flush_records;
    for (int number = 0, start = 0; number < recording->events.count; number++) {
        TRY(replay_event(replay, number));
        if (recording->events.items[number].ends_operator && number - start >= length) {
            TRY(stream_flush_finished(recording->stream));
            start = number;
            length = (int)smaller(2 * (int64_t)length, profile->replay_records);
        }
    }
    return AG_OK;
}

/* A long recording shares no batch with other work, so it finds the same plans each time. */
static ag_status replay_events(struct replay *replay, struct recording *recording) {
    struct stream *stream = recording->stream;
    if (recording->events.count < stream->backend->profile.flush_records || is_capturing(stream))
        return replay_in_batches(replay);
    TRY(stream_flush(stream));
    use_plans(&recording->plans);
    ag_status status = replay_in_batches(replay);
    if (status == AG_OK)
        status = stream_flush(stream);
    use_plans(NULL);
    return status;
}

static ag_status give_outputs(struct replay *replay, const struct ports *ports) {
    const int *numbers = replay->recording->ports.items + ports->input_count;
    for (int i = 0; i < ports->output_count; i++)
        if (!replay->storages[numbers[i]].storage) /* nothing wrote it */
            TRY(renew(replay, numbers[i]));
    for (int i = 0; i < ports->output_count; i++)
        storage_retain(ports->outputs[i] = replay->storages[numbers[i]].storage);
    return AG_OK;
}

static ag_status run(struct replay *replay, struct recording *recording,
                     const struct ports *ports) {
    TRY(backend_check(recording->stream->backend));
    take_kept_storages(replay, recording);
    for (int i = 0; i < recording->sequences.count; i++) {
        const struct sequence *sequence = &recording->sequences.items[i];
        sequence->generator.reserve(sequence->generator.state, sequence->length,
                                    &replay->positions[i][0], &replay->positions[i][1]);
    }
    TRY(replay_events(replay, recording));
    return ports && ports->output_count ? give_outputs(replay, ports) : AG_OK;
}

ag_status recording_replay(struct recording *recording, const struct ports *ports) {
    struct replay replay = {
        recording, calloc((size_t)recording->storages.count + 1, sizeof *replay.storages),
        calloc((size_t)recording->sequences.count + 1, sizeof *replay.positions),
        recording->views.items, recording->extents.items};
    for (int i = 0; ports && i < ports->input_count; i++) {
        if (replay.storages && !replay.storages[recording->ports.items[i]].storage)
            replay.storages[recording->ports.items[i]] =
                (struct held_storage){ports->inputs[i], ports->shifts[i]};
        else
            storage_release(ports->inputs[i]);
    }
    ag_status status =
        replay.storages && replay.positions ? run(&replay, recording, ports) : FAIL_HOST_MEMORY();
    if (replay.is_updating)
        update_end();
    for (int i = 0; replay.storages && i < recording->storages.count; i++)
        storage_release(replay.storages[i].storage);
    free(replay.storages);
    free(replay.positions);
    return status;
}
