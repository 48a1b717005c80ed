#include "backends/vulkan/vulkan.h"

#include "base/arithmetic.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICES = 32, MAX_QUEUE_FAMILIES = 32, LAVAPIPE_LONGEST_LOOP = 60000 };

ag_status vulkan_check(VkResult result, const char *call) {
    switch (result) {
    case VK_SUCCESS:
        return AG_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
        return FAIL(AG_OUT_OF_MEMORY, "%s ran out of memory", call);
    case VK_ERROR_DEVICE_LOST:
        return FAIL(AG_DEVICE_FAILURE, "%s says that it was reset or removed", call);
    default:
        return FAIL(AG_DEVICE_FAILURE, "%s failed with Vulkan error %d", call, (int)result);
    }
}

static ag_status no_driver(void) {
    return FAIL(AG_UNAVAILABLE, "no Vulkan 1.2 driver was found; install your GPU's own, or "
                                "mesa-vulkan-drivers for AMD and Intel");
}

static ag_status create_instance(struct vulkan *vulkan) {
    void *library = library_open((const char *[]){"libvulkan.so.1", "libvulkan.1.dylib", NULL});
    PFN_vkGetInstanceProcAddr find;
    if (!library || !library_function(library, "vkGetInstanceProcAddr", &find))
        return FAIL(AG_UNAVAILABLE, "the Vulkan loader was not found; install libvulkan1");

    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pEngineName = "anygpu",
                                     .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application};
    VkInstance instance;
    if (((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&info, NULL, &instance) !=
        VK_SUCCESS)
        return no_driver();
    vulkan->instance = instance;
    vulkan->find_function = find;
#define LOAD(name) vulkan->name = (PFN_vk##name)find(instance, "vk" #name);
    VULKAN_INSTANCE_FUNCTIONS(LOAD)
#undef LOAD
    return AG_OK;
}

static int count_of_type(struct vulkan *vulkan, const VkPhysicalDevice *devices, uint32_t count,
                         VkPhysicalDeviceType type) {
    int found = 0;
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties properties;
        vulkan->GetPhysicalDeviceProperties(devices[i], &properties);
        found += properties.deviceType == type;
    }
    return found;
}

/* A GPU that has two drivers is listed by each. This keeps the first, and returns the new count. */
static uint32_t drop_repeats(struct vulkan *vulkan, VkPhysicalDevice *devices, uint32_t count) {
    VkPhysicalDeviceIDProperties identities[MAX_DEVICES];
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceIDProperties *own = &identities[kept];
        *own = (VkPhysicalDeviceIDProperties){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
        vulkan->physical = devices[kept] = devices[i];
        vulkan_query_properties(vulkan, own);
        bool is_new = true; /* one driver may give all its GPUs the same number */
        for (const VkPhysicalDeviceIDProperties *other = identities; other < own; other++)
            is_new &= memcmp(other->deviceUUID, own->deviceUUID, VK_UUID_SIZE) != 0 ||
                      memcmp(other->driverUUID, own->driverUUID, VK_UUID_SIZE) == 0;
        kept += is_new;
    }
    return kept;
}

static ag_status choose_physical_device(struct vulkan *vulkan, struct backend_request *request,
                                        VkPhysicalDeviceProperties *properties) {
    static const VkPhysicalDeviceType preference[] = {
        VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER,
        VK_PHYSICAL_DEVICE_TYPE_CPU};
    VkPhysicalDevice devices[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    if (vulkan->EnumeratePhysicalDevices(vulkan->instance, &count, devices) < 0 || count == 0)
        return no_driver();
    count = drop_repeats(vulkan, devices, count);

    int number = 0;
    for (int rank = 0; rank < LENGTH(preference) - request->hardware_only; rank++) {
        for (uint32_t i = 0; i < count; i++) {
            vulkan->GetPhysicalDeviceProperties(devices[i], properties);
            if (properties->deviceType == preference[rank] && number++ == request->number) {
                vulkan->physical = devices[i];
                vulkan->gpu.backend.peers =
                    count_of_type(vulkan, devices + i + 1, count - i - 1, preference[rank]);
                request->found = true;
                return AG_OK;
            }
        }
    }
    if (number == 0)
        return FAIL(AG_UNAVAILABLE, "Vulkan finds only a software renderer; install your GPU's "
                                    "driver");
    return FAIL(AG_UNAVAILABLE, "Vulkan has %d device%s here", number, number == 1 ? "" : "s");
}

bool vulkan_has_extension(struct vulkan *vulkan, const char *name) {
    uint32_t count = 0;
    vulkan->EnumerateDeviceExtensionProperties(vulkan->physical, NULL, &count, NULL);
    VkExtensionProperties *extensions = calloc(count + 1, sizeof *extensions);
    bool found = false;
    if (extensions &&
        vulkan->EnumerateDeviceExtensionProperties(vulkan->physical, NULL, &count, extensions) >= 0)
        for (uint32_t i = 0; i < count; i++)
            found |= strcmp(extensions[i].extensionName, name) == 0;
    free(extensions);
    return found;
}

void vulkan_query_properties(struct vulkan *vulkan, void *extension) {
    VkPhysicalDeviceProperties2 properties = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = extension};
    vulkan->GetPhysicalDeviceProperties2(vulkan->physical, &properties);
}

static ag_status describe(struct vulkan *vulkan, const VkPhysicalDeviceProperties *properties) {
    enum family family = vulkan->gpu.backend.family = vulkan_find_family(vulkan, properties);
    vulkan->gpu.backend.profile = *profile_of(family);
    vulkan->gpu.backend.exit_harms_parent = family == FAMILY_NVIDIA_VULKAN;
    if (properties->apiVersion < VK_API_VERSION_1_2)
        return FAIL(AG_UNAVAILABLE, "the driver of %s is older than Vulkan 1.2; update it",
                    properties->deviceName);
    VkPhysicalDeviceVulkan12Properties newer = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
    VkPhysicalDeviceVulkan11Properties older = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &newer};
    vulkan_query_properties(vulkan, &older);
    const VkPhysicalDeviceLimits *limits = &properties->limits;
    const char *lacking =
        !newer.shaderSignedZeroInfNanPreserveFloat32                 ? "reliable NaN and infinity"
        : limits->maxComputeWorkGroupInvocations < WORKGROUP_THREADS ? "workgroups of 256 threads"
        : limits->maxComputeSharedMemorySize < REQUIRED_SHARED_BYTES ? "32 KB of shared memory"
                                                                     : NULL;
    if (lacking)
        return FAIL(AG_UNAVAILABLE, "%s lacks %s", properties->deviceName, lacking);

    vulkan->GetPhysicalDeviceMemoryProperties(vulkan->physical, &vulkan->memory);
    int64_t heap = 0;
    for (uint32_t i = 0; i < vulkan->memory.memoryHeapCount; i++) {
        const VkMemoryHeap *candidate = &vulkan->memory.memoryHeaps[i];
        if (candidate->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT && (int64_t)candidate->size > heap) {
            heap = (int64_t)candidate->size;
            vulkan->heap = i;
        }
    }
    /* A software driver counts the system's file cache as taken. */
    vulkan->tells_budget = properties->deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU &&
                           vulkan_has_extension(vulkan, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);

    struct backend *backend = &vulkan->gpu.backend;
    snprintf(backend->description, sizeof backend->description, "%s", properties->deviceName);
    snprintf(backend->driver, sizeof backend->driver, "Vulkan driver %d at %u", (int)newer.driverID,
             properties->driverVersion);
    backend->runs_on_host = properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    backend->shares_host_memory =
        backend->runs_on_host || properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    backend->memory_bytes = heap;
    /* Past this size an allocation only may fail. NVIDIA's says 4 GB, and then grants more. */
    if (older.maxMemoryAllocationSize < (uint64_t)heap &&
        newer.driverID != VK_DRIVER_ID_NVIDIA_PROPRIETARY)
        heap = (int64_t)older.maxMemoryAllocationSize;
    backend->largest_allocation = heap - heap % MEMORY_ALIGNMENT;
    backend->max_operands = MAX_GROUP_OPERANDS;
    vulkan->seconds_per_tick =
        limits->timestampComputeAndGraphics ? limits->timestampPeriod * 1e-9 : 0;
    vulkan->gpu.limits = (struct gpu_limits){
        .cores = (int)larger(vulkan_count_cores(vulkan, properties), 1),
        .shared_bytes = (int)limits->maxComputeSharedMemorySize,
        .has_small_buffers = heap <= UINT32_MAX,
        .parameter_bytes = MAX_PARAMETER_BYTES,
        .narrow_index_limit = NARROW_INDEX_LIMIT,
        .longest_loop = newer.driverID == VK_DRIVER_ID_MESA_LLVMPIPE ? LAVAPIPE_LONGEST_LOOP : 0};
    return AG_OK;
}

/* A queue without graphics is best. It does not hold up the display, and NVIDIA's driver gives its
 * kernels all of a core's shared memory, not only the 48 KiB that graphics leave. */
static ag_status choose_queue_family(struct vulkan *vulkan) {
    static const VkQueueFlags unwanted[] = {VK_QUEUE_GRAPHICS_BIT, 0};
    VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
    uint32_t count = MAX_QUEUE_FAMILIES;
    vulkan->GetPhysicalDeviceQueueFamilyProperties(vulkan->physical, &count, families);
    for (int i = 0; i < LENGTH(unwanted); i++)
        for (vulkan->queue_family = 0; vulkan->queue_family < count; vulkan->queue_family++)
            if ((families[vulkan->queue_family].queueFlags &
                 (VK_QUEUE_COMPUTE_BIT | unwanted[i])) == VK_QUEUE_COMPUTE_BIT) {
                vulkan->tick_bits = (int)families[vulkan->queue_family].timestampValidBits;
                return AG_OK;
            }
    return FAIL(AG_UNAVAILABLE, "%s has no compute queue", vulkan->gpu.backend.description);
}

static ag_status create_device(struct vulkan *vulkan) {
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = vulkan->queue_family,
                                     .queueCount = 1,
                                     .pQueuePriorities = (float[]){0.5f}};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
    struct wishes wishes;
    TRY(vulkan_choose_capabilities(vulkan, &wishes, &info));
    VkDevice device;
    TRY(VULKAN_CALL(vulkan, CreateDevice, vulkan->physical, &info, NULL, &device));
    vulkan->device = device;
#define LOAD(name) vulkan->name = (PFN_vk##name)vulkan->GetDeviceProcAddr(device, "vk" #name);
    VULKAN_DEVICE_FUNCTIONS(LOAD)
#undef LOAD
    vulkan->GetDeviceQueue(device, vulkan->queue_family, 0, &vulkan->queue);
    return AG_OK;
}

ag_status vulkan_open_device(struct vulkan *vulkan, struct backend_request *request) {
    VkPhysicalDeviceProperties properties;
    TRY(create_instance(vulkan));
    TRY(choose_physical_device(vulkan, request, &properties));
    TRY(describe(vulkan, &properties));
    TRY(choose_queue_family(vulkan));
    return create_device(vulkan);
}
