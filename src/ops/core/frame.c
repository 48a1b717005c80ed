#include "ops/core/frame.h"

#include "base/system.h"
#include "base/trace.h"
#include "stream/primitives.h"

#include <stdlib.h>

const struct view failed_view = {.kind = VIEW_NUMBER, .dtype = AG_FLOAT32};

ag_status frame_close(struct frame *frame) {
    for (struct frame_chunk *chunk = frame->newest, *older; chunk; chunk = older) {
        older = chunk->older;
        for (uint32_t owners = chunk->owners; owners; owners &= owners - 1)
            storage_release(chunk->views[__builtin_ctz(owners)].storage);
        if (older)
            free(chunk);
    }
    if (frame->started > 0)
        trace_write(&(struct span){"operator", frame->name, frame->started, clock_seconds()});
    return frame->status;
}

void frame_expect_terms(struct frame *frame, int64_t results, int64_t each) {
    if (each <= 1 || __builtin_mul_overflow(results, each, &frame->terms))
        frame->terms = 0;
}

const struct view *frame_keep_only(struct frame *frame, struct frame_mark mark,
                                   const struct view *kept) {
    for (struct frame_chunk *chunk = frame->newest;; chunk = chunk->older) {
        int first = chunk == mark.chunk ? mark.used : 0;
        for (uint32_t owners = chunk->owners >> first << first; owners; owners &= owners - 1) {
            struct storage *storage = chunk->views[__builtin_ctz(owners)].storage;
            if (storage != kept->storage) {
                storage_release(storage);
                chunk->owners ^= owners & -owners;
            }
        }
        if (chunk == mark.chunk)
            return frame_failed(frame) ? &failed_view : kept;
    }
}

const struct view *frame_reject(struct frame *frame, const char *format, ...) {
    if (!frame_failed(frame)) {
        va_list arguments;
        va_start(arguments, format);
        set_error_message_with_prefix(frame->name, format, arguments);
        va_end(arguments);
        frame->status = AG_INVALID_ARGUMENT;
    }
    return &failed_view;
}

const struct view *frame_check(struct frame *frame, ag_status status, const struct view *result) {
    if (status != AG_OK && !frame_failed(frame)) {
        set_error_message("%s: %s", frame->name, ag_error_message());
        frame->status = status;
    }
    return frame_failed(frame) ? &failed_view : result;
}

static struct view *take_view(struct frame *frame) {
    if (tracing() && frame->started == 0)
        frame->started = clock_seconds();
    if (frame->newest->used == VIEWS_PER_CHUNK) {
        struct frame_chunk *chunk = frame_failed(frame) ? NULL : malloc(sizeof *chunk);
        if (!chunk) {
            if (!frame_failed(frame))
                frame_check(frame, FAIL_HOST_MEMORY(), NULL);
            return &frame->spare;
        }
        chunk->older = frame->newest;
        chunk->used = 0;
        chunk->owners = 0;
        frame->newest = chunk;
    }
    return &frame->newest->views[frame->newest->used++];
}

struct view *frame_alias(struct frame *frame, const struct view *view) {
    struct view *alias = take_view(frame);
    view_copy(alias, view);
    return alias;
}

const struct view *frame_share(struct frame *frame, const struct view *view) {
    const struct view *alias = frame_alias(frame, view);
    if (frame_failed(frame))
        return &failed_view;
    storage_retain(alias->storage);
    frame->newest->owners |= 1u << (alias - frame->newest->views);
    return alias;
}

const struct view *frame_allocate(struct frame *frame, struct stream *stream, ag_dtype dtype,
                                  const struct layout *layout) {
    struct view *view = take_view(frame);
    if (frame_failed(frame))
        return &failed_view;
    view->dtype = dtype;
    view->number.integer = 0;
    layout_copy(&view->layout, layout);
    enum fate fate = frame->terms && view_count(view) == frame->terms ? FUSED_AWAY
                     : frame->widens && dtype == AG_FLOAT32           ? WIDENED
                                                                      : STORED;
    ag_status status = view_allocate(view, stream, fate);
    if (status == AG_OK)
        frame->newest->owners |= 1u << (view - frame->newest->views);
    return frame_check(frame, status, view);
}

struct stream *frame_common_stream(struct frame *frame, const struct view *const *operands,
                                   int count) {
    struct stream *common = NULL;
    for (int i = 0; i < count; i++) {
        struct stream *stream = operands[i] ? view_stream(operands[i]) : NULL;
        if (stream && common && stream != common)
            frame_reject(frame,
                         "the tensors are on different devices, %s and %s; move one with ag_to",
                         stream_name(common), stream_name(stream));
        common = common ? common : stream;
        frame->widens |=
            stream && dtypes[operands[i]->dtype].size == 2 && dtype_is_float(operands[i]->dtype);
    }
    if (!common)
        frame_reject(frame, "at least one operand must be a tensor, not a number");
    return frame_failed(frame) ? NULL : common;
}

bool frame_require_float(struct frame *frame, const struct view *view, const char *role) {
    if (!dtype_is_float(view->dtype))
        frame_reject(frame, "the %s must be of a float dtype, not %s", role,
                     dtypes[view->dtype].name);
    return !frame_failed(frame);
}

bool frame_wrap_dimension(struct frame *frame, int *dimension, int rank) {
    int count = rank > 0 ? rank : 1;
    if (*dimension < -count || *dimension >= count)
        frame_reject(frame, "dimension %d is outside the range %d to %d", *dimension, -count,
                     count - 1);
    else if (*dimension < 0)
        *dimension += count;
    return !frame_failed(frame);
}
