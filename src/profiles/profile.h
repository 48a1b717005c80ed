/* A GPU's profile: the tiles, costs and thresholds by which the engine chooses its kernels. They
 * fix the order of summation, so results repeat for a given device and profile. */
#ifndef ANYGPU_PROFILES_PROFILE_H
#define ANYGPU_PROFILES_PROFILE_H

#include <stdint.h>

/* The part of a result that one workgroup makes; see kernels/templates/contraction.kernel. The
 * blocks are a thread's, or on matrix units a subgroup's. */
struct tile_shape {
    int16_t rows, columns, depth;
    int16_t threads;
    int16_t row_blocks, column_blocks;
    int16_t depths_at_once; /* rounds whose loads a thread makes together, where it has few rows */
};

enum { MAX_LISTED_TILES = 20 };

/* Each list of tiles ends with one that has no threads. */
struct profile {
#define SETTING(type, name, value) type name;
#define PAIR(name, ...) int name[2];
#define TILES(name, ...) struct tile_shape name[MAX_LISTED_TILES + 1];
#include "profiles/settings.def"
};

/* GPUs that are tuned alike. A compiler matters as much as a chip, so NVIDIA's have two families.
 */
enum family {
    FAMILY_OTHER,
    FAMILY_CPU,
    FAMILY_SOFTWARE, /* a GPU driver that runs on the CPU */
    FAMILY_NVIDIA_CUDA,
    FAMILY_NVIDIA_VULKAN,
    FAMILY_AMD,
    FAMILY_INTEL,
    FAMILY_APPLE,
    FAMILY_COUNT
};

const struct profile *profile_of(enum family family);

#endif
