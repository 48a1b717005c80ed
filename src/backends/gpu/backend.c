#include "backends/gpu/parts.h"

static int splits(const struct backend *backend, const struct operation *operation,
                  const struct summation *summation, bool down_columns) {
    return splits_for(&((const struct gpu *)backend)->limits, backend->capabilities, operation,
                      summation, down_columns);
}

static bool claims(const struct backend *backend, const struct operation *operation,
                   const struct summation *summation, const struct layout *left,
                   const struct layout *right) {
    const struct gpu *gpu = (const struct gpu *)backend;
    const struct gpu_library *library = library_for(gpu, operation);
    if (!(backend->capabilities & CAN(LIBRARY)) || !library)
        return false;
    double multiplications = (double)summation->batches * (double)summation->rows *
                             (double)summation->columns * (double)summation->depth;
    if (backend->capabilities & dtypes[operation->dtype].matrix_units)
        multiplications /= backend->profile.matrix_unit_gain;
    return multiplications <= gpu->most_library_multiplications &&
           library->claims(gpu, operation, summation, left, right);
}

static int64_t budget(struct backend *backend, int64_t held) {
    struct gpu *gpu = (struct gpu *)backend;
    int64_t spare;
    return gpu->functions->measure_spare && gpu->functions->measure_spare(gpu, &spare)
               ? held + spare
               : backend->memory_bytes;
}

static ag_status allocate(struct backend *backend, enum place place, int64_t bytes,
                          struct memory **memory) {
    struct gpu *gpu = (struct gpu *)backend;
    char *mapped;
    TRY(gpu->functions->allocate(gpu, bytes, place == ON_HOST ? &mapped : NULL, memory));
    (*memory)->place = place;
    return AG_OK;
}

static ag_status allocate_mapped(struct backend *backend, int64_t bytes, char **mapped,
                                 struct memory **memory) {
    struct gpu *gpu = (struct gpu *)backend;
    TRY(gpu->functions->allocate(gpu, bytes, mapped, memory));
    (*memory)->place = ON_DEVICE; /* kernels touch too little of it to be slowed */
    return AG_OK;
}

static void free_memory(struct backend *backend, struct memory *memory) {
    struct gpu *gpu = (struct gpu *)backend;
    gpu->functions->free(gpu, memory);
}

static void close_backend(struct backend *backend) {
    struct gpu *gpu = (struct gpu *)backend;
    kernels_evict(gpu, 0);
    commands_destroy(gpu);
    if (gpu->host)
        gpu->host->functions->close(gpu->host);
    gpu->functions->close(gpu);
}

static const struct backend_functions backend_functions = {
    .splits = splits,
    .claims = claims,
    .budget = budget,
    .allocate = allocate,
    .allocate_mapped = allocate_mapped,
    .free = free_memory,
    .prepare = gpu_prepare,
    .discard = gpu_discard,
    .launch = gpu_launch,
    .upload = gpu_upload,
    .download = gpu_download,
    .copy = gpu_copy,
    .barrier = gpu_barrier,
    .submit = gpu_submit,
    .wait = gpu_wait,
    .close = close_backend,
};

ag_status gpu_open(struct gpu *gpu, ag_status status, struct backend **opened) {
    gpu->backend.functions = &backend_functions;
    gpu->limits.profile = &gpu->backend.profile;
    gpu->longest_seconds = 0.25; /* a prediction may be out by half */
    if (status == AG_OK)
        status = commands_create(gpu);
    if (status == AG_OK)
        *opened = &gpu->backend;
    else
        close_backend(&gpu->backend);
    return status;
}
