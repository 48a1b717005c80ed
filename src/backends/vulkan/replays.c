/* The command buffers of replays. A kernel's parameters are in a buffer and not in its commands, so
 * one command buffer serves whenever the same kernels come with the same grids. */
#include "backends/vulkan/vulkan.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_KEPT_BUFFERS = 1024 };

/* Its key names one submission's share of the parameters, so it is never in flight twice. */
struct kept_buffer {
    struct table_entry entry;
    VkCommandBuffer commands;
    struct held_dispatch key[];
};

static void drop(struct vulkan *vulkan, struct kept_buffer *kept) {
    if (kept->commands)
        vulkan->FreeCommandBuffers(vulkan->device, vulkan->command_pool, 1, &kept->commands);
    free(kept);
}

void vulkan_forget_replays(struct vulkan *vulkan, int remaining) {
    while (vulkan->kept_buffers.count > remaining) {
        struct kept_buffer *oldest = (struct kept_buffer *)vulkan->kept_buffers.oldest;
        table_remove(&vulkan->kept_buffers, &oldest->entry);
        drop(vulkan, oldest);
    }
}

static ag_status fill(struct vulkan *vulkan, struct kept_buffer *kept) {
    VkCommandBufferAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = vulkan->command_pool,
                                           .commandBufferCount = 1};
    VkCommandBufferBeginInfo start = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    TRY(VULKAN_CALL(vulkan, AllocateCommandBuffers, vulkan->device, &request, &kept->commands));
    TRY(VULKAN_CALL(vulkan, BeginCommandBuffer, kept->commands, &start));
    return vulkan_end_commands(vulkan, kept->commands);
}

VkCommandBuffer vulkan_replayed_commands(struct vulkan *vulkan) {
    size_t key_bytes = (size_t)vulkan->held_count * sizeof *vulkan->held;
    struct kept_buffer *kept =
        (struct kept_buffer *)table_find(&vulkan->kept_buffers, vulkan->held, key_bytes);
    if (kept)
        return kept->commands;
    vulkan_forget_replays(vulkan, MAX_KEPT_BUFFERS - 1);
    kept = calloc(1, sizeof *kept + key_bytes);
    if (!kept)
        return VK_NULL_HANDLE;
    kept->entry.key = memcpy(kept->key, vulkan->held, key_bytes);
    kept->entry.key_bytes = key_bytes;
    if (fill(vulkan, kept) != AG_OK) {
        drop(vulkan, kept);
        return VK_NULL_HANDLE;
    }
    table_insert(&vulkan->kept_buffers, &kept->entry);
    return kept->commands;
}
