#include "faults.h"

#include "../engine/support/harness.h"
#include "backends/cuda/cuda.h"
#include "routes/routes.h"
#ifdef WITH_VULKAN
#include "backends/vulkan/vulkan.h"
#endif

#include <stdlib.h>
#include <string.h>

static _Atomic enum fault_kind planned_kind;
static _Atomic int64_t calls_left;
static atomic_bool lasts;

void faults_begin(struct fault_plan plan) {
    calls_left = plan.spared;
    lasts = plan.lasts;
    planned_kind = plan.kind;
}

bool faults_end(void) {
    planned_kind = NO_FAULT;
    return calls_left < 0;
}

bool fault_is_due(enum fault_kind kind) {
    if (kind != planned_kind && !(kind == DRIVER_WAIT && planned_kind == DRIVER_CALL))
        return false;
    int64_t left = calls_left--;
    return left == 0 || (left < 0 && lasts);
}

/* ---- Drivers. Their functions take only integers and pointers, which 64-bit Linux passes alike,
 * so one kind of stand-in serves them all. */

typedef uintptr_t word;
#define PARAMETERS                                                                                 \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k
typedef int driver_function(PARAMETERS);

/* A wait that fails has still waited, since a lost device runs nothing more. */
#define STAND_IN(name, kind, error)                                                                \
    static driver_function *real_##name;                                                           \
    static int failing_##name(PARAMETERS) {                                                        \
        bool fails = fault_is_due(kind);                                                           \
        int result =                                                                               \
            fails && (kind) != DRIVER_WAIT ? 0 : real_##name(a, b, c, d, e, f, g, h, i, j, k);     \
        return fails ? (error) : result;                                                           \
    }
#define SUBSTITUTE(name, kind, error)                                                              \
    memcpy(&real_##name, &table->name, sizeof real_##name);                                        \
    memcpy(&table->name, &(driver_function *){failing_##name}, sizeof real_##name);

enum { CUDA_OUT_OF_MEMORY = 2, CUDA_LAUNCH_FAILED = 719 };
#define CUDA_CALLS(X)                                                                              \
    X(cuEventCreate, DRIVER_CALL, CUDA_OUT_OF_MEMORY)                                              \
    X(cuEventRecord, DRIVER_CALL, CUDA_LAUNCH_FAILED)                                              \
    X(cuEventSynchronize, DRIVER_WAIT, CUDA_LAUNCH_FAILED)                                         \
    X(cuGraphAddKernelNode, DRIVER_CALL, CUDA_OUT_OF_MEMORY)                                       \
    X(cuGraphCreate, DRIVER_CALL, CUDA_OUT_OF_MEMORY)                                              \
    X(cuGraphExecKernelNodeSetParams, DRIVER_CALL, CUDA_OUT_OF_MEMORY)                             \
    X(cuGraphInstantiate, DRIVER_CALL, CUDA_OUT_OF_MEMORY)                                         \
    X(cuGraphLaunch, DRIVER_CALL, CUDA_LAUNCH_FAILED)                                              \
    X(cuLaunchKernel, DRIVER_CALL, CUDA_LAUNCH_FAILED)                                             \
    X(cuMemAlloc, DRIVER_CALL, CUDA_OUT_OF_MEMORY)                                                 \
    X(cuMemGetInfo, DRIVER_CALL, CUDA_LAUNCH_FAILED)                                               \
    X(cuMemHostAlloc, DRIVER_CALL, CUDA_OUT_OF_MEMORY)                                             \
    X(cuMemcpyAsync, DRIVER_CALL, CUDA_LAUNCH_FAILED)                                              \
    X(cuModuleGetFunction, DRIVER_CALL, CUDA_LAUNCH_FAILED)                                        \
    X(cuModuleLoadData, DRIVER_CALL, CUDA_OUT_OF_MEMORY)
CUDA_CALLS(STAND_IN)

static void substitute_cuda(struct cuda *table){CUDA_CALLS(SUBSTITUTE)}

#ifdef WITH_VULKAN
#define VULKAN_CALLS(X)                                                                            \
    X(AllocateCommandBuffers, DRIVER_CALL, VK_ERROR_OUT_OF_DEVICE_MEMORY)                          \
    X(AllocateMemory, DRIVER_CALL, VK_ERROR_OUT_OF_DEVICE_MEMORY)                                  \
    X(BeginCommandBuffer, DRIVER_CALL, VK_ERROR_OUT_OF_HOST_MEMORY)                                \
    X(BindBufferMemory, DRIVER_CALL, VK_ERROR_OUT_OF_DEVICE_MEMORY)                                \
    X(CreateBuffer, DRIVER_CALL, VK_ERROR_OUT_OF_HOST_MEMORY)                                      \
    X(CreateComputePipelines, DRIVER_CALL, VK_ERROR_UNKNOWN)                                       \
    X(CreateShaderModule, DRIVER_CALL, VK_ERROR_OUT_OF_HOST_MEMORY)                                \
    X(EndCommandBuffer, DRIVER_CALL, VK_ERROR_OUT_OF_DEVICE_MEMORY)                                \
    X(MapMemory, DRIVER_CALL, VK_ERROR_MEMORY_MAP_FAILED)                                          \
    X(QueueSubmit, DRIVER_CALL, VK_ERROR_DEVICE_LOST)                                              \
    X(ResetFences, DRIVER_CALL, VK_ERROR_OUT_OF_DEVICE_MEMORY)                                     \
    X(WaitForFences, DRIVER_WAIT, VK_ERROR_DEVICE_LOST)
VULKAN_CALLS(STAND_IN)

    static void substitute_vulkan(struct vulkan *table) {
    VULKAN_CALLS(SUBSTITUTE)
}
#endif

/* ---- The device */

static const struct backend_functions *sound;

static ag_status allocate_unless_due(struct backend *backend, enum place place, int64_t bytes,
                                     struct memory **memory) {
    return fault_is_due(DEVICE_MEMORY) ? FAIL(AG_OUT_OF_MEMORY, "refused")
                                       : sound->allocate(backend, place, bytes, memory);
}

static void make_faulty(struct backend *backend) {
    static struct backend_functions faulty;
    sound = backend->functions;
    faulty = *sound;
    faulty.allocate = allocate_unless_due;
    backend->functions = &faulty;
    backend->capabilities &= stream_backend(device->stream)->capabilities;
    if (strcmp(device->route, "cuda") == 0)
        substitute_cuda((struct cuda *)backend);
#ifdef WITH_VULKAN
    if (strcmp(device->route, "vulkan") == 0)
        substitute_vulkan((struct vulkan *)backend);
#endif
}

ag_device *faulty_device_open(void) {
    static ag_device faulty;
    const struct route *route = routes_at(0);
    while (route->name != device->route)
        route++;
    struct backend *backend;
    faulty = *device;
    if (route->open(&(struct backend_request){device->number}, &backend) != AG_OK)
        return NULL;
    make_faulty(backend);
    return stream_create(backend, faulty.name, &faulty, &faulty.stream) == AG_OK ? &faulty : NULL;
}

void faulty_device_close(ag_device *faulty) {
    if (faulty)
        stream_destroy(faulty->stream);
}
