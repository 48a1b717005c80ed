/* The state that the files of the Vulkan back end share. */
#ifndef ANYGPU_BACKENDS_VULKAN_VULKAN_H
#define ANYGPU_BACKENDS_VULKAN_VULKAN_H

#include "backends/backends.h"
#include "backends/gpu.h"
#include "base/array.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define VULKAN_INSTANCE_FUNCTIONS(X)                                                               \
    X(CreateDevice)                                                                                \
    X(DestroyInstance)                                                                             \
    X(EnumerateDeviceExtensionProperties)                                                          \
    X(EnumeratePhysicalDevices)                                                                    \
    X(GetDeviceProcAddr)                                                                           \
    X(GetPhysicalDeviceFeatures2)                                                                  \
    X(GetPhysicalDeviceMemoryProperties)                                                           \
    X(GetPhysicalDeviceProperties)                                                                 \
    X(GetPhysicalDeviceProperties2)                                                                \
    X(GetPhysicalDeviceQueueFamilyProperties)

#define VULKAN_DEVICE_FUNCTIONS(X)                                                                 \
    X(AllocateCommandBuffers)                                                                      \
    X(AllocateDescriptorSets)                                                                      \
    X(AllocateMemory)                                                                              \
    X(BeginCommandBuffer)                                                                          \
    X(BindBufferMemory)                                                                            \
    X(CmdBindDescriptorSets)                                                                       \
    X(CmdBindPipeline)                                                                             \
    X(CmdCopyBuffer)                                                                               \
    X(CmdDispatch)                                                                                 \
    X(CmdPipelineBarrier)                                                                          \
    X(CreateBuffer)                                                                                \
    X(CreateCommandPool)                                                                           \
    X(CreateComputePipelines)                                                                      \
    X(CreateDescriptorPool)                                                                        \
    X(CreateDescriptorSetLayout)                                                                   \
    X(CreateFence)                                                                                 \
    X(CreatePipelineLayout)                                                                        \
    X(CreateShaderModule)                                                                          \
    X(DestroyBuffer)                                                                               \
    X(DestroyCommandPool)                                                                          \
    X(DestroyDescriptorPool)                                                                       \
    X(DestroyDescriptorSetLayout)                                                                  \
    X(DestroyDevice)                                                                               \
    X(DestroyFence)                                                                                \
    X(DestroyPipeline)                                                                             \
    X(DestroyPipelineLayout)                                                                       \
    X(DestroyShaderModule)                                                                         \
    X(EndCommandBuffer)                                                                            \
    X(FreeMemory)                                                                                  \
    X(GetBufferDeviceAddress)                                                                      \
    X(GetBufferMemoryRequirements)                                                                 \
    X(GetDeviceQueue)                                                                              \
    X(MapMemory)                                                                                   \
    X(QueueSubmit)                                                                                 \
    X(ResetFences)                                                                                 \
    X(UpdateDescriptorSets)                                                                        \
    X(WaitForFences)

struct buffer {
    struct memory memory;
    VkBuffer handle;
    VkDeviceMemory allocation;
    char *mapped; /* NULL unless the host can see it */
};

enum buffer_use { BUFFER_FOR_TENSORS, BUFFER_FOR_PARAMETERS, BUFFER_FOR_STAGING };

struct download {
    void *target;
    const void *staged;
    size_t bytes;
};

/* A command buffer, with its own shares of the staging and parameter buffers. They are used in
 * turn, so the host waits only when all of them are in flight. */
struct submission {
    VkCommandBuffer commands;
    VkFence fence;
    bool recording, in_flight;
    int64_t staging_used, parameters_used;
    ARRAY(struct download) downloads;
};

enum { SUBMISSION_COUNT = 4 };
enum command_kind { COMMAND_KERNEL, COMMAND_COPY, COMMAND_KINDS };

struct vulkan {
    struct gpu gpu;
#define DECLARE_FUNCTION(name) PFN_vk##name name;
    VULKAN_INSTANCE_FUNCTIONS(DECLARE_FUNCTION)
    VULKAN_DEVICE_FUNCTIONS(DECLARE_FUNCTION)
#undef DECLARE_FUNCTION

    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceMemoryProperties memory;
    int64_t parameter_alignment;
    VkDevice device;
    uint32_t queue_family;
    VkQueue queue;

    VkDescriptorSetLayout set_layout;
    VkPipelineLayout pipeline_layout;
    VkDescriptorPool descriptor_pool;
    VkDescriptorSet parameter_set;
    VkCommandPool command_pool;
    struct buffer staging, parameters;

    struct submission submissions[SUBMISSION_COUNT];
    int current;
    VkPipelineStageFlags since_barrier;          /* stages of the commands since the last barrier */
    VkPipelineStageFlags awaited[COMMAND_KINDS]; /* what the next command of each kind follows */
    struct failure broken; /* once commands have been lost, no result can be trusted */
};

/* Turns a VkResult into a status, with a message that names the call. */
ag_status vulkan_check(VkResult result, const char *call);
#define VULKAN_CALL(vulkan, name, ...) vulkan_check((vulkan)->name(__VA_ARGS__), "vk" #name)

/* device.c: from the loader to a queue. */
ag_status vulkan_open_device(struct vulkan *vulkan, struct backend_request *request);

/* buffer.c */
ag_status vulkan_create_buffer(struct vulkan *vulkan, int64_t bytes, enum buffer_use use,
                               struct buffer *buffer);
void vulkan_destroy_buffer(struct vulkan *vulkan, struct buffer *buffer);

/* commands.c: the functions of ir/backend.h and backends/gpu.h that queue work. */
ag_status vulkan_create_commands(struct vulkan *vulkan);
void vulkan_destroy_commands(struct vulkan *vulkan);
ag_status vulkan_dispatch(struct gpu *gpu, void *program, const void *parameters, size_t bytes,
                          const uint32_t grid[2]);
ag_status vulkan_upload(struct backend *backend, struct binding target, const void *source,
                        int64_t bytes);
ag_status vulkan_download(struct backend *backend, void *target, struct binding source,
                          int64_t bytes);
void vulkan_barrier(struct backend *backend);
ag_status vulkan_submit(struct backend *backend);
ag_status vulkan_wait(struct backend *backend);
uint32_t vulkan_take_fault(struct backend *backend);

/* spirv.c: compiles GLSL, or finds it on disk. The caller frees `words`. */
struct spirv {
    uint32_t *words;
    size_t bytes;
    bool from_disk;
};
ag_status spirv_from_source(const char *source, struct spirv *spirv);

#endif
