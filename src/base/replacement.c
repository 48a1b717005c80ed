#include "base/replacement.h"

#include "base/arithmetic.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

static void check(struct replacement *replacement, bool succeeded) {
    if (!succeeded && !replacement->error)
        replacement->error = errno;
}

void replacement_begin(struct replacement *replacement, const char *path, unsigned permissions) {
    partial_files_sweep(path);
    replacement->path = path;
    replacement->error = 0;
    replacement->descriptor = partial_file_create(path, permissions, replacement->temporary);
    check(replacement, replacement->descriptor >= 0);
}

void replacement_write(struct replacement *replacement, const void *content, size_t bytes) {
    enum { LARGEST_WRITE = 1 << 30 };
    for (size_t done = 0; done < bytes && !replacement->error;) {
        ssize_t written = write(replacement->descriptor, (const char *)content + done,
                                (size_t)smaller((int64_t)(bytes - done), LARGEST_WRITE));
        check(replacement, written >= 0 || errno == EINTR);
        done += written > 0 ? (size_t)written : 0;
    }
}

/* Some file systems cannot, and the file is in place either way. */
static void flush_folder_of(char *path) {
    int folder = open(dirname(path), O_RDONLY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

int replacement_end(struct replacement *replacement, bool durable) {
    if (replacement->descriptor < 0)
        return replacement->error;
    if (durable && !replacement->error)
        check(replacement, fsync(replacement->descriptor) == 0);
    /* Closing reports late errors, but the lock must last until the file has its name. */
    int lock = fcntl(replacement->descriptor, F_DUPFD_CLOEXEC, 0);
    check(replacement, close(replacement->descriptor) == 0);
    if (!replacement->error)
        check(replacement, rename(replacement->temporary, replacement->path) == 0);
    if (lock >= 0)
        close(lock);
    if (replacement->error)
        unlink(replacement->temporary);
    else if (durable)
        flush_folder_of(replacement->temporary);
    return replacement->error;
}
