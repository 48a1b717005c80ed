#include "backends/gpu/parts.h"

#include "base/arithmetic.h"
#include "base/hash.h"

#include <stdatomic.h>
#include <string.h>

static uint64_t fingerprint(const struct backend *backend, const struct operation *operation,
                            const struct layout *const *operands) {
    struct {
        struct operation operation;
        int64_t capabilities, profile_changes, layouts[3][1 + 2 * VOLUME_RANK];
    } key = {*operation, backend->capabilities, backend->profile_changes};
    for (int i = 0; i < 3; i++) {
        size_t bytes = (size_t)operands[i]->rank * sizeof(int64_t);
        key.layouts[i][0] = operands[i]->offset % RUN_BYTES;
        memcpy(&key.layouts[i][1], operands[i]->sizes, bytes);
        memcpy(&key.layouts[i][1 + VOLUME_RANK], operands[i]->strides, bytes);
    }
    return hash_bytes(&key, sizeof key);
}

/* The search among tiles takes longer than a small contraction does, so its answers are kept. */
static int remembered_splits(struct gpu *gpu, const struct operation *operation,
                             const struct layout *const *operands) {
    const uint64_t of_splits = (1 << 16) - 1;
    uint64_t hash = fingerprint(&gpu->backend, operation, operands);
    _Atomic uint64_t *place = &gpu->known_splits[hash % LENGTH(gpu->known_splits)];
    uint64_t known = atomic_load_explicit(place, memory_order_relaxed);
    if (known && (known ^ hash) <= of_splits)
        return (int)(known & of_splits);
    int splits =
        splits_of_contraction(&gpu->limits, gpu->backend.capabilities, operation, operands);
    if ((uint64_t)splits <= of_splits)
        atomic_store_explicit(place, (hash & ~of_splits) | (uint64_t)splits, memory_order_relaxed);
    return splits;
}

static int splits(const struct backend *backend, const struct operation *operation,
                  const struct layout *const *operands) {
    const struct gpu_limits *limits = &((const struct gpu *)backend)->limits;
    if (is_contraction(operation->primitive))
        return needs_no_splits(limits, operation, operands)
                   ? 1
                   : remembered_splits((struct gpu *)backend, operation, operands);
    if (is_attention(operation->primitive))
        return tile_attention(limits, backend->capabilities, operation, operands).splits;
    int64_t rows = layout_count(operands[1]);
    return splits_of_reduction(limits, rows, layout_count(operands[0]) / rows,
                               reduces_down_columns(operands[0], operation->dimensions));
}

static bool claims(const struct backend *backend, const struct operation *operation,
                   const struct layout *operands) {
    const struct gpu *gpu = (const struct gpu *)backend;
    const struct gpu_library *library = library_for(gpu, operation);
    if (!(backend->capabilities & CAN(LIBRARY)) || !library ||
        !(is_narrow_float(operation->dtype) ? backend->profile.library_16_bits
                                            : backend->profile.library_float32))
        return false;
    struct summation sizes = is_attention(operation->primitive)
                                 ? attention_summation(operation, &operands[0], &operands[2])
                                 : contraction_summation(operation, &operands[0], &operands[2]);
    double multiplications = count_multiplications(&sizes);
    if (is_narrow_float(operation->dtype) && backend_has_matrix_units(backend, operation->dtype))
        multiplications /= backend->profile.matrix_unit_gain;
    if (operation->dtype == AG_FLOAT64)
        multiplications *= backend->profile.float64_slowdown;
    return multiplications <= gpu->most_library_multiplications &&
           library->claims(gpu, operation, &sizes, operands);
}

bool gpu_repays_library(const struct gpu *gpu, const struct summation *sizes) {
    const struct profile *profile = &gpu->backend.profile;
    return smaller(smaller(sizes->rows, sizes->columns), sizes->depth) >=
               profile->library_matmul_side &&
           sizes->batches * sizes->rows * sizes->columns >=
               larger(profile->library_matmul_results,
                      profile->library_matmul_multiplications / sizes->depth);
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
