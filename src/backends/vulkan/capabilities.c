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
        (newer.shaderFloat16 && floats.shaderRoundingModeRTEFloat16 ? CAN(FLOAT16)
                                                                    : CAN(FLOAT16_DECODING)) |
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

/* The matrix units that have tiles of this shape, with float32 sums. */
static capability_set matrix_units_of(struct vulkan *vulkan, struct matrix_tile tile) {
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
        if ((int)shape->rows != tile.rows || (int)shape->columns != tile.columns ||
            (int)shape->depth != tile.depth || shape->scope != SCOPE_SUBGROUP ||
            shape->left != shape->right || shape->addend != COMPONENT_FLOAT32 ||
            shape->result != COMPONENT_FLOAT32)
            continue;
        found |= shape->left == COMPONENT_FLOAT16 ? CAN(FLOAT16_TILES) : 0;
        found |= shape->left == COMPONENT_BFLOAT16 ? CAN(BFLOAT16_TILES) : 0;
    }
    return found;
}

static VkDriverId driver_of(struct vulkan *vulkan) {
    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    vulkan_query_properties(vulkan, &driver);
    return driver.driverID;
}

/* RADV's layout changed with the GPUs that brought float8, RDNA 4 among them. */
static int item_layout_of(struct vulkan *vulkan) {
    const struct gpu_limits *limits = &vulkan->gpu.limits;
    VkDriverId driver = driver_of(vulkan);
    if (driver == VK_DRIVER_ID_MESA_LLVMPIPE && limits->matrix.depth == 8 && limits->subgroup == 8)
        return LAYOUT_LAVAPIPE;
    if (limits->matrix.rows != 16 || limits->subgroup != 32)
        return LAYOUT_UNKNOWN;
    if (driver == VK_DRIVER_ID_MESA_RADV)
        return vulkan_has_extension(vulkan, "VK_EXT_shader_float8") ? LAYOUT_RDNA4 : LAYOUT_RDNA3;
    return driver == VK_DRIVER_ID_NVIDIA_PROPRIETARY ? LAYOUT_NVIDIA : LAYOUT_UNKNOWN;
}

/* AMD's own drivers offer cooperative matrices on any GPU, and emulate them slowly before RDNA 3,
 * which also brought this dot product. */
static bool only_emulates_matrices(struct vulkan *vulkan) {
    VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR products = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR};
    if (driver_of(vulkan) != VK_DRIVER_ID_AMD_PROPRIETARY &&
        driver_of(vulkan) != VK_DRIVER_ID_AMD_OPEN_SOURCE)
        return false;
    vulkan_query_properties(vulkan, &products);
    return !products.integerDotProduct4x8BitPackedMixedSignednessAccelerated;
}

static capability_set choose_matrix_units(struct vulkan *vulkan, struct wishes *wishes,
                                          VkDeviceCreateInfo *request) {
    wishes->matrices.type = (VkStructureType)STRUCTURE_MATRIX_FEATURES;
    query_features(vulkan, &wishes->matrices);
    wishes->matrices.robust_access = VK_FALSE;
    if (!wishes->matrices.matrices || !wishes->newer.shaderFloat16 ||
        !wishes->newer.vulkanMemoryModel || only_emulates_matrices(vulkan))
        return 0;
    enable(wishes, request, MATRIX_EXTENSION, &wishes->matrices);
    /* The middle two are Intel's. */
    static const struct matrix_tile tiles[] = {{16, 16, 16}, {8, 16, 16}, {8, 8, 16}, {8, 8, 8}};
    struct gpu_limits *limits = &vulkan->gpu.limits;
    capability_set units = 0;
    for (int i = 0; i < LENGTH(tiles) && !units; i++)
        units = matrix_units_of(vulkan, limits->matrix = tiles[i]);
    if (vulkan_has_extension(vulkan, BFLOAT16_EXTENSION)) {
        wishes->bfloat16.type = (VkStructureType)STRUCTURE_BFLOAT16_FEATURES;
        query_features(vulkan, &wishes->bfloat16);
        enable(wishes, request, BFLOAT16_EXTENSION, &wishes->bfloat16);
    }
    if (!wishes->bfloat16.matrices)
        units &= CAN(FLOAT16_TILES);
    limits->item_layout = item_layout_of(vulkan);
    limits->row_lanes =
        limits->item_layout == LAYOUT_NVIDIA ? 4 : limits->subgroup / limits->matrix.rows;
    return units && limits->item_layout ? units | KNOWN_ITEMS : units;
}

static capability_set choose_dot_products(struct vulkan *vulkan, struct wishes *wishes,
                                          VkDeviceCreateInfo *request) {
    wishes->dots.type = (VkStructureType)STRUCTURE_DOTS_FEATURES;
    query_features(vulkan, &wishes->dots);
    if (!wishes->dots.float16_into_float32 || !wishes->newer.shaderFloat16)
        return 0;
    enable(wishes, request, DOTS_EXTENSION, &wishes->dots);
    return CAN(FLOAT16_DOTS);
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
    if (vulkan_has_extension(vulkan, DOTS_EXTENSION))
        backend->capabilities |= choose_dot_products(vulkan, wishes, request);
    return AG_OK;
}
