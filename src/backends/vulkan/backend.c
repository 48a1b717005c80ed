#include "backends/vulkan/vulkan.h"

#include <stdlib.h>

extern const char embedded_vulkan_prelude[];

static ag_status create_pipeline(struct vulkan *vulkan, const struct spirv *spirv, void **program) {
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = spirv->bytes,
                                     .pCode = spirv->words};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"},
        .layout = vulkan->pipeline_layout};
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
static ag_status compile(struct gpu *gpu, const char *source, void **program) {
    struct spirv spirv;
    TRY(spirv_from_source(source, &spirv));
    gpu->backend.disk_cache_hits += spirv.from_disk;
    ag_status status = create_pipeline((struct vulkan *)gpu, &spirv, program);
    free(spirv.words);
    return status;
}

static void destroy_pipeline(struct gpu *gpu, void *program) {
    struct vulkan *vulkan = (struct vulkan *)gpu;
    vulkan->DestroyPipeline(vulkan->device, program, NULL);
}

static ag_status allocate(struct backend *backend, int64_t bytes, struct memory **memory) {
    struct buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return FAIL_HOST_MEMORY();
    ag_status status =
        vulkan_create_buffer((struct vulkan *)backend, bytes, BUFFER_FOR_TENSORS, buffer);
    if (status == AG_OK)
        *memory = &buffer->memory;
    else
        free(buffer);
    return status;
}

static void free_memory(struct backend *backend, struct memory *memory) {
    vulkan_destroy_buffer((struct vulkan *)backend, (struct buffer *)memory);
    free(memory);
}

static void close_backend(struct backend *backend) {
    struct vulkan *vulkan = (struct vulkan *)backend;
    if (vulkan->device) {
        gpu_destroy_kernels(&vulkan->gpu);
        vulkan_destroy_commands(vulkan);
        vulkan->DestroyDevice(vulkan->device, NULL);
    }
    if (vulkan->instance)
        vulkan->DestroyInstance(vulkan->instance, NULL);
    free(vulkan);
}

static const struct backend_functions backend_functions = {
    .splits = gpu_splits,
    .allocate = allocate,
    .free = free_memory,
    .prepare = gpu_prepare,
    .discard = gpu_discard,
    .launch = gpu_launch,
    .upload = vulkan_upload,
    .download = vulkan_download,
    .barrier = vulkan_barrier,
    .submit = vulkan_submit,
    .wait = vulkan_wait,
    .take_fault = vulkan_take_fault,
    .close = close_backend,
};

static const struct gpu_functions gpu_functions = {compile, destroy_pipeline, vulkan_dispatch};

ag_status vulkan_open(struct backend_request *request, struct backend **opened) {
    struct vulkan *vulkan = calloc(1, sizeof *vulkan);
    if (!vulkan)
        return FAIL_HOST_MEMORY();
    vulkan->gpu.backend.functions = &backend_functions;
    vulkan->gpu.functions = &gpu_functions;
    vulkan->gpu.prelude = embedded_vulkan_prelude;
    ag_status status = vulkan_open_device(vulkan, request);
    if (status == AG_OK)
        status = vulkan_create_commands(vulkan);
    if (status == AG_OK)
        *opened = &vulkan->gpu.backend;
    else
        close_backend(&vulkan->gpu.backend);
    return status;
}
