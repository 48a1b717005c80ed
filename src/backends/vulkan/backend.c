#include "backends/vulkan/vulkan.h"

#include <stdlib.h>

extern const char embedded_vulkan_prelude[];

static ag_status create_pipeline(struct vulkan *vulkan, const struct spirv *spirv,
                                 capability_set used, void **program) {
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = spirv->bytes,
                                     .pCode = spirv->words};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"},
        .layout = vulkan->pipeline_layout};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT size = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
        .requiredSubgroupSize = (uint32_t)vulkan->gpu.limits.subgroup};
    if (vulkan->chooses_subgroup && used & (CAN(SUBGROUPS) | MATRIX_UNITS)) {
        info.stage.pNext = &size;
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    }
    TRY(VULKAN_CALL(vulkan, CreateShaderModule, vulkan->device, &code, NULL, &info.stage.module));
    VkPipeline pipeline;
    ag_status status = VULKAN_CALL(vulkan, CreateComputePipelines, vulkan->device, VK_NULL_HANDLE,
                                   1, &info, NULL, &pipeline);
    vulkan->DestroyShaderModule(vulkan->device, info.stage.module, NULL);
    if (status == AG_OK)
        *program = pipeline;
    return status;
}

/* Drivers keep their own caches of the step from SPIR-V to machine code. */
static ag_status compile(struct gpu *gpu, const char *source, capability_set used, struct text *log,
                         void **program) {
    struct spirv spirv;
    TRY(spirv_from_source(source, gpu->backend.driver, log, &spirv));
    gpu->backend.disk_cache_hits += spirv.from_disk;
    ag_status status = create_pipeline((struct vulkan *)gpu, &spirv, used, program);
    free(spirv.words);
    return status;
}

static void destroy_pipeline(struct gpu *gpu, void *program) {
    struct vulkan *vulkan = (struct vulkan *)gpu;
    vulkan_forget_replays(vulkan, 0);
    vulkan->DestroyPipeline(vulkan->device, program, NULL);
}

static ag_status allocate_for(enum buffer_use use, struct gpu *gpu, int64_t bytes, char **mapped,
                              struct memory **memory) {
    struct buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return FAIL_HOST_MEMORY();
    ag_status status = vulkan_create_buffer((struct vulkan *)gpu, bytes, use, buffer);
    if (status != AG_OK) {
        free(buffer);
        return status;
    }
    if (mapped)
        *mapped = buffer->mapped;
    *memory = &buffer->memory;
    return AG_OK;
}

static ag_status allocate(struct gpu *gpu, int64_t bytes, char **mapped, struct memory **memory) {
    return allocate_for(mapped ? BUFFER_FOR_HOST : BUFFER_FOR_TENSORS, gpu, bytes, mapped, memory);
}

static void free_memory(struct gpu *gpu, struct memory *memory) {
    vulkan_destroy_buffer((struct vulkan *)gpu, (struct buffer *)memory);
    free(memory);
}

static void close_device(struct gpu *gpu) {
    struct vulkan *vulkan = (struct vulkan *)gpu;
    if (vulkan->device) {
        vulkan_destroy_commands(vulkan);
        vulkan->DestroyDevice(vulkan->device, NULL);
    }
    if (vulkan->instance)
        vulkan->DestroyInstance(vulkan->instance, NULL);
    free(vulkan);
}

static const struct gpu_functions gpu_functions = {
    .measure_spare = vulkan_measure_spare,
    .allocate = allocate,
    .free = free_memory,
    .compile = compile,
    .destroy = destroy_pipeline,
    .begin = vulkan_begin,
    .dispatch = vulkan_dispatch,
    .copy = vulkan_copy,
    .barrier = vulkan_barrier,
    .commit = vulkan_commit,
    .await = vulkan_await,
    .close = close_device,
};

ag_status vulkan_open(struct backend_request *request, struct backend **opened) {
    struct vulkan *vulkan = calloc(1, sizeof *vulkan);
    if (!vulkan)
        return FAIL_HOST_MEMORY();
    vulkan->gpu.functions = &gpu_functions;
    vulkan->gpu.backend.submits_dearly = true;
    vulkan->gpu.prelude = embedded_vulkan_prelude;
    ag_status status = vulkan_open_device(vulkan, request);
    if (status == AG_OK)
        status = vulkan_create_commands(vulkan);
    if (status == AG_OK)
        status = allocate_for(BUFFER_FOR_STAGING, &vulkan->gpu, STAGING_BYTES, &vulkan->gpu.staged,
                              &vulkan->gpu.staging);
    return gpu_open(&vulkan->gpu, status, opened);
}
