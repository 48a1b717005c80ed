/* An entry is one file: a checksum of the rest, the whole key with its terminator, the value. */
#include "base/disk_cache.h"

#include "base/array.h"
#include "base/hash.h"
#include "base/user_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CHECKSUM_BYTES = sizeof(uint64_t),
    FOLDER_LIMIT = 256 << 20,
    BYTES_BETWEEN_PRUNINGS = FOLDER_LIMIT / 16,
    NAME_CAPACITY = 64,
};

/* Pruning touches only names that start like this: the folder may hold the user's files too. */
#define NAME_PREFIX "anygpu-"

static const struct user_folder kernels[] = {{"ANYGPU_CACHE", "/kernels"},
                                             {"XDG_CACHE_HOME", "/anygpu/kernels"},
                                             {"HOME", "/.cache/anygpu/kernels"}};

static bool path_for_key(const char *key, const char *extension, char path[PATH_CAPACITY]) {
    char name[NAME_CAPACITY];
    snprintf(name, sizeof name, NAME_PREFIX "%016" PRIx64 ".%s", hash_bytes(key, strlen(key)),
             extension);
    return user_file_path(kernels, name, path);
}

struct listed_file {
    char name[NAME_CAPACITY];
    time_t written;
    off_t bytes;
};

static int newest_first(const void *left, const void *right) {
    const struct listed_file *a = left, *b = right;
    return (a->written < b->written) - (a->written > b->written);
}

static void prune(void) {
    char path[PATH_CAPACITY];
    DIR *folder = user_file_path(kernels, "", path) ? opendir(path) : NULL;
    if (!folder)
        return;
    ARRAY(struct listed_file) files = {0};
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat facts;
        size_t length = strlen(entry->d_name);
        if (strncmp(entry->d_name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0 ||
            partial_file_reap(dirfd(folder), entry->d_name, NULL) || length >= NAME_CAPACITY ||
            fstatat(dirfd(folder), entry->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        struct listed_file file = {.written = facts.st_mtime, .bytes = facts.st_size};
        memcpy(file.name, entry->d_name, length);
        if (!ARRAY_PUSH(&files, file))
            break;
    }
    if (files.count)
        qsort(files.items, (size_t)files.count, sizeof *files.items, newest_first);
    off_t total = 0;
    for (int i = 0; i < files.count; i++) {
        total += files.items[i].bytes;
        if (total > FOLDER_LIMIT)
            unlinkat(dirfd(folder), files.items[i].name, 0);
    }
    free(files.items);
    closedir(folder);
}

/* Prunes at a process's first store, and now and then after that. */
static bool store(char *path, const void *content, size_t bytes) {
    static atomic_size_t stored;
    size_t before = atomic_fetch_add(&stored, bytes);
    if (before == 0 || before / BYTES_BETWEEN_PRUNINGS != (before + bytes) / BYTES_BETWEEN_PRUNINGS)
        prune();
    return bytes <= LARGEST_USER_FILE && user_file_write(path, content, bytes, false) == 0;
}

void *disk_cache_load(const char *key, size_t *bytes) {
    char path[PATH_CAPACITY];
    size_t size = 0, key_bytes = strlen(key) + 1, head = CHECKSUM_BYTES + key_bytes;
    char *content = path_for_key(key, "bin", path) ? user_file_read(path, &size) : NULL;
    if (content && size > head) {
        uint64_t checksum = hash_bytes(content + CHECKSUM_BYTES, size - CHECKSUM_BYTES);
        if (memcmp(content, &checksum, CHECKSUM_BYTES) == 0 &&
            memcmp(content + CHECKSUM_BYTES, key, key_bytes) == 0) {
            *bytes = size - head;
            return memmove(content, content + head, *bytes);
        }
    }
    free(content);
    return NULL;
}

void disk_cache_store(const char *key, const void *value, size_t bytes) {
    char path[PATH_CAPACITY];
    size_t key_bytes = strlen(key) + 1, head = CHECKSUM_BYTES + key_bytes;
    char *content = path_for_key(key, "bin", path) ? malloc(head + bytes) : NULL;
    if (!content)
        return;
    memcpy(content + CHECKSUM_BYTES, key, key_bytes);
    memcpy(content + head, value, bytes);
    uint64_t checksum = hash_bytes(content + CHECKSUM_BYTES, key_bytes + bytes);
    memcpy(content, &checksum, CHECKSUM_BYTES);
    store(path, content, head + bytes);
    free(content);
}

bool disk_cache_store_log(const char *text, char path[PATH_CAPACITY]) {
    return path_for_key(text, "log", path) && store(path, text, strlen(text));
}
