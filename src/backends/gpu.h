/* The half of a GPU back end that no driver differs in: choosing, generating and caching kernels,
 * and filling their parameters. A back end embeds `struct gpu` first, and puts the gpu_ functions
 * below in its table. */
#ifndef ANYGPU_BACKENDS_GPU_H
#define ANYGPU_BACKENDS_GPU_H

#include "base/table.h"
#include "ir/backend.h"
#include "kernels/tiling.h"

struct gpu {
    struct backend backend;
    const struct gpu_functions *functions;
    const char *prelude;
    struct gpu_limits limits;
    uint64_t fault_address; /* of a 32-bit word that the host can read */
    struct table kernels;
};

struct gpu_functions {
    /* May be called from several threads at once. */
    ag_status (*compile)(struct gpu *, const char *source, void **program);
    /* The device is idle when this is called. */
    void (*destroy)(struct gpu *, void *program);
    /* Copies the parameters. The kernel's WORKGROUP counts along grid[0], then grid[1]. */
    ag_status (*dispatch)(struct gpu *, void *program, const void *parameters, size_t bytes,
                          const uint32_t grid[2]);
};

int gpu_splits(const struct backend *backend, enum primitive primitive,
               const struct summation *summation, bool down_columns);
ag_status gpu_prepare(struct backend *backend, struct preparation *const *preparations, int count);
void gpu_discard(struct backend *backend, void *launcher);
ag_status gpu_launch(struct backend *backend, void *launcher, const struct binding *operands,
                     const union scalar *scalars);

/* The device is idle, and every launcher has been discarded. */
void gpu_destroy_kernels(struct gpu *gpu);

#endif
