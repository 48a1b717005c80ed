#include "backends/backends.h"
#include "backends/gpu/parts.h"
#include "base/arithmetic.h"

#include <string.h>

/* Each operand gets a copy of its own. That is safe because operands of one group overlap only
 * where none of them writes, and a group loads an element before it stores it. */
struct trip {
    struct gpu *gpu;
    struct group group;
    const struct binding *on_device;
    struct binding on_host[MAX_GROUP_OPERANDS];
    int64_t bytes[MAX_GROUP_OPERANDS];
};

static void *host_bytes(const struct trip *trip, int operand) {
    return cpu_memory_bytes(trip->on_host[operand].memory);
}

static ag_status fetch_operands(struct trip *trip) {
    struct backend *host = trip->gpu->host, *device = &trip->gpu->backend;
    for (int i = 0; i < trip->group.operand_count; i++) {
        if (!trip->on_device[i].memory)
            continue;
        trip->bytes[i] = operand_span(&trip->group, i) * dtypes[trip->group.operands[i].dtype].size;
        TRY(host->functions->allocate(host, ON_HOST, round_up(trip->bytes[i], MEMORY_ALIGNMENT),
                                      &trip->on_host[i].memory));
    }
    /* What is only written is fetched too, for the elements in its gaps. */
    ag_status status = AG_OK;
    for (int i = 0; i < trip->group.operand_count && status == AG_OK; i++)
        if (trip->bytes[i])
            status = gpu_download(device, host_bytes(trip, i), trip->on_device[i], trip->bytes[i]);
    ag_status waited = gpu_wait(device);
    return status == AG_OK ? waited : status;
}

/* The CPU cuts contractions in its own way, so the first split gets all the terms, and the others
 * zeros. */
static void undo_splits(struct trip *trip) {
    struct operation *operation = &trip->group.operation;
    if (!is_contraction(operation->primitive) || operation->splits == 1)
        return;
    for (int i = 0; i < trip->group.operand_count; i++)
        if (trip->group.operands[i].written)
            memset(host_bytes(trip, i), 0, (size_t)trip->bytes[i]);
    operation->splits = 1;
}

static ag_status make_trip(struct trip *trip, const union scalar *scalars) {
    struct backend *host = trip->gpu->host, *device = &trip->gpu->backend;
    TRY(fetch_operands(trip));
    undo_splits(trip);
    struct preparation preparation = {&trip->group};
    TRY(host->functions->prepare(host, (struct preparation *[]){&preparation}, 1));
    ag_status status = host->functions->launch(host, preparation.launcher, trip->on_host, scalars);
    host->functions->discard(host, preparation.launcher);
    TRY(status);
    for (int i = 0; i < trip->group.operand_count; i++)
        if (trip->group.operands[i].written)
            TRY(gpu_upload(device, trip->on_device[i], host_bytes(trip, i), trip->bytes[i]));
    return AG_OK;
}

ag_status run_on_host(struct gpu *gpu, const struct group *group, const struct binding *operands,
                      const union scalar *scalars) {
    if (!gpu->host)
        TRY(cpu_open(&(struct backend_request){0}, &gpu->host));
    struct trip trip = {gpu, *group, operands};
    ag_status status = make_trip(&trip, scalars);
    for (int i = 0; i < group->operand_count; i++)
        if (trip.on_host[i].memory)
            gpu->host->functions->free(gpu->host, trip.on_host[i].memory);
    return status;
}
