#include "backends/gpu/parts.h"

#include "base/arithmetic.h"

#include <string.h>

/* Each member gets the widest one's grid, so this bounds the workgroups that have nothing to do. */
enum { MOST_WIDENING = 4, FEW_WORKGROUPS = 64 };

static bool may_join(const struct gpu *gpu, const struct dispatch *member) {
    const struct bundle *bundle = &gpu->bundle;
    const struct dispatch *whole = &bundle->dispatch;
    return whole->program == member->program && !gpu->barrier_due &&
           whole->grid[2] * member->parameter_bytes < whole->parameter_bytes &&
           whole->grid[1] == member->grid[1] &&
           larger(whole->grid[0], member->grid[0]) <=
               larger(FEW_WORKGROUPS, MOST_WIDENING * smaller(bundle->narrowest, member->grid[0]));
}

static ag_status bundle_open(struct gpu *gpu, const struct dispatch *first) {
    struct bundle *bundle = &gpu->bundle;
    size_t bytes = BUNDLE_BYTES - BUNDLE_BYTES % first->parameter_bytes;
    int64_t place;
    TRY(commands_start_kernel(gpu, bytes, &place));
    gpu->backend.kernels++;
    bundle->dispatch = (struct dispatch){first->program, {first->grid[0], first->grid[1], 0},
                                         first->threads, memset(bundle->parameters, 0, bytes),
                                         bytes,          place};
    bundle->narrowest = first->grid[0];
    return AG_OK;
}

ag_status bundle_add(struct gpu *gpu, const struct dispatch *member) {
    struct bundle *bundle = &gpu->bundle;
    if (!may_join(gpu, member))
        TRY(bundle_open(gpu, member));
    uint32_t *grid = bundle->dispatch.grid;
    memcpy(bundle->parameters + grid[2]++ * member->parameter_bytes, member->parameters,
           member->parameter_bytes);
    grid[0] = (uint32_t)larger(grid[0], member->grid[0]);
    bundle->narrowest = (uint32_t)smaller(bundle->narrowest, member->grid[0]);
    return AG_OK;
}

ag_status bundle_close(struct gpu *gpu) {
    struct dispatch *whole = &gpu->bundle.dispatch;
    if (!whole->program)
        return AG_OK;
    ag_status status = break_on_failure(gpu, gpu->functions->dispatch(gpu, whole));
    whole->program = NULL;
    return status;
}
