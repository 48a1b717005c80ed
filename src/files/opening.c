/* Finding, mapping and listing safetensors files. */
#include "autograd/call.h"
#include "base/replacement.h"
#include "files/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static ag_status cannot_read(const char *path, ag_status status) {
    return status == AG_OK ? AG_OK : FAIL(status, "cannot read '%s': %s", path, ag_error_message());
}

static ag_status map_file(const char *path, struct shard *shard) {
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC); /* a pipe would block */
    if (descriptor < 0)
        return FAIL(AG_BAD_FILE, "%s", strerror(errno));
    struct stat facts;
    ag_status status = AG_OK;
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        status = FAIL(AG_BAD_FILE, "it is not a regular file");
    } else if (facts.st_size == 0) {
        status = FAIL(AG_BAD_FILE, "it is empty");
    } else {
        void *bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (bytes == MAP_FAILED)
            status = FAIL(AG_BAD_FILE, "%s", strerror(errno));
        else
            *shard = (struct shard){bytes, facts.st_size};
    }
    close(descriptor);
    return status;
}

static void close_shard(struct shard *shard) {
    json_decref(shard->header);
    munmap(shard->bytes, (size_t)shard->byte_count);
}

static ag_status add_shard(ag_safetensors *file, const char *path) {
    if (!ARRAY_RESERVE(&file->shards, 1))
        return FAIL_HOST_MEMORY();
    struct shard *shard = &file->shards.items[file->shards.count];
    TRY(cannot_read(path, map_file(path, shard)));
    file->shards.count++;
    return cannot_read(
        path, header_parse(shard->bytes, shard->byte_count, &shard->header, &file->tensors));
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const struct stored_tensor *)left)->name,
                  ((const struct stored_tensor *)right)->name);
}

static void sort_tensors(ag_safetensors *file) {
    if (file->tensors.list.count)
        qsort(file->tensors.list.items, (size_t)file->tensors.list.count,
              sizeof(struct stored_tensor), by_name);
}

/* ---- Sharded models. The index maps each tensor's name to a file beside it. */

static ag_status parse_index(struct shard *index) {
    static const char mark[] = "\xef\xbb\xbf"; /* which an editor may have added */
    size_t bytes = (size_t)index->byte_count, mark_bytes = sizeof mark - 1;
    size_t start =
        bytes >= mark_bytes && memcmp(index->bytes, mark, mark_bytes) == 0 ? mark_bytes : 0;
    json_error_t error;
    index->header = json_loadb(index->bytes + start, bytes - start, 0, &error);
    if (!index->header)
        return FAIL(AG_BAD_FILE, "it is not JSON in UTF-8: line %d: %s", error.line, error.text);
    json_t *places = json_object_get(index->header, "weight_map"), *place;
    const char *name;
    json_object_foreach (places, name, place) {
        if (!json_is_string(place) || strchr(json_string_value(place), '/'))
            return FAIL(AG_BAD_FILE, "the place of '%s' is not the name of a file beside it", name);
    }
    return json_is_object(places) ? AG_OK : FAIL(AG_BAD_FILE, "it has no weight_map");
}

/* Drops the shard's tensors, from `first` on, that the index places in another. */
static void drop_misplaced(ag_safetensors *file, int first, json_t *places, json_t *shard) {
    struct stored_tensor *tensors = file->tensors.list.items;
    int kept = first;
    for (int i = first; i < file->tensors.list.count; i++) {
        json_t *place = json_object_get(places, tensors[i].name);
        if (!place || json_equal(place, shard))
            tensors[kept++] = tensors[i];
    }
    file->tensors.list.count = kept;
}

static ag_status check_distinct(const ag_safetensors *file, const char *path) {
    const struct stored_tensor *tensors = file->tensors.list.items;
    for (int i = 1; i < file->tensors.list.count; i++)
        if (by_name(&tensors[i - 1], &tensors[i]) == 0)
            return FAIL(AG_BAD_FILE,
                        "cannot read '%s': two shards hold '%s', and it does not say which to take",
                        path, tensors[i].name);
    return AG_OK;
}

static ag_status add_listed_shards(ag_safetensors *file, const char *path, json_t *places,
                                   json_t *opened) {
    const char *slash = strrchr(path, '/'), *name;
    json_t *place;
    json_object_foreach (places, name, place) {
        const char *shard = json_string_value(place);
        char shard_path[2 * PATH_CAPACITY];
        if (json_object_get(opened, shard))
            continue;
        if (json_object_set_new(opened, shard, json_null()) != 0)
            return FAIL_HOST_MEMORY();
        snprintf(shard_path, sizeof shard_path, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path,
                 shard);
        int first = file->tensors.list.count;
        TRY(add_shard(file, shard_path));
        drop_misplaced(file, first, places, place);
    }
    sort_tensors(file);
    json_object_foreach (places, name, place) {
        if (!safetensors_find(file, name))
            return FAIL(AG_BAD_FILE, "cannot read '%s': '%s' is not in %s", path, name,
                        json_string_value(place));
    }
    return check_distinct(file, path);
}

static ag_status open_index(ag_safetensors *file, const char *path) {
    struct shard index = {0};
    TRY(cannot_read(path, map_file(path, &index)));
    json_t *opened = json_object();
    ag_status status = cannot_read(path, parse_index(&index));
    if (status == AG_OK)
        status = add_listed_shards(file, path, json_object_get(index.header, "weight_map"), opened);
    json_decref(opened);
    close_shard(&index);
    return status;
}

static ag_status open_file(ag_safetensors *file, const char *path) {
    const char *extension = strrchr(path, '.');
    if (extension && strcmp(extension, ".json") == 0)
        return open_index(file, path);
    TRY(add_shard(file, path));
    sort_tensors(file);
    return AG_OK;
}

static ag_status open_path(ag_safetensors *file) {
    struct stat facts;
    if (stat(file->path, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return open_file(file, file->path);
    for (int sharded = 0; sharded < 2; sharded++) {
        char path[2 * PATH_CAPACITY];
        snprintf(path, sizeof path, "%s/model.safetensors%s", file->path,
                 sharded ? ".index.json" : "");
        if (lstat(path, &facts) == 0)
            return open_file(file, path);
    }
    return FAIL(AG_BAD_FILE,
                "'%s' holds neither model.safetensors nor model.safetensors.index.json",
                file->path);
}

ag_safetensors *ag_safetensors_open(const char *path) {
    if (check_handle(path, "safetensors_open", "the path") != AG_OK)
        return NULL;
    size_t path_bytes = strlen(path) + 1;
    ag_safetensors *file = calloc(1, sizeof *file + path_bytes);
    if (file)
        memcpy(file->path, path, path_bytes);
    if (scope_report(file ? open_path(file) : FAIL_HOST_MEMORY()) == AG_OK)
        return file;
    ag_safetensors_close(file);
    return NULL;
}

void ag_safetensors_close(ag_safetensors *file) {
    if (!file)
        return;
    for (int i = 0; i < file->shards.count; i++)
        close_shard(&file->shards.items[i]);
    free(file->shards.items);
    free(file->tensors.list.items);
    free(file);
}

const struct stored_tensor *safetensors_find(const ag_safetensors *file, const char *name) {
    size_t count = (size_t)ag_safetensors_count(file);
    return count && name ? bsearch(&(struct stored_tensor){name}, file->tensors.list.items, count,
                                   sizeof(struct stored_tensor), by_name)
                         : NULL;
}

int ag_safetensors_count(const ag_safetensors *file) { return file ? file->tensors.list.count : 0; }

const char *ag_safetensors_name(const ag_safetensors *file, int position) {
    return position >= 0 && position < ag_safetensors_count(file)
               ? file->tensors.list.items[position].name
               : NULL;
}

bool ag_safetensors_has(const ag_safetensors *file, const char *name) {
    return safetensors_find(file, name) != NULL;
}

const char *ag_safetensors_note(const ag_safetensors *file, const char *key) {
    if (!file || !key || file->shards.count == 0)
        return NULL;
    return json_string_value(
        json_object_get(json_object_get(file->shards.items[0].header, METADATA_KEY), key));
}
