/* Where each family of GPUs differs from the settings that serve any GPU. */
#include "profiles/profile.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* A family starts from every default, and overrides some. */
#pragma GCC diagnostic ignored "-Woverride-init"
/* NOLINTBEGIN(readability-duplicate-include) */

static const struct profile any_gpu = {
#include "profiles/defaults.def"
};

/* The CPU back end takes planes, and weights as they are. A launch costs it little. */
static const struct profile cpu = {
#include "profiles/defaults.def"
    .depthwise_span = 0,
    .attention_few_queries = 0,
    .attention_widest_gradient = INT_MAX,
    .attention_kept_scores_width = INT_MAX,
    .weight_packing_multiplications = INFINITY,
    .recomputed_operations = 1 << 12,
};

/* The tests run on this one, so it has the larger tiles. Metal's double covers the others. */
static const struct profile software = {
#include "profiles/defaults.def"
#include "profiles/large_registers.def"
    .assumed_speed = 1e9,
};

/* This compiler overlaps the epilogue's loads by itself. */
static const struct profile nvidia_cuda = {
#include "profiles/defaults.def"
#include "profiles/large_registers.def"
    .measured_cores = 132,
    .library_float32 = 1,
    .library_16_bits = 1,
    .epilogue_turns = 1,
};

/* This compiler does better with a few spills than with a smaller tile for attention. */
static const struct profile nvidia_vulkan = {
#include "profiles/defaults.def"
#include "profiles/large_registers.def"
    .measured_cores = 132,
    .byte_offsets = 0,
    .unit_surplus_registers = 24,
    .attention_working_registers = 28,
    .attention_key_working_registers = 28,
    .attention_unit_working_registers = 14,
    .attention_unit_tiles = {{0, 64, 0, 128, 2, 4},
                             {0, 32, 0, 128, 2, 2},
                             {0, 32, 0, 256, 1, 2},
                             {0, 32, 0, 128, 1, 2},
                             {0, 16, 0, 128, 1, 1},
                             {0, 16, 0, 64, 1, 1}},
};

/* The rest have not been timed. Their reasons come from compilers; see `make kernel-report`. */

/* RDNA has twice GCN's registers for each lane, so a thread may have all 256 and leave four waves.
 * That spreads a round's addressing over twice the multiplications. Its matrix units are four times
 * as fast as its plain arithmetic, where NVIDIA's are eight or more. */
static const struct profile amd_rdna = {
#include "profiles/defaults.def"
    .registers = 255,
    .baseline_tiles = {{128, 128, 8, 128, 4, 2},
                       {128, 128, 8, 256, 2, 2},
                       {128, 64, 16, 256, 2, 2},
                       {64, 128, 16, 256, 2, 2},
                       {64, 64, 16, 256, 1, 1},
                       {32, 32, 32, 256, 1, 1},
                       {16, 64, 16, 256, 1, 1},
                       {64, 16, 16, 256, 1, 1},
                       {16, 16, 64, 256, 1, 1},
                       {4, 256, 8, 256, 1, 1},
                       {256, 4, 8, 256, 1, 1}},
    .winograd_tiles = {{64, 64, 4, 128, 4, 2}, {64, 64, 4, 256, 2, 2}, {32, 32, 8, 256, 1, 1}},
    .attention_tiles = {{0, 64, 0, 128, 4}, {0, 64, 0, 256, 2}, {0, 32, 0, 256, 1}},
    .matrix_unit_cost = 0.25,
    /* RDNA 3 has no transposing load, and keeps each factor in both halves of a wave. */
    .stages_along_depth = 1,
    .tile_copies = 2,
    .attention_unit_working_registers = 64,
};

/* A thread has 128 registers at most, and 64-bit addresses take more of them than on a Radeon.
 * Until the M5, SIMD-group matrices use the ordinary arithmetic units, so they take float32 at the
 * same speed as 16 bits. They save the loads, which are reported to halve the baseline form's
 * speed. */
static const struct profile apple = {
#include "profiles/defaults.def"
    .byte_offsets = 0,
    .working_registers = 52,
    .conv_registers = 4,
    .winograd_tiles = {{64, 32, 8, 256, 2, 1}, {32, 32, 8, 256, 1, 1}},
    .attention_working_registers = 84,
    .matrix_unit_tiles = {{64, 128, 32, 256},
                          {128, 64, 32, 256},
                          {64, 64, 32, 128},
                          {32, 64, 32, 128},
                          {64, 32, 32, 128},
                          {32, 32, 64, 128},
                          {16, 64, 64, 128},
                          {64, 16, 64, 128}},
    .attention_unit_tiles = {{0, 32, 0, 128, 2, 2},
                             {0, 32, 0, 128, 1, 4},
                             {0, 16, 0, 128, 1, 2},
                             {0, 8, 0, 128, 1, 1}},
    .attention_query_unit_tiles = {{0, 32, 0, 128, 1, 2},
                                   {0, 16, 0, 128, 1, 2},
                                   {0, 8, 0, 128, 1, 1}},
    .attention_key_unit_tiles = {{0, 32, 0, 128, 1, 2},
                                 {0, 16, 0, 128, 1, 1},
                                 {0, 8, 0, 128, 1, 1}},
    .core_registers = 52 << 10,
    .products_per_cycle = 128,
    .matrix_unit_cost = 0.8,
    .block_load_cost = 2.4,
    .substitution_side = 16,
    .parts_side = INT_MAX, /* so three products in bfloat16 cannot beat one in float32 */
    .parts_channels = INT_MAX,
};

/* A hardware thread has 128 registers of 8 lanes, which leaves 64 for each of 16 lanes and only 32
 * for each of 32. So subgroups have 16, and a thread has one block of sums. llama.cpp found the
 * matrix units of the first Arc cards to be slower than plain arithmetic. */
static const struct profile intel = {
#include "profiles/defaults.def"
#include "profiles/intel.def"
    .registers = 80,
    .units_16_bits = 0,
};

/* Its registers have 16 lanes, but Mesa's compiler still spills with four blocks of sums. */
static const struct profile intel_xe2 = {
#include "profiles/defaults.def"
#include "profiles/intel.def"
    .registers = 96,
};
/* NOLINTEND(readability-duplicate-include) */

static const struct {
    const char *name;
    const struct profile *profile;
} families[FAMILY_COUNT] = {
    [FAMILY_OTHER] = {"other", &any_gpu},
    [FAMILY_CPU] = {NULL, &cpu},
    [FAMILY_SOFTWARE] = {"software", &software},
    [FAMILY_NVIDIA_CUDA] = {"nvidia-cuda", &nvidia_cuda},
    [FAMILY_NVIDIA_VULKAN] = {"nvidia-vulkan", &nvidia_vulkan},
    [FAMILY_AMD_GCN] = {"amd-gcn", &any_gpu},
    [FAMILY_AMD_RDNA] = {"amd-rdna", &amd_rdna},
    [FAMILY_INTEL] = {"intel", &intel},
    [FAMILY_INTEL_XE2] = {"intel-xe2", &intel_xe2},
    [FAMILY_APPLE] = {"apple", &apple},
};

const struct profile *profile_of(enum family family) { return families[family].profile; }

const char *family_name(enum family family) { return families[family].name; }

void profile_adopt(struct profile *profile, enum family family) {
    const struct profile own = *profile;
    *profile = *profile_of(family);
#define KEEP(setting) memcpy(&profile->setting, &own.setting, sizeof own.setting)
    KEEP(subgroup), KEEP(byte_offsets), KEEP(predicated_loads), KEEP(tile_copies);
    KEEP(assumed_speed);
    KEEP(library_float32), KEEP(library_16_bits);
    KEEP(weights), KEEP(weight_count);
}
