/* Which family a GPU belongs to, and its size. Each vendor tells these in its own way. */
#include "backends/vulkan/vulkan.h"

#include "base/arithmetic.h"

#include <string.h>

enum { VENDOR_AMD = 0x1002, VENDOR_NVIDIA = 0x10de, VENDOR_INTEL = 0x8086 };

/* The Xe cores of Intel's cards, by their PCI numbers. */
static const struct {
    uint32_t device;
    int cores;
} intel_cards[] = {{0x56a6, 6},  {0x56a5, 8},  {0x5693, 8},  {0x56b1, 8},  {0x5697, 12},
                   {0x5692, 16}, {0x56b3, 16}, {0x56a2, 24}, {0x56a1, 28}, {0x5691, 28},
                   {0x56a0, 32}, {0x5690, 32}, {0xe212, 16}, {0xe20c, 18}, {0xe20b, 20},
                   {0xe211, 20}, {0xe222, 20}, {0xe223, 32}};

/* The guess for an unknown GPU costs speed at worst. */
int vulkan_count_cores(struct vulkan *vulkan, const VkPhysicalDeviceProperties *properties) {
    if (vulkan_has_extension(vulkan, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
        VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
        vulkan_query_properties(vulkan, &nvidia);
        return (int)nvidia.shaderSMCount;
    }
    if (vulkan_has_extension(vulkan, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) {
        VkPhysicalDeviceShaderCoreProperties2AMD amd = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
        vulkan_query_properties(vulkan, &amd);
        return (int)amd.activeComputeUnitCount;
    }
    for (int i = 0; i < LENGTH(intel_cards) && properties->vendorID == VENDOR_INTEL; i++)
        if (intel_cards[i].device == properties->deviceID)
            return intel_cards[i].cores;
    return properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32 : 8;
}

/* A compute unit of GCN has four SIMD units, and one of RDNA has two. */
static bool is_rdna(struct vulkan *vulkan) {
    VkPhysicalDeviceShaderCorePropertiesAMD amd = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
    if (vulkan_has_extension(vulkan, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME))
        vulkan_query_properties(vulkan, &amd);
    return amd.simdPerComputeUnit == 2;
}

/* From Xe2 on, subgroups cannot have 8 lanes. */
static bool is_xe2(struct vulkan *vulkan) {
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT};
    if (vulkan_has_extension(vulkan, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
        vulkan_query_properties(vulkan, &sizes);
    return sizes.minSubgroupSize == 16;
}

enum family vulkan_find_family(struct vulkan *vulkan,
                               const VkPhysicalDeviceProperties *properties) {
    if (properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
        return FAMILY_SOFTWARE;
    if (strncmp(properties->deviceName, "Apple ", 6) == 0) /* Mesa's driver gives its own vendor */
        return FAMILY_APPLE;
    switch (properties->vendorID) {
    case VENDOR_AMD:
        return is_rdna(vulkan) ? FAMILY_AMD_RDNA : FAMILY_AMD_GCN;
    case VENDOR_INTEL:
        return is_xe2(vulkan) ? FAMILY_INTEL_XE2 : FAMILY_INTEL;
    case VENDOR_NVIDIA:
        return FAMILY_NVIDIA_VULKAN;
    default:
        return FAMILY_OTHER;
    }
}
