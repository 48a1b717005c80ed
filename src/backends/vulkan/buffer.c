#include "backends/vulkan/vulkan.h"

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
    COHERENT = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    MAPPED = VISIBLE | COHERENT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

static const struct {
    VkBufferUsageFlags usage;
    VkMemoryPropertyFlags choices[4]; /* the best first, up to a zero */
} uses[] = {
    [BUFFER_FOR_TENSORS] = {VK_BUFFER_USAGE_STORAGE_BUFFER_BIT, {LOCAL}},
    /* Every kernel starts by reading these, which should not cross the bus. */
    [BUFFER_FOR_PARAMETERS] = {VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT, {MAPPED | LOCAL, MAPPED}},
    [BUFFER_FOR_HOST] = {VK_BUFFER_USAGE_STORAGE_BUFFER_BIT, {MAPPED | CACHED, MAPPED}},
    /* The host reads downloads from here, which is very slow without its cache. On some of Intel's
     * GPUs, cached memory is not coherent. */
    [BUFFER_FOR_STAGING] = {VK_BUFFER_USAGE_STORAGE_BUFFER_BIT,
                            {MAPPED | CACHED, VISIBLE | CACHED, MAPPED}},
};

bool vulkan_measure_spare(struct gpu *gpu, int64_t *bytes) {
    struct vulkan *vulkan = (struct vulkan *)gpu;
    if (!vulkan->tells_budget)
        return false;
    VkPhysicalDeviceMemoryBudgetPropertiesEXT heaps = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 memory = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &heaps};
    vulkan->GetPhysicalDeviceMemoryProperties2(vulkan->physical, &memory);
    *bytes = (int64_t)heaps.heapBudget[vulkan->heap] - (int64_t)heaps.heapUsage[vulkan->heap];
    return true;
}

/* Drivers list memory types with the best first. */
static ag_status allocate(struct vulkan *vulkan, struct buffer *buffer,
                          VkMemoryPropertyFlags flags) {
    VkMemoryRequirements needs;
    vulkan->GetBufferMemoryRequirements(vulkan->device, buffer->handle, &needs);
    for (uint32_t type = 0; type < vulkan->memory.memoryTypeCount; type++) {
        if (!(needs.memoryTypeBits >> type & 1) ||
            (vulkan->memory.memoryTypes[type].propertyFlags & flags) != flags)
            continue;
        VkMemoryAllocateFlagsInfo addressable = {.sType =
                                                     VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                 .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
        VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     .pNext = &addressable,
                                     .allocationSize = needs.size,
                                     .memoryTypeIndex = type};
        VkDeviceMemory allocation;
        TRY(VULKAN_CALL(vulkan, AllocateMemory, vulkan->device, &info, NULL, &allocation));
        buffer->allocation = allocation;
        return AG_OK;
    }
    return FAIL(AG_UNAVAILABLE, "the driver has no suitable type of memory");
}

static ag_status attach_memory(struct vulkan *vulkan, struct buffer *buffer, enum buffer_use use) {
    const VkMemoryPropertyFlags *choice = uses[use].choices;
    ag_status status = allocate(vulkan, buffer, *choice);
    while (status != AG_OK && *++choice)
        status = allocate(vulkan, buffer, *choice);
    TRY(status);
    TRY(VULKAN_CALL(vulkan, BindBufferMemory, vulkan->device, buffer->handle, buffer->allocation,
                    0));
    VkBufferDeviceAddressInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                      .buffer = buffer->handle};
    buffer->memory.address = vulkan->GetBufferDeviceAddress(vulkan->device, &info);
    buffer->is_coherent = *choice & COHERENT;
    if (*choice & VISIBLE) {
        void *mapped;
        TRY(VULKAN_CALL(vulkan, MapMemory, vulkan->device, buffer->allocation, 0, VK_WHOLE_SIZE, 0,
                        &mapped));
        buffer->mapped = mapped;
    }
    return AG_OK;
}

ag_status vulkan_create_buffer(struct vulkan *vulkan, int64_t bytes, enum buffer_use use,
                               struct buffer *buffer) {
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = (VkDeviceSize)bytes,
                               .usage = uses[use].usage | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                        VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VkBuffer handle;
    TRY(VULKAN_CALL(vulkan, CreateBuffer, vulkan->device, &info, NULL, &handle));
    *buffer = (struct buffer){.handle = handle};
    ag_status status = attach_memory(vulkan, buffer, use);
    if (status != AG_OK)
        vulkan_destroy_buffer(vulkan, buffer);
    return status;
}

void vulkan_destroy_buffer(struct vulkan *vulkan, struct buffer *buffer) {
    vulkan->DestroyBuffer(vulkan->device, buffer->handle, NULL);
    vulkan->FreeMemory(vulkan->device, buffer->allocation, NULL);
    *buffer = (struct buffer){0};
}
