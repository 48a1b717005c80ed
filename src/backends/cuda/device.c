#include "backends/cuda/cuda.h"

#include "base/system.h"

#include <math.h>
#include <stdio.h>

extern const char embedded_cuda_prelude[];

/* From the driver's interface. */
enum {
    ERROR_OUT_OF_MEMORY = 2,
    ERROR_NO_DEVICE = 100,
    ATTRIBUTE_MULTIPROCESSORS = 16,
    ATTRIBUTE_HAS_WATCHDOG = 17,
    ATTRIBUTE_IS_INTEGRATED = 18,
    ATTRIBUTE_MAJOR = 75,
    ATTRIBUTE_MINOR = 76,
    STREAM_NON_BLOCKING = 1,
    WARP = 32,
    STATIC_SHARED_BYTES = 48 << 10,
    KERNEL_PARAMETER_BYTES = 4096,
};

ag_status cuda_check(const struct cuda *cuda, int result, const char *call) {
    if (result == 0)
        return AG_OK;
    const char *text = NULL;
    cuda->cuGetErrorString(result, &text);
    return FAIL(result == ERROR_OUT_OF_MEMORY ? AG_OUT_OF_MEMORY : AG_DEVICE_FAILURE,
                "%s failed with CUDA error %d: %s", call, result, text ? text : "unknown");
}
#define CHECKED(cuda, name, ...) cuda_check(cuda, (cuda)->name(__VA_ARGS__), #name)

void cuda_enter(struct cuda *cuda) { cuda->cuCtxPushCurrent(cuda->context); }

int cuda_leave(struct cuda *cuda, int result) {
    void *ours;
    cuda->cuCtxPopCurrent(&ours);
    return result;
}

static ag_status load_driver(struct cuda *table) {
    void *library = library_open((const char *[]){"libcuda.so.1", NULL});
    if (!library)
        return FAIL(AG_UNAVAILABLE,
                    "NVIDIA's driver was not found; install it if the GPU is theirs");
    bool complete = true;
    CUDA_FUNCTIONS(LOAD_CUDA_FUNCTION)
    library_function(library, "cuGraphAddDependencies_v2", &table->cuGraphAddDependencies);
    return complete ? AG_OK
                    : FAIL(AG_UNAVAILABLE, "NVIDIA's driver is older than CUDA 11; update it");
}

static ag_status choose_device(struct cuda *cuda, struct backend_request *request) {
    int count = 0, result = cuda->cuInit(0);
    if (result == ERROR_NO_DEVICE)
        return FAIL(AG_UNAVAILABLE, "NVIDIA's driver finds no GPU");
    if (cuda_check(cuda, result, "cuInit") != AG_OK)
        return FAIL(AG_UNAVAILABLE, "%s; reinstall NVIDIA's driver, or restart",
                    ag_error_message());
    TRY(CHECKED(cuda, cuDeviceGetCount, &count));
    if (request->number >= count)
        return FAIL(AG_UNAVAILABLE, "CUDA has %d device%s here", count, count == 1 ? "" : "s");
    request->found = true;
    cuda->gpu.backend.peers = count - request->number - 1;
    return CHECKED(cuda, cuDeviceGet, &cuda->device, request->number);
}

void cuda_describe_kernels(struct gpu *gpu, int architecture, int cores) {
    gpu->prelude = embedded_cuda_prelude;
    gpu->backend.profile = *profile_of(gpu->backend.family = FAMILY_NVIDIA_CUDA);
    gpu->backend.max_operands = MAX_GROUP_OPERANDS;
    gpu->backend.capabilities = CAN(INT64) | CAN(FLOAT64) | CAN(DIVISION) | CAN(FLOAT16) |
                                CAN(SUBGROUPS) | CAN(MULTI_TENSOR);
    if (architecture >= AMPERE) /* earlier tensor cores lack the 16 x 8 x 16 instruction */
        gpu->backend.capabilities |= CAN(FLOAT16_TILES) | CAN(BFLOAT16_TILES) | KNOWN_ITEMS;
    gpu->limits = (struct gpu_limits){.cores = cores,
                                      .shared_bytes = STATIC_SHARED_BYTES,
                                      .subgroup = WARP,
                                      .row_lanes = 4,
                                      .matrix = {16, 16, 16},
                                      .profile = &gpu->backend.profile,
                                      .parameter_bytes = KERNEL_PARAMETER_BYTES,
                                      .narrow_index_limit = NARROW_INDEX_LIMIT};
}

static ag_status describe(struct cuda *cuda) {
    struct backend *backend = &cuda->gpu.backend;
    int version, major, minor, cores, has_watchdog, is_integrated;
    size_t bytes;
    TRY(CHECKED(cuda, cuDriverGetVersion, &version));
    TRY(CHECKED(cuda, cuDeviceGetName, backend->description, sizeof backend->description,
                cuda->device));
    TRY(CHECKED(cuda, cuDeviceTotalMem, &bytes, cuda->device));
    TRY(CHECKED(cuda, cuDeviceGetAttribute, &major, ATTRIBUTE_MAJOR, cuda->device));
    TRY(CHECKED(cuda, cuDeviceGetAttribute, &minor, ATTRIBUTE_MINOR, cuda->device));
    TRY(CHECKED(cuda, cuDeviceGetAttribute, &cores, ATTRIBUTE_MULTIPROCESSORS, cuda->device));
    TRY(CHECKED(cuda, cuDeviceGetAttribute, &has_watchdog, ATTRIBUTE_HAS_WATCHDOG, cuda->device));
    TRY(CHECKED(cuda, cuDeviceGetAttribute, &is_integrated, ATTRIBUTE_IS_INTEGRATED, cuda->device));
    cuda->driver_major = version / 1000;
    cuda->nvrtc.driver_version = version;
    TRY(nvrtc_open(&cuda->nvrtc, cuda->driver_major, 10 * major + minor));
    snprintf(backend->driver, sizeof backend->driver, "CUDA driver %d, NVRTC %d.%d", version,
             cuda->nvrtc.major, cuda->nvrtc.minor);

    backend->shares_host_memory = is_integrated;
    backend->memory_bytes = (int64_t)bytes;
    backend->largest_allocation = backend->memory_bytes - backend->memory_bytes % MEMORY_ALIGNMENT;
    cuda_describe_kernels(&cuda->gpu, cuda->nvrtc.architecture, cores);
    /* Half a second, for a core with 64 lanes at 1 GHz. */
    cuda->gpu.most_library_multiplications = has_watchdog ? 32e9 * cores : INFINITY;
    /* Each thread would copy all the parameter blocks; see IN_PLACE in the prelude. */
    if (cuda->nvrtc.architecture < VOLTA || cuda->nvrtc.major < 12)
        backend->capabilities &= ~CAN(MULTI_TENSOR);
    return AG_OK;
}

ag_status cuda_open_device(struct cuda *cuda, struct backend_request *request) {
    TRY(load_driver(cuda));
    TRY(choose_device(cuda, request));
    TRY(describe(cuda));
    TRY(CHECKED(cuda, cuDevicePrimaryCtxRetain, &cuda->context, cuda->device));
    return CUDA_CALL(cuda, cuStreamCreate, &cuda->stream, STREAM_NON_BLOCKING);
}
