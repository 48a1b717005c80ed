/* Writing a safetensors file. */
#include "autograd/call.h"
#include "base/arithmetic.h"
#include "base/replacement.h"
#include "files/safetensors.h"
#include "ops/core/creation.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct contents {
    const ag_named_tensor *tensors;
    int count;
};

/* The widest dtypes go first, which leaves every tensor aligned. */
#define FOR_EACH_IN_FILE_ORDER(named, contents)                                                    \
    for (int size = sizeof(int64_t), i = 0; size > 0; size /= 2, i = 0)                            \
        for (const ag_named_tensor *(named); i < (contents)->count; i++)                           \
            if (dtypes[((named) = &(contents)->tensors[i])->tensor->view.dtype].size == size)

/* Takes over `value`. */
static ag_status add_member(json_t *object, const char *key, json_t *value) {
    if (json_object_get(object, key)) {
        json_decref(value);
        return FAIL(AG_INVALID_ARGUMENT, "safetensors_write: '%s' is given twice", key);
    }
    if (json_object_set_new(object, key, value) != 0)
        return FAIL(AG_INVALID_ARGUMENT,
                    "safetensors_write: a name or a note is NULL or not UTF-8");
    return AG_OK;
}

static ag_status describe(json_t *header, const struct contents *contents, const ag_note *notes,
                          int note_count) {
    json_t *metadata = json_object();
    TRY(add_member(header, METADATA_KEY, metadata));
    for (int i = 0; i < note_count; i++)
        TRY(add_member(metadata, notes[i].key, json_string(notes[i].value)));
    json_int_t start = 0;
    FOR_EACH_IN_FILE_ORDER (named, contents) {
        const struct view *view = &named->tensor->view;
        json_t *shape = json_array();
        for (int d = 0; d < view->layout.rank; d++)
            json_array_append_new(shape, json_integer(view->layout.sizes[d]));
        json_int_t end = start + view_count(view) * size;
        bool is_whole = (int)json_array_size(shape) == view->layout.rank;
        TRY(add_member(header, named->name,
                       json_pack("{s:s, s:o, s:[II]}", "dtype", dtypes[view->dtype].code, "shape",
                                 shape, "data_offsets", start, end)));
        if (!is_whole)
            return FAIL_HOST_MEMORY();
        start = end;
    }
    if (note_count == 0)
        json_object_del(header, METADATA_KEY);
    return AG_OK;
}

static ag_status write_header(struct replacement *file, json_t *header) {
    char *text = json_dumps(header, JSON_COMPACT);
    if (!text)
        return FAIL_HOST_MEMORY();
    size_t bytes = strlen(text);
    uint64_t length = (uint64_t)round_up((int64_t)bytes, sizeof(int64_t));
    replacement_write(file, &length, sizeof length);
    replacement_write(file, text, bytes);
    replacement_write(file, "        ", length - bytes);
    free(text);
    return length <= LARGEST_HEADER
               ? AG_OK
               : FAIL(AG_INVALID_ARGUMENT, "safetensors_write: the names and notes are too long");
}

static ag_status write_tensor(struct replacement *file, const struct view *view, char *piece) {
    struct frame frame;
    frame_open(&frame, "safetensors_write");
    const struct view *flat = op_flatten(&frame, op_contiguous(&frame, view));
    int64_t size = dtypes[view->dtype].size;
    for (int64_t done = 0; done < view_count(view) && !file->error; done += PIECE_BYTES / size) {
        int64_t count = smaller(view_count(view) - done, PIECE_BYTES / size);
        op_to_host(&frame, piece, op_narrow(&frame, flat, 0, done, count));
        if (frame_failed(&frame))
            break;
        replacement_write(file, piece, (size_t)(count * size));
    }
    return frame_close(&frame);
}

static ag_status write_contents(struct replacement *file, json_t *header,
                                const struct contents *contents, char *piece) {
    TRY(write_header(file, header));
    FOR_EACH_IN_FILE_ORDER (named, contents)
        TRY(write_tensor(file, &named->tensor->view, piece));
    return AG_OK;
}

static ag_status write_file(const char *path, json_t *header, const struct contents *contents) {
    struct stat old;
    bool replaces = stat(path, &old) == 0;
    if (replaces && !S_ISREG(old.st_mode))
        return FAIL(AG_BAD_FILE, "cannot write '%s': it is not a regular file", path);
    char *piece = malloc(PIECE_BYTES);
    if (!piece)
        return FAIL_HOST_MEMORY();
    struct replacement file;
    replacement_begin(&file, path, replaces ? old.st_mode & 0777 : 0666);
    ag_status status = write_contents(&file, header, contents, piece);
    free(piece);
    if (status != AG_OK)
        file.error = ECANCELED;
    if (replacement_end(&file, true) != 0 && status == AG_OK)
        return FAIL(AG_BAD_FILE, "cannot write '%s': %s", path, strerror(file.error));
    return status;
}

ag_status ag_safetensors_write(const char *path, const ag_named_tensor *tensors, int count,
                               const ag_note *notes, int note_count) {
    TRY(check_handle(path, "safetensors_write", "the path"));
    if (count < 0 || note_count < 0 || (count && !tensors) || (note_count && !notes))
        return REJECT("safetensors_write: a list is NULL, or of a negative length");
    for (int i = 0; i < count; i++) {
        TRY(check_handle(tensors[i].tensor, "safetensors_write", "a tensor"));
        if (!tensors[i].tensor->view.storage)
            return REJECT("safetensors_write: it needs a tensor where it was given a number");
    }
    struct contents contents = {tensors, count};
    json_t *header = json_object();
    ag_status status = header ? describe(header, &contents, notes, note_count) : FAIL_HOST_MEMORY();
    if (status == AG_OK)
        status = write_file(path, header, &contents);
    json_decref(header);
    return scope_report(status);
}
