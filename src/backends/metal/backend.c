#include "backends/metal/metal.h"

#include <stdlib.h>

enum { STORAGE_SHARED = 0, STORAGE_PRIVATE = 32 };

extern const char embedded_metal_prelude[];

/* On a card, shared memory is the host's, and kernels would reach it across the bus. */
static ag_status allocate(struct gpu *gpu, int64_t bytes, char **mapped, struct memory **memory) {
    struct metal *metal = (struct metal *)gpu;
    AUTORELEASE_POOL;
    struct metal_buffer *allocation = calloc(1, sizeof *allocation);
    if (!allocation)
        return FAIL_HOST_MEMORY();
    allocation->buffer = SEND(metal->device, new_buffer, (NSUInteger)bytes,
                              mapped || metal->unified_memory ? STORAGE_SHARED : STORAGE_PRIVATE);
    if (!allocation->buffer) {
        free(allocation);
        return FAIL(AG_OUT_OF_MEMORY, "the GPU is out of memory");
    }
    if (metal->unified_memory)
        allocation->memory.mapped = SEND(allocation->buffer, contents);
    if (mapped)
        *mapped = SEND(allocation->buffer, contents);
    *memory = &allocation->memory;
    return AG_OK;
}

/* A command buffer keeps the buffers that it uses alive. */
static void free_memory(struct gpu *gpu, struct memory *memory) {
    (void)gpu;
    AUTORELEASE_POOL;
    SEND(((struct metal_buffer *)memory)->buffer, release);
    free(memory);
}

static void close_backend(struct gpu *gpu) {
    struct metal *metal = (struct metal *)gpu;
    AUTORELEASE_POOL;
    metal_destroy_commands(metal);
    SEND(metal->device, release);
    free(metal);
}

static const struct gpu_functions gpu_functions = {
    .allocate = allocate,
    .free = free_memory,
    .compile = metal_compile,
    .destroy = metal_destroy,
    .begin = metal_begin,
    .dispatch = metal_dispatch,
    .copy = metal_copy,
    .barrier = metal_barrier,
    .commit = metal_commit,
    .await = metal_await,
    .close = close_backend,
};

ag_status metal_open(struct backend_request *request, struct backend **opened) {
    TRY(objc_load());
    AUTORELEASE_POOL;
    struct metal *metal = calloc(1, sizeof *metal);
    if (!metal)
        return FAIL_HOST_MEMORY();
    metal->gpu.functions = &gpu_functions;
    metal->gpu.prelude = embedded_metal_prelude;
    metal->gpu.libraries[KIND_MATMUL] = &mps_library;
    metal->gpu.backend.submits_dearly = true;
    ag_status status = metal_open_device(metal, request);
    if (status == AG_OK)
        status = metal_create_commands(metal);
    return gpu_open(&metal->gpu, status, opened);
}
