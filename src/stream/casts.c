#include "stream/casts.h"

#include "stream/state.h"

#include <string.h>

enum { FEWEST_ELEMENTS = 1 << 14 };

static bool is_whole_matrix(const struct view *result, const struct view *codes) {
    const struct layout *ours = &result->layout, *theirs = &codes->layout;
    int64_t count = view_count(result);
    return ours->rank == 2 && theirs->rank == 2 && count >= FEWEST_ELEMENTS &&
           count * dtypes[result->dtype].size == result->storage->bytes &&
           !layout_may_overlap_itself(ours) && view_count(codes) == count &&
           ours->strides[0] == theirs->strides[0] && ours->strides[1] == theirs->strides[1];
}

void remember_cast(const struct view *result, const struct view *codes, enum format format) {
    struct stream *stream = view_stream(result);
    if (!stream || stream != view_stream(codes) || result->storage == codes->storage ||
        !is_float32_or_narrower(result->dtype) || !is_whole_matrix(result, codes))
        return;
    pthread_mutex_lock(&stream->lock);
    memmove(stream->casts + 1, stream->casts, (REMEMBERED_CASTS - 1) * sizeof *stream->casts);
    stream->casts[0] = (struct cast){result->storage,
                                     codes->storage,
                                     result->storage->version,
                                     codes->storage->version,
                                     codes->layout.offset,
                                     format,
                                     result->dtype};
    result->storage->cast_role |= CAST_RESULT;
    codes->storage->cast_role |= CAST_CODES;
    pthread_mutex_unlock(&stream->lock);
}

bool recall_cast(const struct view *values, struct view *codes, enum format *format) {
    struct storage *storage = values->storage;
    if (!storage || !(storage->cast_role & CAST_RESULT))
        return false;
    pthread_mutex_lock(&storage->stream->lock);
    const struct cast *cast = storage->stream->casts, *end = cast + REMEMBERED_CASTS;
    while (cast < end && cast->result != storage)
        cast++;
    bool holds =
        cast < end && cast->dtype == values->dtype && cast->result_version == storage->version &&
        cast->codes_version == cast->codes->version && storage_retain_if_alive(cast->codes);
    if (holds) {
        view_copy(codes, values);
        codes->storage = cast->codes;
        codes->dtype = AG_UINT8;
        codes->layout.offset += cast->offset;
        *format = cast->format;
    }
    pthread_mutex_unlock(&storage->stream->lock);
    return holds;
}

void bypass_cast(const struct view *values) {
    pthread_mutex_lock(&values->storage->stream->lock);
    values->storage->cast_role |= CAST_BYPASSED;
    pthread_mutex_unlock(&values->storage->stream->lock);
}

void forget_casts(struct stream *stream, const struct storage *storage) {
    for (struct cast *cast = stream->casts; cast < stream->casts + REMEMBERED_CASTS; cast++)
        if (cast->result == storage || cast->codes == storage)
            *cast = (struct cast){0};
}
