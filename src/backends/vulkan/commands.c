#include "backends/vulkan/vulkan.h"

#include "base/arithmetic.h"

#include <string.h>

static const VkPipelineStageFlags stages[COMMAND_KINDS] = {
    [COMMAND_KERNEL] = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
    [COMMAND_COPY] = VK_PIPELINE_STAGE_TRANSFER_BIT};

/* ---- Setting up */

static ag_status create_parameter_binding(struct vulkan *vulkan) {
    const VkDescriptorType type = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC;
    VkDescriptorSetLayoutBinding binding = {0, type, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo set_layout = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = 1,
        .pBindings = &binding};
    TRY(VULKAN_CALL(vulkan, CreateDescriptorSetLayout, vulkan->device, &set_layout, NULL,
                    &vulkan->set_layout));
    VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = &vulkan->set_layout};
    TRY(VULKAN_CALL(vulkan, CreatePipelineLayout, vulkan->device, &layout, NULL,
                    &vulkan->pipeline_layout));
    VkDescriptorPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = 1,
                                       .poolSizeCount = 1,
                                       .pPoolSizes = &(VkDescriptorPoolSize){type, 1}};
    TRY(VULKAN_CALL(vulkan, CreateDescriptorPool, vulkan->device, &pool, NULL,
                    &vulkan->descriptor_pool));
    VkDescriptorSetAllocateInfo set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                       .descriptorPool = vulkan->descriptor_pool,
                                       .descriptorSetCount = 1,
                                       .pSetLayouts = &vulkan->set_layout};
    TRY(VULKAN_CALL(vulkan, AllocateDescriptorSets, vulkan->device, &set, &vulkan->parameter_set));
    VkDescriptorBufferInfo range = {vulkan->parameters.handle, 0, MAX_PARAMETER_BYTES};
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = vulkan->parameter_set,
                                  .descriptorCount = 1,
                                  .descriptorType = type,
                                  .pBufferInfo = &range};
    vulkan->UpdateDescriptorSets(vulkan->device, 1, &write, 0, NULL);
    return AG_OK;
}

ag_status vulkan_create_commands(struct vulkan *vulkan) {
    TRY(vulkan_create_buffer(vulkan, SUBMISSION_COUNT * PARAMETER_SHARE + MAX_PARAMETER_BYTES,
                             BUFFER_FOR_PARAMETERS, &vulkan->parameters));
    TRY(create_parameter_binding(vulkan));

    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = vulkan->queue_family};
    TRY(VULKAN_CALL(vulkan, CreateCommandPool, vulkan->device, &pool, NULL, &vulkan->command_pool));
    VkCommandBufferAllocateInfo buffer = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                          .commandPool = vulkan->command_pool,
                                          .commandBufferCount = 1};
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    for (int i = 0; i < SUBMISSION_COUNT; i++) {
        TRY(VULKAN_CALL(vulkan, AllocateCommandBuffers, vulkan->device, &buffer,
                        &vulkan->commands[i]));
        TRY(VULKAN_CALL(vulkan, CreateFence, vulkan->device, &fence, NULL, &vulkan->fences[i]));
    }
    VkQueryPoolCreateInfo queries = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                     .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                     .queryCount = 2 * SUBMISSION_COUNT};
    return VULKAN_CALL(vulkan, CreateQueryPool, vulkan->device, &queries, NULL,
                       &vulkan->timestamps);
}

void vulkan_destroy_commands(struct vulkan *vulkan) {
    vulkan_forget_replays(vulkan, 0);
    for (int i = 0; i < SUBMISSION_COUNT; i++)
        vulkan->DestroyFence(vulkan->device, vulkan->fences[i], NULL);
    vulkan->DestroyQueryPool(vulkan->device, vulkan->timestamps, NULL);
    vulkan->DestroyCommandPool(vulkan->device, vulkan->command_pool, NULL);
    vulkan->DestroyDescriptorPool(vulkan->device, vulkan->descriptor_pool, NULL);
    vulkan->DestroyPipelineLayout(vulkan->device, vulkan->pipeline_layout, NULL);
    vulkan->DestroyDescriptorSetLayout(vulkan->device, vulkan->set_layout, NULL);
    vulkan_destroy_buffer(vulkan, &vulkan->parameters);
}

/* ---- Commands */

static VkCommandBuffer own_commands(const struct vulkan *vulkan) {
    return vulkan->commands[vulkan->gpu.current];
}

static bool is_timed(const struct vulkan *vulkan) {
    return vulkan->gpu.backend.timed && vulkan->seconds_per_tick > 0;
}

static VkAccessFlags accesses_of(VkPipelineStageFlags stage, bool with_reads) {
    VkAccessFlags accesses = 0;
    if (stage & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT)
        accesses |= VK_ACCESS_SHADER_WRITE_BIT | (with_reads ? VK_ACCESS_SHADER_READ_BIT : 0);
    if (stage & VK_PIPELINE_STAGE_TRANSFER_BIT)
        accesses |= VK_ACCESS_TRANSFER_WRITE_BIT | (with_reads ? VK_ACCESS_TRANSFER_READ_BIT : 0);
    if (stage & VK_PIPELINE_STAGE_HOST_BIT)
        accesses |= VK_ACCESS_HOST_READ_BIT;
    return accesses;
}

static void record_barrier(struct vulkan *vulkan, VkCommandBuffer commands,
                           VkPipelineStageFlags before, VkPipelineStageFlags after) {
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, accesses_of(before, false),
                               accesses_of(after, true)};
    vulkan->CmdPipelineBarrier(commands, before, after, 0, 1, &barrier, 0, NULL, 0, NULL);
}

ag_status vulkan_begin(struct gpu *gpu) {
    struct vulkan *vulkan = (struct vulkan *)gpu;
    vulkan->has_begun = false;
    vulkan->held_count = 0;
    return VULKAN_CALL(vulkan, ResetFences, vulkan->device, 1, &vulkan->fences[gpu->current]);
}

/* A submission begins its own command buffer only once it is known to need it. */
static ag_status begin_own_commands(struct vulkan *vulkan) {
    if (vulkan->has_begun)
        return AG_OK;
    vulkan->has_begun = true;
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    TRY(VULKAN_CALL(vulkan, BeginCommandBuffer, own_commands(vulkan), &info));
    if (is_timed(vulkan)) {
        uint32_t first = 2 * (uint32_t)vulkan->gpu.current;
        vulkan->CmdResetQueryPool(own_commands(vulkan), vulkan->timestamps, first, 2);
        vulkan->CmdWriteTimestamp(own_commands(vulkan), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                  vulkan->timestamps, first);
    }
    return AG_OK;
}

/* The barrier itself is recorded before the next command, when its stage is known. */
void vulkan_barrier(struct gpu *gpu) {
    struct vulkan *vulkan = (struct vulkan *)gpu;
    for (int kind = 0; kind < COMMAND_KINDS; kind++)
        vulkan->awaited[kind] |= vulkan->since_barrier;
    vulkan->since_barrier = 0;
}

/* Returns the stages that the command must follow. */
static VkPipelineStageFlags start_command(struct vulkan *vulkan, enum command_kind kind) {
    VkPipelineStageFlags awaited = vulkan->awaited[kind];
    vulkan->awaited[kind] = 0;
    vulkan->since_barrier |= stages[kind];
    return awaited;
}

ag_status vulkan_dispatch(struct gpu *gpu, const struct dispatch *dispatch) {
    struct vulkan *vulkan = (struct vulkan *)gpu;
    memcpy(vulkan->parameters.mapped + dispatch->parameter_place, dispatch->parameters,
           dispatch->parameter_bytes);
    vulkan->held[vulkan->held_count++] =
        (struct held_dispatch){dispatch->program,
                               {dispatch->grid[0], dispatch->grid[1], dispatch->grid[2]},
                               (uint32_t)dispatch->parameter_place,
                               start_command(vulkan, COMMAND_KERNEL)};
    return AG_OK;
}

static void record_held_kernels(struct vulkan *vulkan, VkCommandBuffer commands) {
    for (const struct held_dispatch *held = vulkan->held; held < vulkan->held + vulkan->held_count;
         held++) {
        if (held->awaited)
            record_barrier(vulkan, commands, (VkPipelineStageFlags)held->awaited,
                           stages[COMMAND_KERNEL]);
        vulkan->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, held->pipeline);
        vulkan->CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                                      vulkan->pipeline_layout, 0, 1, &vulkan->parameter_set, 1,
                                      &held->parameter_place);
        vulkan->CmdDispatch(commands, held->grid[0], held->grid[1], held->grid[2]);
    }
}

static bool staging_is_coherent(const struct gpu *gpu) {
    return ((const struct buffer *)gpu->staging)->is_coherent;
}

/* No driver needs a range to be aligned more than MEMORY_ALIGNMENT. */
static VkMappedMemoryRange staged_range(const struct gpu *gpu, int64_t offset, int64_t bytes) {
    return (VkMappedMemoryRange){VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, NULL,
                                 ((const struct buffer *)gpu->staging)->allocation,
                                 (VkDeviceSize)offset,
                                 (VkDeviceSize)round_up(bytes, MEMORY_ALIGNMENT)};
}

ag_status vulkan_copy(struct gpu *gpu, struct binding target, struct binding source,
                      int64_t bytes) {
    struct vulkan *vulkan = (struct vulkan *)gpu;
    if (source.memory == gpu->staging && !staging_is_coherent(gpu)) {
        VkMappedMemoryRange range = staged_range(gpu, source.offset, bytes);
        TRY(VULKAN_CALL(vulkan, FlushMappedMemoryRanges, vulkan->device, 1, &range));
    }
    VkBufferCopy region = {(VkDeviceSize)source.offset, (VkDeviceSize)target.offset,
                           (VkDeviceSize)bytes};
    TRY(begin_own_commands(vulkan));
    record_held_kernels(vulkan, own_commands(vulkan));
    vulkan->held_count = 0;
    VkPipelineStageFlags awaited = start_command(vulkan, COMMAND_COPY);
    if (awaited)
        record_barrier(vulkan, own_commands(vulkan), awaited, stages[COMMAND_COPY]);
    vulkan->CmdCopyBuffer(own_commands(vulkan), ((struct buffer *)source.memory)->handle,
                          ((struct buffer *)target.memory)->handle, 1, &region);
    return AG_OK;
}

ag_status vulkan_end_commands(struct vulkan *vulkan, VkCommandBuffer commands) {
    record_held_kernels(vulkan, commands);
    if (is_timed(vulkan))
        vulkan->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                  vulkan->timestamps, 2 * (uint32_t)vulkan->gpu.current + 1);
    record_barrier(vulkan, commands, stages[COMMAND_KERNEL] | stages[COMMAND_COPY],
                   VK_PIPELINE_STAGE_HOST_BIT);
    return VULKAN_CALL(vulkan, EndCommandBuffer, commands);
}

ag_status vulkan_commit(struct gpu *gpu) {
    struct vulkan *vulkan = (struct vulkan *)gpu;
    bool repeats =
        gpu->backend.replay_mark && vulkan->held_count && !vulkan->has_begun && !is_timed(vulkan);
    VkCommandBuffer commands = repeats ? vulkan_replayed_commands(vulkan) : VK_NULL_HANDLE;
    if (!commands) {
        TRY(begin_own_commands(vulkan));
        TRY(vulkan_end_commands(vulkan, commands = own_commands(vulkan)));
    }
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &commands};
    return VULKAN_CALL(vulkan, QueueSubmit, vulkan->queue, 1, &info, vulkan->fences[gpu->current]);
}

/* Since the first timestamp. Each is taken to be the nearer way round from the one before. */
static double seconds_at(struct vulkan *vulkan, uint64_t tick) {
    int unused_bits = 64 - (vulkan->tick_bits ? vulkan->tick_bits : 64);
    if (vulkan->last_tick)
        vulkan->elapsed_ticks +=
            (int64_t)((tick - vulkan->last_tick) << unused_bits) >> unused_bits;
    vulkan->last_tick = tick;
    return (double)vulkan->elapsed_ticks * vulkan->seconds_per_tick;
}

ag_status vulkan_await(struct gpu *gpu, int submission, struct interval *timing) {
    struct vulkan *vulkan = (struct vulkan *)gpu;
    TRY(VULKAN_CALL(vulkan, WaitForFences, vulkan->device, 1, &vulkan->fences[submission], VK_TRUE,
                    UINT64_MAX));
    for (int i = 0; i < gpu->submissions[submission].downloads.count && !staging_is_coherent(gpu);
         i++) {
        const struct download *download = &gpu->submissions[submission].downloads.items[i];
        VkMappedMemoryRange range = staged_range(gpu, (const char *)download->staged - gpu->staged,
                                                 (int64_t)download->bytes);
        TRY(VULKAN_CALL(vulkan, InvalidateMappedMemoryRanges, vulkan->device, 1, &range));
    }
    if (!timing || !is_timed(vulkan))
        return AG_OK;
    uint64_t ticks[2];
    TRY(VULKAN_CALL(vulkan, GetQueryPoolResults, vulkan->device, vulkan->timestamps,
                    2 * (uint32_t)submission, 2, sizeof ticks, ticks, sizeof *ticks,
                    VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
    timing->start = seconds_at(vulkan, ticks[0]);
    timing->end = seconds_at(vulkan, ticks[1]);
    return AG_OK;
}
