/* Where each family of GPUs differs from the settings that serve any GPU. */
#include "profiles/profile.h"

/* A family starts from every default, and overrides some. */
#pragma GCC diagnostic ignored "-Woverride-init"

static const struct profile any_gpu = {
#include "profiles/defaults.def"
};

static const struct profile software = {
#include "profiles/defaults.def"
    .assumed_speed = 1e9,
};

/* The prelude holds kernels to so few registers that two workgroups fit on a core. Then small ones
 * overlap best, and one hides the other's epilogue. */
static const struct profile nvidia_cuda = {
#include "profiles/defaults.def"
    .matrix_unit_tiles = {{128, 128, 32, 128},
                          {64, 256, 32, 128},
                          {64, 128, 64, 256},
                          {64, 64, 64, 128},
                          {32, 64, 64, 128}},
    .epilogue_turns = 1,
};

const struct profile *profile_of(enum family family) {
    static const struct profile *const profiles[FAMILY_COUNT] = {
        [FAMILY_SOFTWARE] = &software,
        [FAMILY_NVIDIA_CUDA] = &nvidia_cuda,
    };
    return profiles[family] ? profiles[family] : &any_gpu;
}
