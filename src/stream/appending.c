/* Appending records. Each passes the taint of its inputs on to its outputs. */
#include "stream/state.h"

static void join_inputs(struct checks *checks, struct taint *taint, const struct record *record) {
    for (int i = 0; i < record->operation.input_count; i++) {
        const struct storage *storage = record->operands[i]->storage;
        if (storage && is_tainted(&storage->taint))
            checks_join(checks, taint, &storage->taint);
    }
}

static bool is_overwritten(const struct record *record, const struct view *output) {
    return record->operation.primitive != PRIMITIVE_SCATTER &&
           view_count(output) * dtypes[output->dtype].size == output->storage->bytes &&
           !layout_may_overlap_itself(&output->layout);
}

/* Makes room for one more record, and may let go of the lock to do so. */
static ag_status make_room(struct stream *stream) {
    TRY(flush_if_full(stream));
    return checks_have_room(&stream->checks) ? AG_OK : settle_checks(stream);
}

static struct storage *output_with_backups(const struct record *record) {
    const struct view *const *outputs = record->operands + record->operation.input_count;
    for (int i = 0; i < record->operation.output_count; i++)
        if (outputs[i]->storage->backups)
            return outputs[i]->storage;
    return NULL;
}

static ag_status append_checking(struct stream *stream, const struct record *record, int64_t work,
                                 const struct fault *check, struct taint *taint) {
    uint64_t number = checks_add(&stream->checks, *check);
    checks_join(&stream->checks, taint, &(struct taint){.pending = {number, 1}});
    struct view flag;
    checks_view_flags(&stream->checks, number, 1, &flag);
    struct record checking = *record;
    checking.operands[checking.operation.input_count + checking.operation.output_count++] = &flag;
    return append_to_queue(stream, &checking, work);
}

static void pass_on(struct checks *checks, const struct record *record, const struct view *output,
                    struct taint taint) {
    const struct taint *older = &output->storage->taint;
    if (is_tainted(older) && !is_overwritten(record, output))
        checks_join(checks, &taint, older);
    if (is_tainted(&taint) || is_tainted(older))
        checks_set_taint(checks, output->storage, &taint);
}

/* `check` is NULL, or one that the record makes. */
static ag_status append(struct stream *stream, const struct record *record, int64_t work,
                        const struct fault *check) {
    const struct operation *operation = &record->operation;
    struct checks *checks = &stream->checks;
    struct taint taint;
    for (;;) {
        TRY(make_room(stream));
        for (struct storage *original; (original = output_with_backups(record));)
            TRY(copy_first_backup(stream, original));
        taint = (struct taint){0};
        join_inputs(checks, &taint, record);
        if (!is_guarded(record))
            break;
        guard_join_gradients(stream, &taint);
        if (!is_tainted(&taint))
            break;
        if (is_spoiled(&taint) || checks_flags_of(checks, taint.pending))
            return append_guarded(stream, record, work, &taint);
        TRY(settle_checks(stream));
    }
    if (!ARRAY_RESERVE(&checks->waiting, operation->output_count))
        return FAIL_HOST_MEMORY();
    TRY(check ? append_checking(stream, record, work, check, &taint)
              : append_to_queue(stream, record, work));
    for (int i = 0; i < operation->output_count; i++)
        pass_on(checks, record, record->operands[operation->input_count + i], taint);
    return AG_OK;
}

ag_status stream_append_checked(struct stream *stream, const struct record *record, int64_t work,
                                const struct fault *check) {
    TRY(backend_check(stream->backend));
    pthread_mutex_lock(&stream->lock);
    ag_status status =
        (is_capturing(stream) ? capture_record : append)(stream, record, work, check);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

bool storage_is_tainted(const struct storage *storage) {
    pthread_mutex_lock(&storage->stream->lock);
    bool tainted = is_tainted(&storage->taint) || is_capturing(storage->stream);
    pthread_mutex_unlock(&storage->stream->lock);
    return tainted;
}

static ag_status inherit(struct stream *stream, struct storage *heir,
                         const struct storage *source) {
    TRY(make_room(stream));
    struct taint taint = heir->taint;
    checks_join(&stream->checks, &taint, &source->taint);
    if (!ARRAY_RESERVE(&stream->checks.waiting, 1))
        return FAIL_HOST_MEMORY();
    checks_set_taint(&stream->checks, heir, &taint);
    if (!heir->ever_queued) /* its release must take the lock now */
        heir->ever_queued = true;
    return AG_OK;
}

ag_status storage_inherit_taint(struct storage *heir, struct storage *source) {
    struct stream *stream = heir->stream;
    TRY(backend_check(stream->backend));
    pthread_mutex_lock(&stream->lock);
    ag_status status = is_capturing(stream)         ? capture_inheritance(stream, heir, source)
                       : is_tainted(&source->taint) ? inherit(stream, heir, source)
                                                    : AG_OK;
    pthread_mutex_unlock(&stream->lock);
    return status;
}
