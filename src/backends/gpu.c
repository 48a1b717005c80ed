#include "backends/gpu.h"

#include "base/arithmetic.h"
#include "base/pool.h"
#include "base/system.h"
#include "kernels/parameters.h"
#include "kernels/source.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_KERNELS = 2048, MAX_GRID_SIDE = 65535, MAX_COMPILER_THREADS = 16 };

struct kernel {
    struct table_entry entry; /* its key is the used part of a form, owned */
    void *program;            /* NULL until it is compiled */
    int launchers;
};

struct launcher {
    const struct group *group;
    struct kernel *kernel;
    uint32_t grid[2];
    size_t parameter_bytes;
    uint64_t parameters[];
};

/* The kernels that a plan is missing. */
struct compilation {
    struct gpu *gpu;
    ARRAY(struct kernel *) kernels;
    atomic_flag failed;
    struct failure failure;
};

int gpu_splits(const struct backend *backend, enum primitive primitive,
               const struct summation *summation, bool down_columns) {
    return splits_for(&((const struct gpu *)backend)->limits, primitive, summation, down_columns);
}

static void destroy_kernel(struct gpu *gpu, struct kernel *kernel) {
    table_remove(&gpu->kernels, &kernel->entry);
    if (kernel->program)
        gpu->functions->destroy(gpu, kernel->program);
    free(kernel);
}

static void evict_unused_kernels(struct gpu *gpu, int remaining) {
    for (struct table_entry *entry = gpu->kernels.oldest, *newer;
         entry && gpu->kernels.count > remaining; entry = newer) {
        newer = entry->newer;
        if (((struct kernel *)entry)->launchers == 0)
            destroy_kernel(gpu, (struct kernel *)entry);
    }
}

void gpu_destroy_kernels(struct gpu *gpu) { evict_unused_kernels(gpu, 0); }

static struct kernel *kernel_for(struct compilation *compilation, const struct form *form) {
    struct table *kernels = &compilation->gpu->kernels;
    size_t bytes = form_bytes(form);
    struct kernel *kernel = (struct kernel *)table_find(kernels, form, bytes);
    if (kernel)
        return kernel;
    kernel = ARRAY_RESERVE(&compilation->kernels, 1) ? calloc(1, sizeof *kernel + bytes) : NULL;
    if (!kernel)
        return NULL;
    kernel->entry.key = memcpy(kernel + 1, form, bytes);
    kernel->entry.key_bytes = bytes;
    table_insert(kernels, &kernel->entry);
    compilation->kernels.items[compilation->kernels.count++] = kernel;
    return kernel;
}

/* The most that one thread may have to loop, where the work cannot be split. */
static int64_t unsplit_rounds(const struct group *group) {
    const struct operation *operation = &group->operation;
    if (operation->primitive == PRIMITIVE_SCATTER_ADD)
        return layout_count(&group->anchor_inputs[0]);
    return is_pool(operation->primitive)
               ? (int64_t)operation->window.size[0] * (operation->window.size[1] + 2)
               : 0;
}

static ag_status create_launcher(struct compilation *compilation, struct preparation *preparation) {
    const struct gpu_limits *limits = &compilation->gpu->limits;
    const struct group *group = preparation->group;
    struct form form;
    struct grid grid;
    form_choose(group, limits, &form, &grid);
    if (limits->longest_loop && unsplit_rounds(group) > limits->longest_loop)
        return FAIL(AG_UNAVAILABLE, "this driver cannot loop over so large a window or index");
    size_t bytes = parameters_bytes(&form);
    if (bytes > MAX_PARAMETER_BYTES || grid.workgroups > (int64_t)MAX_GRID_SIDE * MAX_GRID_SIDE)
        return FAIL(AG_UNAVAILABLE, "the work is too large for one kernel");

    struct launcher *launcher = malloc(sizeof *launcher + bytes);
    struct kernel *kernel = launcher ? kernel_for(compilation, &form) : NULL;
    if (!kernel) {
        free(launcher);
        return FAIL_HOST_MEMORY();
    }
    int64_t height = divide_up(grid.workgroups, MAX_GRID_SIDE);
    *launcher = (struct launcher){
        group, kernel, {(uint32_t)divide_up(grid.workgroups, height), (uint32_t)height}, bytes};
    parameters_write_sizes(launcher->parameters, group, &form, &grid);
    kernel->launchers++;
    preparation->launcher = launcher;
    return AG_OK;
}

static void note_failure(struct compilation *compilation, ag_status status) {
    if (status != AG_OK && !atomic_flag_test_and_set(&compilation->failed))
        failure_capture(&compilation->failure, status);
}

static void compile_one(void *context, int64_t task, int thread) {
    (void)thread;
    struct compilation *compilation = context;
    struct gpu *gpu = compilation->gpu;
    struct kernel *kernel = compilation->kernels.items[task];
    struct form form;
    memcpy(&form, kernel->entry.key, kernel->entry.key_bytes);
    struct text source = {0};
    source_write(&source, gpu->prelude, &form);
    note_failure(compilation, source.failed ? FAIL_HOST_MEMORY()
                                            : gpu->functions->compile(gpu, source.characters.items,
                                                                      &kernel->program));
    gpu->backend.compiles++;
    text_free(&source);
}

static void compile_all(struct compilation *compilation) {
    int count = compilation->kernels.count;
    struct pool *pool = NULL;
    note_failure(compilation, pool_create((int)clamped(processor_count(), 1,
                                                       smaller(count, MAX_COMPILER_THREADS)),
                                          &pool));
    if (pool)
        pool_run(pool, count, compile_one, compilation);
    pool_destroy(pool);
}

ag_status gpu_prepare(struct backend *backend, struct preparation *const *preparations, int count) {
    struct gpu *gpu = (struct gpu *)backend;
    if (gpu->kernels.count > MAX_KERNELS) {
        TRY(backend->functions->wait(backend));
        evict_unused_kernels(gpu, MAX_KERNELS / 2);
    }
    struct compilation compilation = {.gpu = gpu, .failed = ATOMIC_FLAG_INIT};
    for (int i = 0; i < count; i++)
        if (!preparations[i]->launcher)
            note_failure(&compilation, create_launcher(&compilation, preparations[i]));
    if (compilation.kernels.count)
        compile_all(&compilation);

    for (int i = 0; i < count; i++) {
        struct launcher *launcher = preparations[i]->launcher;
        if (launcher && !launcher->kernel->program) {
            gpu_discard(backend, launcher);
            preparations[i]->launcher = NULL;
        }
    }
    for (int i = 0; i < compilation.kernels.count; i++)
        if (!compilation.kernels.items[i]->program)
            destroy_kernel(gpu, compilation.kernels.items[i]);
    free(compilation.kernels.items);
    return compilation.failure.status == AG_OK ? AG_OK : failure_raise(&compilation.failure);
}

void gpu_discard(struct backend *backend, void *launcher) {
    (void)backend;
    ((struct launcher *)launcher)->kernel->launchers--;
    free(launcher);
}

ag_status gpu_launch(struct backend *backend, void *prepared, const struct binding *operands,
                     const union scalar *scalars) {
    struct gpu *gpu = (struct gpu *)backend;
    struct launcher *launcher = prepared;
    parameters_write_head(launcher->parameters, launcher->group, gpu->fault_address, operands,
                          scalars);
    return gpu->functions->dispatch(gpu, launcher->kernel->program, launcher->parameters,
                                    launcher->parameter_bytes, launcher->grid);
}
