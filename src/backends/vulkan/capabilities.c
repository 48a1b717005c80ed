/* The features that kernels need, and those that make them faster. */
#include "backends/vulkan/vulkan.h"

#include "base/arithmetic.h"

static void query_features(struct vulkan *vulkan, void *extension) {
    VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = extension};
    vulkan->GetPhysicalDeviceFeatures2(vulkan->physical, &all);
}

/* Enables an extension, with the features that the device has reported for it. */
static void enable(struct wishes *wishes, VkDeviceCreateInfo *request, const char *name,
                   void *features) {
    wishes->extensions[request->enabledExtensionCount++] = name;
    ((VkBaseOutStructure *)features)->pNext = (void *)request->pNext;
    request->pNext = features;
}

static ag_status choose_baseline(struct vulkan *vulkan, struct wishes *wishes) {
    VkPhysicalDeviceVulkan12Features newer = {.sType = wishes->newer.sType};
    VkPhysicalDeviceVulkan11Features older = {.sType = wishes->older.sType, .pNext = &newer};
    VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = &older};
    vulkan->GetPhysicalDeviceFeatures2(vulkan->physical, &all);
    const char *lacking = !newer.bufferDeviceAddress        ? "buffer device addresses"
                          : !newer.storageBuffer8BitAccess  ? "8-bit storage"
                          : !older.storageBuffer16BitAccess ? "16-bit storage"
                          : !all.features.shaderInt64       ? "64-bit integers"
                                                            : NULL;
    if (lacking)
        return FAIL(AG_UNAVAILABLE, "%s lacks %s; a newer driver may have them",
                    vulkan->gpu.backend.description, lacking);

    wishes->newer.bufferDeviceAddress = wishes->newer.storageBuffer8BitAccess = VK_TRUE;
    wishes->newer.uniformBufferStandardLayout = VK_TRUE;
    wishes->older.storageBuffer16BitAccess = wishes->oldest.shaderInt64 = VK_TRUE;
    wishes->oldest.shaderFloat64 = all.features.shaderFloat64;
    wishes->newer.shaderFloat16 = newer.shaderFloat16;
    wishes->newer.vulkanMemoryModel = newer.vulkanMemoryModel;
    VkPhysicalDeviceFloatControlsProperties floats = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
    vulkan_query_properties(vulkan, &floats);
    vulkan->gpu.backend.capabilities =
        CAN(INT64) | CAN(MULTI_TENSOR) |
        (newer.shaderFloat16 && floats.shaderRoundingModeRTEFloat16 ? CAN(FLOAT16) : 0) |
        (all.features.shaderFloat64 ? CAN(FLOAT64) : 0);
    return AG_OK;
}

/* Kernels must know the size of their subgroups, which some devices vary from kernel to kernel. */
static bool fix_subgroup_size(struct vulkan *vulkan, struct wishes *wishes,
                              VkDeviceCreateInfo *request) {
    if (!vulkan_has_extension(vulkan, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
        return true;
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT};
    vulkan_query_properties(vulkan, &sizes);
    wishes->sizes.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT;
    query_features(vulkan, &wishes->sizes);
    int size = (int)clamped(vulkan->gpu.backend.profile.subgroup, sizes.minSubgroupSize,
                            sizes.maxSubgroupSize);
    vulkan->chooses_subgroup = wishes->sizes.subgroupSizeControl &&
                               wishes->sizes.computeFullSubgroups &&
                               sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT &&
                               sizes.maxComputeWorkgroupSubgroups * size >= WORKGROUP_THREADS;
    if (!vulkan->chooses_subgroup)
        return sizes.minSubgroupSize == sizes.maxSubgroupSize;
    vulkan->gpu.limits.subgroup = size;
    enable(wishes, request, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, &wishes->sizes);
    return true;
}

static void choose_subgroups(struct vulkan *vulkan, struct wishes *wishes,
                             VkDeviceCreateInfo *request) {
    VkPhysicalDeviceSubgroupProperties subgroups = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    vulkan_query_properties(vulkan, &subgroups);
    vulkan->gpu.limits.subgroup = (int)subgroups.subgroupSize;
    if (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
        subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT &&
        fix_subgroup_size(vulkan, wishes, request))
        vulkan->gpu.backend.capabilities |= CAN(SUBGROUPS);
}

/* The matrix units that have square tiles of this side, with float32 sums. */
static capability_set matrix_units_of_side(struct vulkan *vulkan, uint32_t side) {
    enum { MAX_SHAPES = 128 };
    struct matrix_shape shapes[MAX_SHAPES];
    uint32_t count = MAX_SHAPES;
    for (int i = 0; i < MAX_SHAPES; i++)
        shapes[i] = (struct matrix_shape){(VkStructureType)STRUCTURE_MATRIX_SHAPE};
    list_matrix_shapes *list = (list_matrix_shapes *)vulkan->find_function(
        vulkan->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    if (!list || list(vulkan->physical, &count, shapes) < 0)
        return 0;

    capability_set found = 0;
    for (const struct matrix_shape *shape = shapes; shape < shapes + count; shape++) {
        if (shape->rows != side || shape->columns != side || shape->depth != side ||
            shape->scope != SCOPE_SUBGROUP || shape->left != shape->right ||
            shape->addend != COMPONENT_FLOAT32 || shape->result != COMPONENT_FLOAT32)
            continue;
        found |= shape->left == COMPONENT_FLOAT16 ? CAN(FLOAT16_TILES) : 0;
        found |= shape->left == COMPONENT_BFLOAT16 ? CAN(BFLOAT16_TILES) : 0;
    }
    return found;
}

/* See the prelude. */
static bool has_known_tiles(struct vulkan *vulkan) {
    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    vulkan_query_properties(vulkan, &driver);
    const struct gpu_limits *limits = &vulkan->gpu.limits;
    return limits->matrix_side == 16
               ? driver.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY
               : driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE && limits->subgroup == 8;
}

static capability_set choose_matrix_units(struct vulkan *vulkan, struct wishes *wishes,
                                          VkDeviceCreateInfo *request) {
    wishes->matrices.type = (VkStructureType)STRUCTURE_MATRIX_FEATURES;
    query_features(vulkan, &wishes->matrices);
    wishes->matrices.robust_access = VK_FALSE;
    if (!wishes->matrices.matrices || !wishes->newer.shaderFloat16 ||
        !wishes->newer.vulkanMemoryModel)
        return 0;
    enable(wishes, request, MATRIX_EXTENSION, &wishes->matrices);
    vulkan->gpu.limits.matrix_side = matrix_units_of_side(vulkan, 16) ? 16 : 8;
    capability_set units = matrix_units_of_side(vulkan, (uint32_t)vulkan->gpu.limits.matrix_side);
    if (vulkan_has_extension(vulkan, BFLOAT16_EXTENSION)) {
        wishes->bfloat16.type = (VkStructureType)STRUCTURE_BFLOAT16_FEATURES;
        query_features(vulkan, &wishes->bfloat16);
        enable(wishes, request, BFLOAT16_EXTENSION, &wishes->bfloat16);
    }
    if (!wishes->bfloat16.matrices)
        units &= CAN(FLOAT16_TILES);
    return units && has_known_tiles(vulkan) ? units | CAN(TILE_ITEMS) : units;
}

ag_status vulkan_choose_capabilities(struct vulkan *vulkan, struct wishes *wishes,
                                     VkDeviceCreateInfo *request) {
    struct backend *backend = &vulkan->gpu.backend;
    *wishes = (struct wishes){
        .older = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &wishes->newer},
        .newer = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES}};
    request->pNext = &wishes->older;
    request->pEnabledFeatures = &wishes->oldest;
    request->ppEnabledExtensionNames = wishes->extensions;
    TRY(choose_baseline(vulkan, wishes));
    choose_subgroups(vulkan, wishes, request);
    if (backend->capabilities & CAN(SUBGROUPS) && vulkan_has_extension(vulkan, MATRIX_EXTENSION))
        backend->capabilities |= choose_matrix_units(vulkan, wishes, request);
    return AG_OK;
}
