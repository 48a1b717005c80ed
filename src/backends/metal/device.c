/* Choosing a GPU, and learning what it can do. */
#include "backends/metal/metal.h"

#include <stdio.h>
#include <string.h>

enum { FAMILY_APPLE7 = 1007 }; /* the M1 */
enum { LANGUAGE_2_4 = 2 << 16 | 4, LANGUAGE_3_1 = 3 << 16 | 1 };
enum { MOST_INLINE_BYTES = 4095 }; /* that setBytes takes */

static id this_process(void) { return SEND(objc.class_named("NSProcessInfo"), process); }

static bool macos_is_at_least(int major, int minor) {
    return SEND(this_process(), system_is_at_least, (NSOperatingSystemVersion){major, minor, 0});
}

/* An Intel Mac's own graphics come after any card, and cards go by their memory. */
static bool is_more_capable(id device, id other) {
    bool low_power = SEND(device, is_low_power);
    if (low_power != (bool)SEND(other, is_low_power))
        return !low_power;
    return SEND(device, working_set_bytes) > SEND(other, working_set_bytes);
}

/* Equals keep Metal's order. */
static int rank_of(id devices, NSUInteger position) {
    id device = SEND(devices, item, position);
    int rank = 0;
    for (NSUInteger i = 0; i < SEND(devices, count); i++) {
        id other = SEND(devices, item, i);
        rank += i < position ? !is_more_capable(device, other) : is_more_capable(other, device);
    }
    return rank;
}

static ag_status choose_device(struct metal *metal, int number) {
    id devices = objc.copy_all_devices();
    NSUInteger count = devices ? SEND(devices, count) : 0;
    for (NSUInteger i = 0; i < count; i++) {
        id device = SEND(devices, item, i);
        if (rank_of(devices, i) == number)
            metal->device = SEND(device, retain);
        metal->gpu.backend.peers += rank_of(devices, i) > number && !SEND(device, is_low_power);
    }
    SEND(devices, release);
    if (count == 0)
        return FAIL(AG_UNAVAILABLE, "Metal found no GPU; a virtual machine or sandbox may hide it");
    return metal->device
               ? AG_OK
               : FAIL(AG_UNAVAILABLE, "Metal found only %lu GPU%s", count, count == 1 ? "" : "s");
}

/* Metal does not count a GPU's cores. Tiles and splits need only a rough figure. */
static int guess_cores(const struct metal *metal, const char *name) {
    if (!metal->apple_silicon)
        return metal->unified_memory ? 4 : 16;
    return strstr(name, " Ultra") ? 64 : strstr(name, " Max") ? 32 : strstr(name, " Pro") ? 16 : 8;
}

/* Some Radeons and Intel GPUs accept SIMD-group functions and then compute them wrongly. */
static capability_set capabilities_of(const struct metal *metal) {
    capability_set capabilities = CAN(INT64) | CAN(DIVISION) | CAN(FLOAT16) | CAN(LIBRARY);
    if (metal->apple_silicon)
        capabilities |= CAN(SUBGROUPS) | CAN(FLOAT32_TILES) | CAN(FLOAT16_TILES) | CAN(TILE_ITEMS);
    if (metal->language_version >= LANGUAGE_3_1)
        capabilities |= CAN(BFLOAT16_TILES);
    return capabilities;
}

/* An Intel Mac's own graphics share the host's memory, and its cards are AMD's. */
static enum family family_of(const struct metal *metal) {
    return metal->apple_silicon    ? FAMILY_APPLE
           : metal->unified_memory ? FAMILY_INTEL
                                   : FAMILY_AMD_GCN;
}

static void describe(struct metal *metal) {
    struct backend *backend = &metal->gpu.backend;
    const char *name = objc_text(SEND(metal->device, name));
    snprintf(backend->description, sizeof backend->description, "%s", name);
    snprintf(backend->driver, sizeof backend->driver, "macOS %s",
             objc_text(SEND(this_process(), system_version)));
    backend->capabilities = capabilities_of(metal);
    backend->profile = *profile_of(backend->family = family_of(metal));
    backend->max_operands = SLOT_COUNT - FIRST_OPERAND_SLOT;
    backend->shares_host_memory = backend->maps_memory = metal->unified_memory;
    backend->memory_bytes = (int64_t)SEND(metal->device, working_set_bytes);
    backend->largest_allocation = (int64_t)SEND(metal->device, largest_buffer);
    metal->gpu.limits = (struct gpu_limits){
        .cores = guess_cores(metal, name),
        .shared_bytes = (int)SEND(metal->device, threadgroup_bytes),
        .subgroup = APPLE_SIMD_WIDTH,
        .matrix = {8, 8, 8},
        .parameter_bytes = MOST_INLINE_BYTES,
        .narrow_index_limit = NARROW_INDEX_LIMIT,
    };
    /* Half a second, for a core with 64 lanes at 1 GHz. */
    metal->gpu.most_library_multiplications = 32e9 * metal->gpu.limits.cores;
}

ag_status metal_open_device(struct metal *metal, struct backend_request *request) {
    TRY(choose_device(metal, request->number));
    request->found = true;
    /* A program that was linked with an old SDK is told 10.16 on any later system. There the first
     * kernel shows whether the system is new enough. */
    bool hides_version = macos_is_at_least(10, 16) && !macos_is_at_least(11, 0);
    if (!macos_is_at_least(12, 3) && !hides_version)
        return FAIL(AG_UNAVAILABLE, "Metal needs macOS 12.3 or later");
    metal->unified_memory = SEND(metal->device, has_unified_memory);
    metal->apple_silicon = SEND(metal->device, supports_family, FAMILY_APPLE7);
    if (metal->apple_silicon && macos_is_at_least(13, 3)) /* it crashes some Intel Macs */
        SEND(metal->device, compile_on_all_cores, true);
    /* Only bfloat tiles need more than the language of macOS 12. */
    metal->from_macos_15 = macos_is_at_least(15, 0);
    metal->language_version =
        metal->apple_silicon && macos_is_at_least(14, 0) ? LANGUAGE_3_1 : LANGUAGE_2_4;
    describe(metal);
    if (metal->gpu.limits.shared_bytes < REQUIRED_SHARED_BYTES)
        return FAIL(AG_UNAVAILABLE, "%s has under 32 KB of threadgroup memory",
                    metal->gpu.backend.description);
    return AG_OK;
}
