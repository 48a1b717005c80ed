/* The extensions for products of 16-bit floats, as the specification lays them out. They
 * are newer than the Vulkan headers of the distributions that anygpu is built on. */
#ifndef ANYGPU_BACKENDS_VULKAN_MATRICES_H
#define ANYGPU_BACKENDS_VULKAN_MATRICES_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define MATRIX_EXTENSION "VK_KHR_cooperative_matrix"
#define BFLOAT16_EXTENSION "VK_KHR_shader_bfloat16"
#define DOTS_EXTENSION "VK_VALVE_shader_mixed_float_dot_product"

enum {
    STRUCTURE_BFLOAT16_FEATURES = 1000141000,
    STRUCTURE_MATRIX_FEATURES = 1000506000,
    STRUCTURE_MATRIX_SHAPE = 1000506001,
    STRUCTURE_DOTS_FEATURES = 1000673000,

    COMPONENT_FLOAT16 = 0,
    COMPONENT_FLOAT32 = 1,
    COMPONENT_BFLOAT16 = 1000141000,

    SCOPE_SUBGROUP = 3,
};

struct matrix_features {
    VkStructureType type;
    void *next;
    VkBool32 matrices, robust_access;
};

struct bfloat16_features {
    VkStructureType type;
    void *next;
    VkBool32 scalars, dot_products, matrices;
};

struct dots_features {
    VkStructureType type;
    void *next;
    VkBool32 float16_into_float32, others[3];
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): Vulkan fixes the order */
struct matrix_shape {
    VkStructureType type;
    void *next;
    uint32_t rows, columns, depth;
    uint32_t left, right, addend, result; /* their components */
    VkBool32 saturates;
    uint32_t scope;
};

typedef VkResult list_matrix_shapes(VkPhysicalDevice, uint32_t *count, struct matrix_shape *);

#endif
