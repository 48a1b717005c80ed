/* Where each family of GPUs differs from the settings that serve any GPU. */
#include "profiles/profile.h"

#include <limits.h>
#include <math.h>

/* A family starts from every default, and overrides some. */
#pragma GCC diagnostic ignored "-Woverride-init"

static const struct profile any_gpu = {
#include "profiles/defaults.def"
};

/* The CPU back end takes planes, and weights as they are. */
static const struct profile cpu = {
#include "profiles/defaults.def"
    .depthwise_span = 0,
    .attention_widest_gradient = INT_MAX,
    .weight_packing_multiplications = INFINITY,
};

static const struct profile software = {
#include "profiles/defaults.def"
    .registers = 255,
    .assumed_speed = 1e9,
};

static const struct profile nvidia_cuda = {
#include "profiles/defaults.def"
    .registers = 255,
    .epilogue_turns = 1,
};

/* This compiler does better with a few spills than with a smaller tile for attention. */
static const struct profile nvidia_vulkan = {
#include "profiles/defaults.def"
    .registers = 255,
    .attention_working_registers = 14,
};

const struct profile *profile_of(enum family family) {
    static const struct profile *const profiles[FAMILY_COUNT] = {
        [FAMILY_CPU] = &cpu,
        [FAMILY_SOFTWARE] = &software,
        [FAMILY_NVIDIA_CUDA] = &nvidia_cuda,
        [FAMILY_NVIDIA_VULKAN] = &nvidia_vulkan,
    };
    return profiles[family] ? profiles[family] : &any_gpu;
}
