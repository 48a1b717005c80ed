#include "backends/gpu/parts.h"

#include "base/arithmetic.h"

#include <string.h>

/* Each member gets the widest one's grid, so the workgroups that have nothing to do are bounded. */
static bool may_join(const struct gpu *gpu, const struct dispatch *member) {
    const struct multi_tensor_launch *held = &gpu->held;
    const struct dispatch *whole = &held->dispatch;
    const struct profile *profile = &gpu->backend.profile;
    return whole->program == member->program && !gpu->barrier_due &&
           whole->grid[2] * member->parameter_bytes < whole->parameter_bytes &&
           whole->grid[1] == member->grid[1] &&
           larger(whole->grid[0], member->grid[0]) <=
               larger(profile->multi_tensor_few_workgroups,
                      profile->multi_tensor_widening * smaller(held->narrowest, member->grid[0]));
}

static ag_status multi_tensor_open(struct gpu *gpu, const struct dispatch *first) {
    struct multi_tensor_launch *held = &gpu->held;
    size_t bytes = MULTI_TENSOR_BYTES - MULTI_TENSOR_BYTES % first->parameter_bytes;
    int64_t place;
    TRY(commands_start_kernel(gpu, bytes, &place));
    gpu->backend.kernels++;
    held->dispatch = (struct dispatch){first->program, {first->grid[0], first->grid[1], 0},
                                       first->threads, memset(held->parameters, 0, bytes),
                                       bytes,          place};
    held->narrowest = first->grid[0];
    return AG_OK;
}

ag_status multi_tensor_add(struct gpu *gpu, const struct dispatch *member) {
    struct multi_tensor_launch *held = &gpu->held;
    if (!may_join(gpu, member))
        TRY(multi_tensor_open(gpu, member));
    uint32_t *grid = held->dispatch.grid;
    memcpy(held->parameters + grid[2]++ * member->parameter_bytes, member->parameters,
           member->parameter_bytes);
    grid[0] = (uint32_t)larger(grid[0], member->grid[0]);
    held->narrowest = (uint32_t)smaller(held->narrowest, member->grid[0]);
    return AG_OK;
}

ag_status multi_tensor_close(struct gpu *gpu) {
    struct dispatch *whole = &gpu->held.dispatch;
    if (!whole->program)
        return AG_OK;
    ag_status status = break_on_failure(gpu, gpu->functions->dispatch(gpu, whole));
    whole->program = NULL;
    return status;
}
