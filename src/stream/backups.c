#include "stream/backups.h"

#include "stream/state.h"

#include <stdlib.h>

struct backup {
    struct stream *stream;
    int64_t bytes;
    /* Guarded by the stream's lock. */
    struct storage *storage; /* the original, which lists this backup, or else the copy */
    int64_t start;
    struct backup *next;
};

ag_status backup_create(struct storage *storage, int64_t start, int64_t bytes,
                        struct backup **created) {
    struct stream *stream = storage->stream;
    TRY(backend_check(stream->backend));
    struct backup *backup = *created = malloc(sizeof *backup);
    if (!backup)
        return FAIL_HOST_MEMORY();
    storage_retain(storage);
    pthread_mutex_lock(&stream->lock);
    *backup = (struct backup){stream, bytes, storage, start, storage->backups};
    storage->backups = backup;
    pthread_mutex_unlock(&stream->lock);
    return AG_OK;
}

ag_status copy_first_backup(struct stream *stream, struct storage *original) {
    struct backup *backup = original->backups;
    struct view source = {VIEW_MEMORY, AG_UINT8, original,
                          .layout = {1, backup->start, {backup->bytes}, {1}}};
    struct view copy = {.dtype = AG_UINT8, .layout = {1, 0, {backup->bytes}, {1}}};
    struct record record = map_of("backup", FUNCTION_copy, AG_UINT8);
    record.operands[0] = &source, record.operands[1] = &copy;
    if (!ARRAY_RESERVE(&stream->checks.waiting, 1))
        return FAIL_HOST_MEMORY();
    TRY(view_allocate(&copy, stream, STORED));
    ag_status status = append_to_queue(stream, &record, backup->bytes);
    if (status == AG_OK) {
        checks_set_taint(&stream->checks, copy.storage, &original->taint);
        original->backups = backup->next;
        storage_retain(backup->storage = copy.storage);
        backup->start = 0;
        storage_release_locked(original);
    }
    storage_release_locked(copy.storage);
    return status;
}

struct storage *backup_locate(const struct backup *backup, int64_t *start) {
    pthread_mutex_lock(&backup->stream->lock);
    struct storage *storage = backup->storage;
    storage_retain(storage);
    *start = backup->start;
    pthread_mutex_unlock(&backup->stream->lock);
    return storage;
}

void backup_free(struct backup *backup) {
    struct stream *stream = backup->stream;
    if (stream->orphaned) /* its lock may be held for good */
        return;
    pthread_mutex_lock(&stream->lock);
    struct backup **link = &backup->storage->backups;
    while (*link && *link != backup)
        link = &(*link)->next;
    if (*link)
        *link = backup->next;
    storage_release_locked(backup->storage);
    pthread_mutex_unlock(&stream->lock);
    free(backup);
}
