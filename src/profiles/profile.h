/* A GPU's profile: the tiles, costs and thresholds by which the engine chooses its kernels. They
 * fix the order of summation, so results repeat for a given device and profile. */
#ifndef ANYGPU_PROFILES_PROFILE_H
#define ANYGPU_PROFILES_PROFILE_H

#include <stdbool.h>
#include <stdint.h>

/* The part of a result that one workgroup makes; see kernels/templates/contraction.kernel. The
 * blocks are a thread's, or on matrix units a subgroup's. */
struct tile_shape {
    int16_t rows, columns, depth;
    int16_t threads;
    int16_t row_blocks, column_blocks;
    int16_t depths_at_once; /* rounds whose loads a thread makes together, where it has few rows */
};

/* The template that does a contraction's or attention's multiplications. */
enum method {
#define METHOD(constant, name) BY_##constant,
#include "profiles/methods.def"
};

/* The kernels that differ only in their operands' layouts and in what is fused with them. A
 * primitive that has no tiles has zeros for the last two members. */
struct form_name {
    int16_t primitive, dtype, method;
    struct tile_shape tile;
};

/* What one GPU has shown of a form. Its estimated cost is taken at so many percent. */
struct weight {
    struct form_name form;
    int16_t percent;
};
/* A FORCED form is taken wherever it can be. So is a FAVOURED one, even beyond the budgets. */
enum { SWITCHED_OFF, FORCED, FAVOURED, UNWEIGHTED = 100 };

enum { MAX_LISTED_TILES = 20, MAX_WEIGHTS = 128 };

/* Each list of tiles ends with one that has no threads. */
struct profile {
#define SETTING(type, name, value) type name;
#define PAIR(name, ...) int name[2];
#define TILES(name, ...) struct tile_shape name[MAX_LISTED_TILES + 1];
#include "profiles/settings.def"
    /* No built-in profile has any. A tile that is weighted need not be listed. */
    struct weight weights[MAX_WEIGHTS];
    int weight_count;
};

/* weights.c */
int weight_of(const struct profile *profile, const struct form_name *form);
/* False if the profile has no room for another. */
bool profile_weigh(struct profile *profile, const struct form_name *form, int percent);

/* GPUs that are tuned alike. A compiler matters as much as a chip, so NVIDIA's have two families.
 */
enum family {
    FAMILY_OTHER,
    FAMILY_CPU,
    FAMILY_SOFTWARE, /* a GPU driver that runs on the CPU */
    FAMILY_NVIDIA_CUDA,
    FAMILY_NVIDIA_VULKAN,
    FAMILY_AMD_GCN, /* up to Polaris and Vega; the defaults suit it */
    FAMILY_AMD_RDNA,
    FAMILY_INTEL,
    FAMILY_INTEL_XE2, /* Battlemage, Lunar Lake and later */
    FAMILY_APPLE,
    FAMILY_COUNT
};

/* families.c */
const struct profile *profile_of(enum family family);
/* NULL for the CPU's. */
const char *family_name(enum family family);
/* Takes another family's tuning, but keeps the settings that state what the device is. */
void profile_adopt(struct profile *profile, enum family family);

#endif
