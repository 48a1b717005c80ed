#include "backends/backends.h"
#include "backends/cpu/machine.h"
#include "base/arithmetic.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct host_memory {
    struct memory memory;
    char *bytes;
};

char *cpu_memory_bytes(struct memory *memory) { return ((struct host_memory *)memory)->bytes; }

static char *pointer_of(struct binding binding) {
    return binding.memory ? cpu_memory_bytes(binding.memory) + binding.offset : NULL;
}

static int splits(const struct backend *backend, const struct operation *operation,
                  const struct layout *const *operands) {
    if (operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT && operation->dtype != AG_FLOAT64) {
        struct summation sizes = contraction_summation(operation, operands[0], operands[2]);
        return conv_splits((const struct cpu *)backend, &sizes);
    }
    if (operation->primitive != PRIMITIVE_REDUCE)
        return 1;
    int64_t rows = layout_count(operands[1]);
    return reduction_splits(&(struct summation){1, rows, 1, layout_count(operands[0]) / rows},
                            reduces_down_columns(operands[0], operation->dimensions));
}

/* BLAS works a block at a time here, so it needs no product to itself. */
static bool claims(const struct backend *backend, const struct operation *operation,
                   const struct layout *operands) {
    (void)backend, (void)operation, (void)operands;
    return false;
}

/* The system does its own paging. */
static int64_t budget(struct backend *backend, int64_t held) {
    (void)backend, (void)held;
    return INT64_MAX;
}

static ag_status allocate(struct backend *backend, enum place place, int64_t bytes,
                          struct memory **memory) {
    (void)backend;
    struct host_memory *host = malloc(sizeof *host);
    char *start = host ? aligned_alloc(MEMORY_ALIGNMENT, (size_t)bytes) : NULL;
    if (!start) {
        free(host);
        return FAIL_HOST_MEMORY();
    }
    *host = (struct host_memory){{(uintptr_t)start, place}, start};
    *memory = &host->memory;
    return AG_OK;
}

static ag_status allocate_mapped(struct backend *backend, int64_t bytes, char **mapped,
                                 struct memory **memory) {
    TRY(allocate(backend, ON_DEVICE, bytes, memory));
    *mapped = cpu_memory_bytes(*memory);
    return AG_OK;
}

static void free_memory(struct backend *backend, struct memory *memory) {
    (void)backend;
    free(((struct host_memory *)memory)->bytes);
    free(memory);
}

static ag_status prepare(struct backend *backend, struct preparation *const *preparations,
                         int count) {
    (void)backend;
    for (int i = 0; i < count; i++) {
        if (!preparations[i]->launcher)
            preparations[i]->launcher = machine_prepare(preparations[i]->group);
        if (!preparations[i]->launcher)
            return FAIL_HOST_MEMORY();
    }
    return AG_OK;
}

static void discard(struct backend *backend, void *launcher) {
    (void)backend;
    free(launcher);
}

ag_status workspace_reserve(struct workspace *workspace, int64_t bytes) {
    if (workspace->capacity >= bytes)
        return AG_OK;
    bytes = round_up(bytes, MEMORY_ALIGNMENT);
    free(workspace->bytes);
    workspace->bytes = aligned_alloc(MEMORY_ALIGNMENT, (size_t)bytes);
    workspace->capacity = workspace->bytes ? bytes : 0;
    return workspace->bytes ? AG_OK : FAIL_HOST_MEMORY();
}

ag_status job_run(const struct job *job, int64_t tasks, int64_t scratch_bytes, pool_task *task,
                  void *context) {
    struct cpu *cpu = job->cpu;
    for (int thread = 0; thread < (tasks == 1 ? 1 : cpu->threads); thread++)
        TRY(workspace_reserve(&cpu->workspaces[thread],
                              job->launcher->machine_bytes + scratch_bytes));
    pool_run(cpu->pool, tasks, task, context);
    return AG_OK;
}

static ag_status launch(struct backend *backend, void *prepared, const struct binding *operands,
                        const union scalar *scalars) {
    static ag_status (*const runners[])(const struct job *) = {
#define PRIMITIVE(name, kind, opaque_inputs, axes, result, template)                               \
    [PRIMITIVE_##name] = run_##template,
#include "ir/primitives.def"
    };
    const struct launcher *launcher = prepared;
    struct job job = {(struct cpu *)backend, launcher, launcher->group, scalars, {0}};
    for (int i = 0; i < job.group->operand_count; i++)
        job.addresses[i] = pointer_of(operands[i]);
    enum primitive primitive = job.group->operation.primitive;
    backend->kernels++;
    if (job.group->layout_count)
        TRY(widen_inputs(&job));
    if (is_contraction(primitive) && job.group->operation.dtype == AG_FLOAT64)
        return run_in_float64(&job);
    return runners[primitive](&job);
}

static ag_status upload(struct backend *backend, struct binding target, const void *source,
                        int64_t bytes) {
    (void)backend;
    memcpy(((struct host_memory *)target.memory)->bytes + target.offset, source, (size_t)bytes);
    return AG_OK;
}

static ag_status download(struct backend *backend, void *target, struct binding source,
                          int64_t bytes) {
    (void)backend;
    memcpy(target, ((struct host_memory *)source.memory)->bytes + source.offset, (size_t)bytes);
    return AG_OK;
}

static ag_status copy(struct backend *backend, struct binding target, struct binding source,
                      int64_t bytes) {
    return upload(backend, target, cpu_memory_bytes(source.memory) + source.offset, bytes);
}

static void barrier(struct backend *backend) { (void)backend; }

static ag_status already_done(struct backend *backend) {
    (void)backend;
    return AG_OK;
}

static ag_status submit(struct backend *backend, struct interval *timing) {
    (void)timing;
    return already_done(backend);
}

static void close_backend(struct backend *backend) {
    struct cpu *cpu = (struct cpu *)backend;
    pool_destroy(cpu->pool);
    for (int thread = 0; thread < cpu->threads; thread++)
        free(cpu->workspaces[thread].bytes);
    free(cpu->widened.bytes);
    free(cpu);
}

static const struct backend_functions backend_functions = {
    .splits = splits,
    .claims = claims,
    .budget = budget,
    .allocate = allocate,
    .allocate_mapped = allocate_mapped,
    .free = free_memory,
    .prepare = prepare,
    .discard = discard,
    .launch = launch,
    .upload = upload,
    .download = download,
    .copy = copy,
    .barrier = barrier,
    .submit = submit,
    .wait = already_done,
    .close = close_backend,
};

static const struct cpu_loops *best_loops(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return __builtin_cpu_supports("avx512f") ? &loops_avx512 : &loops_avx2;
#endif
    return &loops_baseline;
}

ag_status cpu_open(struct backend_request *request, struct backend **opened) {
    if (request->number != 0)
        return FAIL(AG_UNAVAILABLE, "there is one CPU device");
    request->found = true;
    int threads = (int)smaller(processor_count(), POOL_MAX_THREADS);
    TRY(environment_integer("ANYGPU_THREADS", 1, POOL_MAX_THREADS, &threads));
    struct cpu *cpu = calloc(1, sizeof *cpu);
    ag_status status = cpu ? pool_create(threads, &cpu->pool) : FAIL_HOST_MEMORY();
    if (status != AG_OK) {
        free(cpu);
        return status;
    }
    cpu->threads = threads;
    cpu->loops = best_loops();
    cpu->backend.functions = &backend_functions;
    cpu->backend.profile = *profile_of(FAMILY_CPU);
    cpu->backend.runs_on_host = cpu->backend.shares_host_memory = true;
    cpu->backend.capabilities = CAN(INT64) | CAN(FLOAT64);
    cpu->backend.max_operands = MAX_GROUP_OPERANDS;
    cpu->backend.memory_bytes = cpu->backend.largest_allocation = host_memory_bytes();
    snprintf(cpu->backend.description, sizeof cpu->backend.description, "%d thread%s, %s", threads,
             threads == 1 ? "" : "s", cpu->loops->name);
    *opened = &cpu->backend;
    return AG_OK;
}
