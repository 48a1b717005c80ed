#include "backends/gpu/parts.h"

#include "base/arithmetic.h"
#include "base/disk_cache.h"
#include "base/pool.h"
#include "base/system.h"
#include "base/trace.h"
#include "kernels/source.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_COMPILER_THREADS = 16 };

struct compilation {
    struct gpu *gpu;
    struct kernel **kernels;
};

struct kernel *kernel_acquire(struct gpu *gpu, const struct form *form) {
    size_t bytes = form_bytes(form);
    struct kernel *kernel = (struct kernel *)table_find(&gpu->kernels, form, bytes);
    if (!kernel) {
        kernel = calloc(1, sizeof *kernel + bytes);
        if (!kernel)
            return NULL;
        kernel->entry.key = memcpy(kernel + 1, form, bytes);
        kernel->entry.key_bytes = bytes;
        table_insert(&gpu->kernels, &kernel->entry);
        gpu->untried_kernels++;
    }
    kernel->users++;
    return kernel;
}

static bool is_untried(const struct kernel *kernel) { return !kernel->program && !kernel->refusal; }

void kernels_evict(struct gpu *gpu, int remaining) {
    for (struct table_entry *entry = gpu->kernels.oldest, *newer;
         entry && gpu->kernels.count > remaining; entry = newer) {
        newer = entry->newer;
        struct kernel *kernel = (struct kernel *)entry;
        if (kernel->users)
            continue;
        gpu->untried_kernels -= is_untried(kernel);
        table_remove(&gpu->kernels, entry);
        if (kernel->program)
            gpu->functions->destroy(gpu, kernel->program);
        free(kernel->refusal);
        free(kernel);
    }
}

/* A compiler's log runs to pages, so it goes to a file, with the source that it speaks of. */
static void keep_refusal(struct kernel *kernel, struct text *log, const char *source) {
    text_append(log, "\n%s\n\n%s", ag_error_message(), source);
    char path[PATH_CAPACITY];
    if (!log->failed && disk_cache_store_log(log->characters.items, path))
        set_error_message("the log is in %s", path);
    kernel->refusal = malloc(sizeof *kernel->refusal);
    if (kernel->refusal)
        failure_capture(kernel->refusal, AG_DEVICE_FAILURE);
}

/* A kernel for which memory ran out stays untried. */
static void compile_one(void *context, int64_t task, int thread) {
    (void)thread;
    struct compilation *compilation = context;
    struct gpu *gpu = compilation->gpu;
    struct kernel *kernel = compilation->kernels[task];
    struct form form;
    memcpy(&form, kernel->entry.key, kernel->entry.key_bytes);
    double start = clock_seconds();
    struct text source = {0}, log = {0};
    source_write(&source, gpu->prelude, &gpu->limits, &form);
    ag_status status = source.failed
                           ? AG_OUT_OF_MEMORY
                           : gpu->functions->compile(gpu, source.characters.items,
                                                     form.capabilities, &log, &kernel->program);
    if (status != AG_OK && status != AG_OUT_OF_MEMORY)
        keep_refusal(kernel, &log, source.characters.items);
    gpu->backend.compiles++;
    trace_write(&(struct span){"compile", "compile", start, clock_seconds()});
    text_free(&source);
    text_free(&log);
}

ag_status kernels_compile(struct gpu *gpu) {
    if (gpu->untried_kernels == 0)
        return AG_OK;
    struct compilation compilation = {
        gpu, calloc((size_t)gpu->untried_kernels, sizeof(struct kernel *))};
    if (!compilation.kernels)
        return FAIL_HOST_MEMORY();
    int count = 0;
    for (struct table_entry *entry = gpu->kernels.newest; entry; entry = entry->older)
        if (is_untried((struct kernel *)entry))
            compilation.kernels[count++] = (struct kernel *)entry;

    struct pool *pool = NULL;
    ag_status status = pool_create(
        (int)clamped(processor_count(), 1, smaller(count, MAX_COMPILER_THREADS)), &pool);
    if (status == AG_OK)
        pool_run(pool, count, compile_one, &compilation);
    pool_destroy(pool);
    for (int i = 0; i < count; i++)
        gpu->untried_kernels -= !is_untried(compilation.kernels[i]);
    free(compilation.kernels);
    return status == AG_OK && gpu->untried_kernels
               ? FAIL(AG_OUT_OF_MEMORY, "out of memory while compiling a kernel")
               : status;
}
