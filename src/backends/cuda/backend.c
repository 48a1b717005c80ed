/* Commands go to one stream, which runs them in order. */
#include "backends/cuda/cuda.h"

#include <stdlib.h>

/* From the driver's interface. */
enum { HOST_MEMORY_MAPPED = 2, EVENT_UNTIMED = 2 };

struct allocation {
    struct memory memory;
    void *mapped;
};

static void give_back(struct cuda *cuda, const struct allocation *allocation) {
    if (allocation->mapped)
        CUDA_CLEAN_UP(cuda, cuMemFreeHost, allocation->mapped);
    else
        CUDA_CLEAN_UP(cuda, cuMemFree, allocation->memory.address);
}

static bool measure_spare(struct gpu *gpu, int64_t *bytes) {
    struct cuda *cuda = (struct cuda *)gpu;
    size_t spare = 0, total;
    bool told = IN_CONTEXT(cuda, cuda->cuMemGetInfo(&spare, &total)) == 0;
    *bytes = (int64_t)spare;
    return told;
}

/* Addresses are unified, so kernels reach mapped memory by the host's own. */
static ag_status allocate(struct gpu *gpu, int64_t bytes, char **mapped, struct memory **memory) {
    struct cuda *cuda = (struct cuda *)gpu;
    struct allocation made = {0};
    if (mapped) {
        TRY(CUDA_CALL(cuda, cuMemHostAlloc, &made.mapped, (size_t)bytes, HOST_MEMORY_MAPPED));
        made.memory.address = (uintptr_t)made.mapped;
        *mapped = made.mapped;
    } else {
        TRY(CUDA_CALL(cuda, cuMemAlloc, &made.memory.address, (size_t)bytes));
    }
    struct allocation *kept = malloc(sizeof *kept);
    if (!kept) {
        give_back(cuda, &made);
        return FAIL_HOST_MEMORY();
    }
    *kept = made;
    *memory = &kept->memory;
    return AG_OK;
}

static void free_memory(struct gpu *gpu, struct memory *memory) {
    give_back((struct cuda *)gpu, (struct allocation *)memory);
    free(memory);
}

static void unload(struct cuda *cuda, struct program *program) {
    if (program->module)
        CUDA_CLEAN_UP(cuda, cuModuleUnload, program->module);
    free(program);
}

static void destroy(struct gpu *gpu, void *program) {
    cuda_forget_graphs((struct cuda *)gpu);
    unload((struct cuda *)gpu, program);
}

static ag_status load(struct cuda *cuda, const void *image, struct program *program) {
    void *module;
    TRY(CUDA_CALL(cuda, cuModuleLoadData, &module, image));
    program->module = module;
    return CUDA_CALL(cuda, cuModuleGetFunction, &program->function, module, "compute");
}

static ag_status compile(struct gpu *gpu, const char *source, capability_set used, struct text *log,
                         void **compiled) {
    (void)used;
    struct cuda *cuda = (struct cuda *)gpu;
    void *image;
    bool from_disk;
    TRY(nvrtc_compile(&cuda->nvrtc, source, log, &image, &from_disk));
    gpu->backend.disk_cache_hits += from_disk;
    struct program *program = calloc(1, sizeof *program);
    ag_status status = program ? load(cuda, image, program) : FAIL_HOST_MEMORY();
    free(image);
    if (status == AG_OK)
        *compiled = program;
    else if (program)
        unload(cuda, program);
    return status;
}

static void destroy_event(struct cuda *cuda, void *event) {
    if (event)
        CUDA_CLEAN_UP(cuda, cuEventDestroy, event);
}

/* Events are made on first use, when it is known whether they are to tell the time. */
static ag_status record(struct cuda *cuda, void **event) {
    if (!*event)
        TRY(CUDA_CALL(cuda, cuEventCreate, event, cuda->gpu.backend.timed ? 0 : EVENT_UNTIMED));
    return CUDA_CALL(cuda, cuEventRecord, *event, cuda->stream);
}

static ag_status begin(struct gpu *gpu) {
    struct cuda *cuda = (struct cuda *)gpu;
    if (cuda->ends_are_timed[gpu->current] != gpu->backend.timed) {
        destroy_event(cuda, cuda->ended[gpu->current]);
        cuda->ended[gpu->current] = NULL;
        cuda->ends_are_timed[gpu->current] = gpu->backend.timed;
    }
    if (!gpu->backend.timed)
        return AG_OK;
    if (!cuda->opened)
        TRY(record(cuda, &cuda->opened));
    return record(cuda, &cuda->begun[gpu->current]);
}

static ag_status copy(struct gpu *gpu, struct binding target, struct binding source,
                      int64_t bytes) {
    struct cuda *cuda = (struct cuda *)gpu;
    TRY(cuda_launch_held_kernels(cuda));
    return CUDA_CALL(cuda, cuMemcpyAsync, binding_address(target), binding_address(source),
                     (size_t)bytes, cuda->stream);
}

static void barrier(struct gpu *gpu) { ((struct cuda *)gpu)->launches.after_barrier = true; }

static ag_status commit(struct gpu *gpu) {
    struct cuda *cuda = (struct cuda *)gpu;
    TRY(cuda_launch_held_kernels(cuda));
    return record(cuda, &cuda->ended[gpu->current]);
}

static ag_status await(struct gpu *gpu, int submission, struct interval *timing) {
    struct cuda *cuda = (struct cuda *)gpu;
    void *begun = cuda->begun[submission], *ended = cuda->ended[submission];
    TRY(CUDA_CALL(cuda, cuEventSynchronize, ended));
    if (!timing)
        return AG_OK;
    float before, during;
    TRY(CUDA_CALL(cuda, cuEventElapsedTime, &before, cuda->opened, begun));
    TRY(CUDA_CALL(cuda, cuEventElapsedTime, &during, begun, ended));
    *timing = (struct interval){before * 1e-3, before * 1e-3 + during * 1e-3};
    return AG_OK;
}

static void close_device(struct gpu *gpu) {
    struct cuda *cuda = (struct cuda *)gpu;
    cudnn_close(cuda);
    cublas_close(cuda);
    destroy_event(cuda, cuda->opened);
    for (int i = 0; i < SUBMISSION_COUNT; i++) {
        destroy_event(cuda, cuda->begun[i]);
        destroy_event(cuda, cuda->ended[i]);
    }
    if (cuda->stream)
        CUDA_CLEAN_UP(cuda, cuStreamDestroy, cuda->stream);
    if (cuda->context)
        cuda->cuDevicePrimaryCtxRelease(cuda->device);
    free(cuda);
}

static const struct gpu_functions gpu_functions = {
    .measure_spare = measure_spare,
    .allocate = allocate,
    .free = free_memory,
    .compile = compile,
    .destroy = destroy,
    .begin = begin,
    .dispatch = cuda_hold_kernel,
    .copy = copy,
    .barrier = barrier,
    .commit = commit,
    .await = await,
    .close = close_device,
};

ag_status cuda_open(struct backend_request *request, struct backend **opened) {
    struct cuda *cuda = calloc(1, sizeof *cuda);
    if (!cuda)
        return FAIL_HOST_MEMORY();
    cuda->gpu.functions = &gpu_functions;
    ag_status status = cuda_open_device(cuda, request);
    if (status == AG_OK) {
        cublas_open(cuda);
        cudnn_open(cuda);
    }
    return gpu_open(&cuda->gpu, status, opened);
}
