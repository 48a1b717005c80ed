/* The state that the files of the Vulkan back end share. */
#ifndef ANYGPU_BACKENDS_VULKAN_VULKAN_H
#define ANYGPU_BACKENDS_VULKAN_VULKAN_H

#include "backends/backends.h"
#include "backends/gpu/gpu.h"
#include "backends/vulkan/matrices.h"

#define VULKAN_INSTANCE_FUNCTIONS(X)                                                               \
    X(CreateDevice)                                                                                \
    X(DestroyInstance)                                                                             \
    X(EnumerateDeviceExtensionProperties)                                                          \
    X(EnumeratePhysicalDevices)                                                                    \
    X(GetDeviceProcAddr)                                                                           \
    X(GetPhysicalDeviceFeatures2)                                                                  \
    X(GetPhysicalDeviceMemoryProperties)                                                           \
    X(GetPhysicalDeviceMemoryProperties2)                                                          \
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
    X(CmdResetQueryPool)                                                                           \
    X(CmdWriteTimestamp)                                                                           \
    X(CreateQueryPool)                                                                             \
    X(DestroyQueryPool)                                                                            \
    X(GetQueryPoolResults)                                                                         \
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
    X(FlushMappedMemoryRanges)                                                                     \
    X(FreeCommandBuffers)                                                                          \
    X(FreeMemory)                                                                                  \
    X(GetBufferDeviceAddress)                                                                      \
    X(GetBufferMemoryRequirements)                                                                 \
    X(GetDeviceQueue)                                                                              \
    X(InvalidateMappedMemoryRanges)                                                                \
    X(MapMemory)                                                                                   \
    X(QueueSubmit)                                                                                 \
    X(ResetFences)                                                                                 \
    X(UpdateDescriptorSets)                                                                        \
    X(WaitForFences)

struct buffer {
    struct memory memory;
    VkBuffer handle;
    VkDeviceMemory allocation;
    char *mapped;     /* NULL unless the host can see it */
    bool is_coherent; /* or else the host's cache must be flushed and invalidated */
};

enum buffer_use { BUFFER_FOR_TENSORS, BUFFER_FOR_PARAMETERS, BUFFER_FOR_HOST, BUFFER_FOR_STAGING };

enum { MAX_PARAMETER_BYTES = 16 << 10 }; /* the least that Vulkan allows a uniform buffer */
/* How a matrix tile's items lie among the lanes. prelude.kernel has the same numbers. */
enum { LAYOUT_UNKNOWN, LAYOUT_NVIDIA, LAYOUT_RDNA4, LAYOUT_RDNA3, LAYOUT_LAVAPIPE };
enum command_kind { COMMAND_KERNEL, COMMAND_COPY, COMMAND_KINDS };

/* A kernel that is yet to be recorded. It has no padding, since it is part of a key. */
struct held_dispatch {
    VkPipeline pipeline;
    uint32_t grid[3], parameter_place;
    uint64_t awaited; /* the stages that a barrier must put before it */
};

struct vulkan {
    struct gpu gpu;
#define DECLARE_FUNCTION(name) PFN_vk##name name;
    VULKAN_INSTANCE_FUNCTIONS(DECLARE_FUNCTION)
    VULKAN_DEVICE_FUNCTIONS(DECLARE_FUNCTION)
#undef DECLARE_FUNCTION

    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t heap; /* the largest on the device */
    bool tells_budget;
    double seconds_per_tick; /* of timestamps, or 0 if there are none */
    bool chooses_subgroup;   /* a pipeline can be told the size of its subgroups */
    PFN_vkGetInstanceProcAddr find_function;
    VkDevice device;
    uint32_t queue_family;
    VkQueue queue;

    VkDescriptorSetLayout set_layout;
    VkPipelineLayout pipeline_layout;
    VkDescriptorPool descriptor_pool;
    VkDescriptorSet parameter_set;
    VkCommandPool command_pool;
    VkQueryPool timestamps;
    int tick_bits; /* after which timestamps wrap around */
    uint64_t last_tick;
    int64_t elapsed_ticks;
    struct buffer parameters;

    VkCommandBuffer commands[SUBMISSION_COUNT];
    VkFence fences[SUBMISSION_COUNT];
    bool has_begun; /* the current submission's own command buffer */
    int held_count;
    struct held_dispatch held[MAX_SUBMISSION_KERNELS];
    struct table kept_buffers;
    VkPipelineStageFlags since_barrier;          /* stages of the commands since the last barrier */
    VkPipelineStageFlags awaited[COMMAND_KINDS]; /* what the next command of each kind follows */
};

/* Turns a VkResult into a status, with a message that names the call. */
ag_status vulkan_check(VkResult result, const char *call);
#define VULKAN_CALL(vulkan, name, ...) vulkan_check((vulkan)->name(__VA_ARGS__), "vk" #name)

/* device.c: from the loader to a queue. */
ag_status vulkan_open_device(struct vulkan *vulkan, struct backend_request *request);

/* vendors.c */
enum family vulkan_find_family(struct vulkan *vulkan, const VkPhysicalDeviceProperties *properties);
int vulkan_count_cores(struct vulkan *vulkan, const VkPhysicalDeviceProperties *properties);

/* buffer.c */
bool vulkan_measure_spare(struct gpu *gpu, int64_t *bytes);
ag_status vulkan_create_buffer(struct vulkan *vulkan, int64_t bytes, enum buffer_use use,
                               struct buffer *buffer);
void vulkan_destroy_buffer(struct vulkan *vulkan, struct buffer *buffer);

/* capabilities.c: claims what the device has, and links what that needs into `request`. */
struct wishes {
    const char *extensions[4];
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT sizes;
    struct matrix_features matrices;
    struct bfloat16_features bfloat16;
    struct dots_features dots;
    VkPhysicalDeviceFeatures oldest;
    VkPhysicalDeviceVulkan11Features older;
    VkPhysicalDeviceVulkan12Features newer;
};
ag_status vulkan_choose_capabilities(struct vulkan *vulkan, struct wishes *wishes,
                                     VkDeviceCreateInfo *request);
bool vulkan_has_extension(struct vulkan *vulkan, const char *name);
void vulkan_query_properties(struct vulkan *vulkan, void *extension);

/* commands.c: the functions of backends/gpu/gpu.h that queue work. */
ag_status vulkan_create_commands(struct vulkan *vulkan);
void vulkan_destroy_commands(struct vulkan *vulkan);
ag_status vulkan_begin(struct gpu *gpu);
ag_status vulkan_dispatch(struct gpu *gpu, const struct dispatch *dispatch);
ag_status vulkan_copy(struct gpu *gpu, struct binding target, struct binding source, int64_t bytes);
void vulkan_barrier(struct gpu *gpu);
ag_status vulkan_commit(struct gpu *gpu);
ag_status vulkan_await(struct gpu *gpu, int submission, struct interval *timing);
/* Records the held kernels, and ends the command buffer. */
ag_status vulkan_end_commands(struct vulkan *vulkan, VkCommandBuffer commands);

/* replays.c: a finished command buffer that has just the held kernels, or none if it cannot be
 * made. */
VkCommandBuffer vulkan_replayed_commands(struct vulkan *vulkan);
/* Drops the oldest of those. The device is idle, or more remain than can be in flight. */
void vulkan_forget_replays(struct vulkan *vulkan, int remaining);

/* glsl.c: compiles GLSL, or finds it on disk. The caller frees `words`. */
struct spirv {
    uint32_t *words;
    size_t bytes;
    bool from_disk;
};
ag_status spirv_from_source(const char *source, const char *driver, struct text *log,
                            struct spirv *spirv);

/* spirv.c: finishes what glslang has made. */
ag_status spirv_edit(const uint32_t *words, size_t count, struct spirv *edited);

#endif
