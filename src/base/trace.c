#include "base/trace.h"

#include "base/disk_cache.h"
#include "base/hash.h"
#include "base/system.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { BUFFERED_BYTES = 1 << 16, MAX_ROWS = 64, FIRST_DEVICE_ROW = 1000 };

atomic_bool trace_is_wanted;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these */
static struct {
    void (*listener)(const struct span *);
    bool is_open;
    int file;
    off_t written; /* up to the closing bracket */
    struct text buffered;
    double origin;
    int threads, devices;
    uint64_t device_hashes[MAX_ROWS];
} trace;

static void write_buffered(void) {
    struct text *text = &trace.buffered;
    size_t bytes = (size_t)text->characters.count;
    text_append(text, "\n]\n");
    size_t whole = (size_t)text->characters.count;
    if (text->failed ||
        pwrite(trace.file, text->characters.items, whole, trace.written) != (ssize_t)whole) {
        trace.is_open = false;
        trace_is_wanted = trace.listener;
        notice("the trace is cut short: %s", text->failed ? "out of memory" : strerror(errno));
    }
    trace.written += (off_t)bytes;
    text->characters.count = 0;
}

void trace_flush(void) {
    if (!tracing())
        return;
    pthread_mutex_lock(&lock);
    if (trace.is_open)
        write_buffered();
    pthread_mutex_unlock(&lock);
}

static void stop_in_child(void) {
    trace_is_wanted = trace.is_open = false;
    pthread_mutex_init(&lock, NULL);
}

/* Children inherit the variable, so one that finds the file in use adds its number to the name. */
static int open_exclusively(const char *path) {
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(file);
        char own[PATH_CAPACITY + 16];
        snprintf(own, sizeof own, "%s.%d", path, (int)getpid());
        file = open(own, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    }
    if (file >= 0 && ftruncate(file, 0) != 0) {
        close(file);
        return -1;
    }
    return file;
}

static ag_status start(const char *path) {
    trace.file = open_exclusively(path);
    if (trace.file < 0)
        return FAIL(AG_INVALID_ARGUMENT, "ANYGPU_TRACE: cannot write %s: %s", path,
                    strerror(errno));
    trace.origin = clock_seconds();
    text_append(&trace.buffered, "[\n{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\","
                                 "\"args\":{\"name\":\"anygpu\"}}");
    atexit(trace_flush);
    pthread_atfork(NULL, NULL, stop_in_child);
    trace_is_wanted = trace.is_open = true;
    return AG_OK;
}

ag_status trace_open(void) {
    const char *path = environment_text("ANYGPU_TRACE");
    pthread_mutex_lock(&lock);
    ag_status status = path && trace.origin == 0 ? start(path) : AG_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

static int thread_row(void) {
    static _Thread_local int row;
    if (!row)
        row = ++trace.threads;
    return row;
}

static int device_row(const char *device) {
    uint64_t hash = hash_bytes(device, strlen(device));
    int row = 0;
    while (row < trace.devices && trace.device_hashes[row] != hash)
        row++;
    if (row == trace.devices && row < MAX_ROWS) {
        trace.device_hashes[trace.devices++] = hash;
        text_append(
            &trace.buffered,
            ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%d,\"name\":\"thread_name\",\"args\":{\"name\":",
            FIRST_DEVICE_ROW + row);
        text_append_json(&trace.buffered, device);
        text_append(&trace.buffered, "}}");
    }
    return FIRST_DEVICE_ROW + row;
}

/* Without %f, whose decimal point is the locale's. */
static void append_microseconds(struct text *text, const char *key, double seconds) {
    long long nanoseconds = seconds > 0 ? (long long)(seconds * 1e9) : 0;
    text_append(text, ",\"%s\":%lld.%03lld", key, nanoseconds / 1000, nanoseconds % 1000);
}

static void write_span(const struct span *span) {
    struct text *text = &trace.buffered;
    int row = span->device ? device_row(span->device) : thread_row();
    text_append(text, ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%d,\"cat\":\"%s\",\"name\":", row,
                span->category);
    text_append_json(text, span->name);
    append_microseconds(text, "ts", span->start - trace.origin);
    append_microseconds(text, "dur", span->end - span->start);
    text_append(text, ",\"args\":{%s}}", span->arguments ? span->arguments : "");
    if (text->characters.count > BUFFERED_BYTES)
        write_buffered();
}

void trace_listen(void (*listener)(const struct span *)) {
    pthread_mutex_lock(&lock);
    trace.listener = listener;
    trace_is_wanted = trace.is_open || listener;
    pthread_mutex_unlock(&lock);
}

void trace_write(const struct span *span) {
    if (!tracing())
        return;
    pthread_mutex_lock(&lock);
    if (trace.listener)
        trace.listener(span);
    if (trace.is_open)
        write_span(span);
    pthread_mutex_unlock(&lock);
}
