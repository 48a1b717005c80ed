/* Appending records. Each passes the taint of its inputs on to its outputs. */
#include "stream/state.h"

static bool join_inputs(struct taint *taint, const struct record *record) {
    bool fits = true;
    for (int i = 0; i < record->operation.input_count; i++) {
        const struct storage *storage = record->operands[i]->storage;
        if (storage && is_tainted(&storage->taint))
            fits &= taint_join(taint, &storage->taint);
    }
    return fits;
}

static bool is_overwritten(const struct record *record, const struct view *output) {
    return record->operation.primitive != PRIMITIVE_SCATTER &&
           view_count(output) * dtypes[output->dtype].size == output->storage->bytes &&
           !layout_may_overlap_itself(&output->layout);
}

static bool join_what_remains(struct taint *taint, const struct record *record) {
    bool fits = true;
    for (int i = 0; i < record->operation.output_count; i++) {
        const struct view *output = record->operands[record->operation.input_count + i];
        if (is_tainted(&output->storage->taint) && !is_overwritten(record, output))
            fits &= taint_join(taint, &output->storage->taint);
    }
    return fits;
}

/* `check` is NULL, or one that the record makes. */
static bool find_taint(struct stream *stream, const struct record *record, bool guarded,
                       const struct fault *check, struct taint *taint) {
    *taint = (struct taint){.pending = {stream->checks.next, check != NULL}};
    return (!check || checks_have_room(&stream->checks)) && join_inputs(taint, record) &&
           (guarded ? guard_join_gradients(stream, taint) : join_what_remains(taint, record));
}

static ag_status append_checking(struct stream *stream, const struct record *record, int64_t work,
                                 const struct fault *check) {
    struct view flag;
    checks_view_flags(&stream->checks, stream->checks.next, 1, &flag);
    struct record checking = *record;
    checking.operands[checking.operation.input_count + checking.operation.output_count++] = &flag;
    TRY(append_to_queue(stream, &checking, work));
    checks_add(&stream->checks, *check);
    return AG_OK;
}

static ag_status append(struct stream *stream, const struct record *record, int64_t work,
                        const struct fault *check) {
    const struct operation *operation = &record->operation;
    struct taint taint;
    bool guarded;
    for (;;) {
        TRY(flush_if_full(stream));
        guarded = is_guarded(record);
        if (find_taint(stream, record, guarded, check, &taint))
            break;
        TRY(settle_checks(stream));
    }
    if (guarded && is_tainted(&taint))
        return append_guarded(stream, record, work, &taint);

    if (!ARRAY_RESERVE(&stream->checks.waiting, operation->output_count))
        return FAIL_HOST_MEMORY();
    TRY(check ? append_checking(stream, record, work, check)
              : append_to_queue(stream, record, work));
    for (int i = 0; i < operation->output_count; i++) {
        const struct view *output = record->operands[operation->input_count + i];
        if (is_tainted(&taint) ||
            (is_tainted(&output->storage->taint) && is_overwritten(record, output)))
            checks_set_taint(&stream->checks, output->storage, &taint);
    }
    return AG_OK;
}

ag_status stream_append_checked(struct stream *stream, const struct record *record, int64_t work,
                                const struct fault *check) {
    TRY(backend_check(stream->backend));
    pthread_mutex_lock(&stream->lock);
    ag_status status = append(stream, record, work, check);
    pthread_mutex_unlock(&stream->lock);
    return status;
}

bool storage_is_tainted(const struct storage *storage) {
    pthread_mutex_lock(&storage->stream->lock);
    bool tainted = is_tainted(&storage->taint);
    pthread_mutex_unlock(&storage->stream->lock);
    return tainted;
}

static ag_status inherit(struct stream *stream, struct storage *heir,
                         const struct storage *source) {
    struct taint taint = heir->taint;
    for (; !taint_join(&taint, &source->taint); taint = heir->taint)
        TRY(settle_checks(stream));
    if (!ARRAY_RESERVE(&stream->checks.waiting, 1))
        return FAIL_HOST_MEMORY();
    checks_set_taint(&stream->checks, heir, &taint);
    if (!heir->ever_queued) /* its release must take the lock now */
        heir->ever_queued = true;
    return AG_OK;
}

ag_status storage_inherit_taint(struct storage *heir, const struct storage *source) {
    struct stream *stream = heir->stream;
    TRY(backend_check(stream->backend));
    pthread_mutex_lock(&stream->lock);
    ag_status status = is_tainted(&source->taint) ? inherit(stream, heir, source) : AG_OK;
    pthread_mutex_unlock(&stream->lock);
    return status;
}
