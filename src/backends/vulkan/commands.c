#include "backends/vulkan/vulkan.h"

#include "base/arithmetic.h"
#include "kernels/parameters.h"

#include <stdlib.h>
#include <string.h>

/* Each submission's shares. The fault word follows the last share of staging. */
enum {
    STAGING_SHARE = 4 << 20,
    PARAMETER_SHARE = 128 << 10,
    FAULT_OFFSET = SUBMISSION_COUNT * STAGING_SHARE,
};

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
    TRY(vulkan_create_buffer(vulkan, FAULT_OFFSET + MEMORY_ALIGNMENT, BUFFER_FOR_STAGING,
                             &vulkan->staging));
    TRY(vulkan_create_buffer(vulkan, SUBMISSION_COUNT * PARAMETER_SHARE + MAX_PARAMETER_BYTES,
                             BUFFER_FOR_PARAMETERS, &vulkan->parameters));
    vulkan->gpu.fault_address = vulkan->staging.memory.address + FAULT_OFFSET;
    memset(vulkan->staging.mapped + FAULT_OFFSET, 0, sizeof(uint32_t));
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
        struct submission *submission = &vulkan->submissions[i];
        TRY(VULKAN_CALL(vulkan, AllocateCommandBuffers, vulkan->device, &buffer,
                        &submission->commands));
        TRY(VULKAN_CALL(vulkan, CreateFence, vulkan->device, &fence, NULL, &submission->fence));
    }
    return AG_OK;
}

void vulkan_destroy_commands(struct vulkan *vulkan) {
    for (int i = 0; i < SUBMISSION_COUNT; i++) {
        vulkan->DestroyFence(vulkan->device, vulkan->submissions[i].fence, NULL);
        free(vulkan->submissions[i].downloads.items);
    }
    vulkan->DestroyCommandPool(vulkan->device, vulkan->command_pool, NULL);
    vulkan->DestroyDescriptorPool(vulkan->device, vulkan->descriptor_pool, NULL);
    vulkan->DestroyPipelineLayout(vulkan->device, vulkan->pipeline_layout, NULL);
    vulkan->DestroyDescriptorSetLayout(vulkan->device, vulkan->set_layout, NULL);
    vulkan_destroy_buffer(vulkan, &vulkan->parameters);
    vulkan_destroy_buffer(vulkan, &vulkan->staging);
}

/* ---- The ring of submissions */

static ag_status check_unbroken(struct vulkan *vulkan) {
    return vulkan->broken.status == AG_OK ? AG_OK : failure_raise(&vulkan->broken);
}

static ag_status break_on_failure(struct vulkan *vulkan, ag_status status) {
    if (status != AG_OK)
        failure_capture(&vulkan->broken, status);
    return status;
}

static ag_status retire(struct vulkan *vulkan, struct submission *submission) {
    if (!submission->in_flight)
        return AG_OK;
    TRY(VULKAN_CALL(vulkan, WaitForFences, vulkan->device, 1, &submission->fence, VK_TRUE,
                    UINT64_MAX));
    submission->in_flight = false;
    for (int i = 0; i < submission->downloads.count; i++) {
        const struct download *download = &submission->downloads.items[i];
        memcpy(download->target, download->staged, download->bytes);
    }
    submission->downloads.count = 0;
    return AG_OK;
}

static ag_status begin(struct vulkan *vulkan, struct submission *submission) {
    TRY(retire(vulkan, submission));
    TRY(VULKAN_CALL(vulkan, ResetFences, vulkan->device, 1, &submission->fence));
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    TRY(VULKAN_CALL(vulkan, BeginCommandBuffer, submission->commands, &info));
    submission->recording = true;
    return AG_OK;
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

static void record_barrier(struct vulkan *vulkan, VkPipelineStageFlags before,
                           VkPipelineStageFlags after) {
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, accesses_of(before, false),
                               accesses_of(after, true)};
    vulkan->CmdPipelineBarrier(vulkan->submissions[vulkan->current].commands, before, after, 0, 1,
                               &barrier, 0, NULL, 0, NULL);
}

static ag_status end_and_submit(struct vulkan *vulkan, struct submission *submission) {
    record_barrier(vulkan, stages[COMMAND_KERNEL] | stages[COMMAND_COPY],
                   VK_PIPELINE_STAGE_HOST_BIT);
    submission->recording = false;
    submission->staging_used = submission->parameters_used = 0;
    TRY(VULKAN_CALL(vulkan, EndCommandBuffer, submission->commands));
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &submission->commands};
    TRY(VULKAN_CALL(vulkan, QueueSubmit, vulkan->queue, 1, &info, submission->fence));
    submission->in_flight = true;
    vulkan->current = (vulkan->current + 1) % SUBMISSION_COUNT;
    return AG_OK;
}

ag_status vulkan_submit(struct backend *backend) {
    struct vulkan *vulkan = (struct vulkan *)backend;
    struct submission *submission = &vulkan->submissions[vulkan->current];
    TRY(check_unbroken(vulkan));
    return submission->recording ? break_on_failure(vulkan, end_and_submit(vulkan, submission))
                                 : AG_OK;
}

ag_status vulkan_wait(struct backend *backend) {
    struct vulkan *vulkan = (struct vulkan *)backend;
    TRY(vulkan_submit(backend));
    for (int age = 0; age < SUBMISSION_COUNT; age++) {
        struct submission *oldest =
            &vulkan->submissions[(vulkan->current + age) % SUBMISSION_COUNT];
        TRY(break_on_failure(vulkan, retire(vulkan, oldest)));
    }
    return AG_OK;
}

uint32_t vulkan_take_fault(struct backend *backend) {
    char *word = ((struct vulkan *)backend)->staging.mapped + FAULT_OFFSET;
    uint32_t code;
    memcpy(&code, word, sizeof code);
    memset(word, 0, sizeof code);
    return code;
}

/* ---- Commands */

/* The barrier itself is recorded before the next command, when its stage is known. */
void vulkan_barrier(struct backend *backend) {
    struct vulkan *vulkan = (struct vulkan *)backend;
    for (int kind = 0; kind < COMMAND_KINDS; kind++)
        vulkan->awaited[kind] |= vulkan->since_barrier;
    vulkan->since_barrier = 0;
}

/* Readies a submission for a command that takes `bytes` of staging or of parameters. */
static ag_status start_command(struct vulkan *vulkan, enum command_kind kind, int64_t bytes,
                               struct submission **ready) {
    struct submission *submission = &vulkan->submissions[vulkan->current];
    if (kind == COMMAND_COPY ? submission->staging_used + bytes > STAGING_SHARE
                             : submission->parameters_used + bytes > PARAMETER_SHARE)
        TRY(vulkan_submit(&vulkan->gpu.backend));
    TRY(check_unbroken(vulkan));
    *ready = submission = &vulkan->submissions[vulkan->current];
    if (!submission->recording)
        TRY(break_on_failure(vulkan, begin(vulkan, submission)));
    if (vulkan->awaited[kind])
        record_barrier(vulkan, vulkan->awaited[kind], stages[kind]);
    vulkan->awaited[kind] = 0;
    vulkan->since_barrier |= stages[kind];
    return AG_OK;
}

ag_status vulkan_dispatch(struct gpu *gpu, void *program, const void *parameters, size_t bytes,
                          const uint32_t grid[2]) {
    struct vulkan *vulkan = (struct vulkan *)gpu;
    struct submission *submission;
    TRY(start_command(vulkan, COMMAND_KERNEL, (int64_t)bytes, &submission));
    uint32_t offset =
        (uint32_t)vulkan->current * PARAMETER_SHARE + (uint32_t)submission->parameters_used;
    submission->parameters_used += round_up((int64_t)bytes, vulkan->parameter_alignment);
    memcpy(vulkan->parameters.mapped + offset, parameters, bytes);

    vulkan->CmdBindPipeline(submission->commands, VK_PIPELINE_BIND_POINT_COMPUTE, program);
    vulkan->CmdBindDescriptorSets(submission->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                                  vulkan->pipeline_layout, 0, 1, &vulkan->parameter_set, 1,
                                  &offset);
    vulkan->CmdDispatch(submission->commands, grid[0], grid[1], 1);
    return AG_OK;
}

/* Copies through staging, a share at a time. Exactly one of `source` and `target` is given. */
static ag_status transfer(struct vulkan *vulkan, struct binding device, const char *source,
                          char *target, int64_t bytes) {
    VkBuffer tensors = ((struct buffer *)device.memory)->handle, staging = vulkan->staging.handle;
    for (int64_t done = 0; done < bytes; done += STAGING_SHARE) {
        size_t part = (size_t)smaller(bytes - done, STAGING_SHARE);
        struct submission *submission;
        TRY(start_command(vulkan, COMMAND_COPY, (int64_t)part, &submission));
        VkDeviceSize staged =
            (VkDeviceSize)vulkan->current * STAGING_SHARE + submission->staging_used;
        VkDeviceSize stored = (VkDeviceSize)(device.offset + done);
        submission->staging_used += round_up((int64_t)part, MEMORY_ALIGNMENT);
        if (source) {
            memcpy(vulkan->staging.mapped + staged, source + done, part);
            vulkan->CmdCopyBuffer(submission->commands, staging, tensors, 1,
                                  &(VkBufferCopy){staged, stored, part});
        } else {
            struct download download = {target + done, vulkan->staging.mapped + staged, part};
            if (!ARRAY_PUSH(&submission->downloads, download))
                return FAIL_HOST_MEMORY();
            vulkan->CmdCopyBuffer(submission->commands, tensors, staging, 1,
                                  &(VkBufferCopy){stored, staged, part});
        }
    }
    return AG_OK;
}

ag_status vulkan_upload(struct backend *backend, struct binding target, const void *source,
                        int64_t bytes) {
    return transfer((struct vulkan *)backend, target, source, NULL, bytes);
}

ag_status vulkan_download(struct backend *backend, void *target, struct binding source,
                          int64_t bytes) {
    return transfer((struct vulkan *)backend, source, NULL, target, bytes);
}
