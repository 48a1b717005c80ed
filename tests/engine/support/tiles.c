#include "tiles.h"

#include "backends/gpu/parts.h"
#include "harness.h"
#include "routes/routes.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static struct profile original;
static bool is_changed;

static struct backend *replanning_backend(void) {
    assert_ok(ag_wait(device));
    assert_ok(stream_set_fusion(device->stream, true));
    assert_ok(ag_wait(device));
    return (struct backend *)stream_backend(device->stream);
}

struct profile *changeable_profile(void) {
    struct backend *backend = replanning_backend();
    if (!is_changed)
        original = backend->profile;
    is_changed = true;
    return &backend->profile;
}

void restore_profile(void) {
    if (is_changed)
        replanning_backend()->profile = original;
    is_changed = false;
}

/* A `primitive` below 0 stands for any. Only kernels that a plan still uses count. */
static bool is_in_use(int primitive, enum method method) {
    const struct gpu *gpu = (const struct gpu *)stream_backend(device->stream);
    assert_ok(ag_wait(device));
    for (const struct table_entry *entry = gpu->kernels.newest; entry; entry = entry->older) {
        const struct form *form = entry->key;
        if (has_methods(form->primitive) && form->method == method &&
            (primitive < 0 || form->primitive == primitive) &&
            (((const struct kernel *)entry)->users || ((const struct kernel *)entry)->refusal))
            return true;
    }
    return false;
}

void assert_method_was_used(enum primitive primitive, enum method method) {
    CHECK(on_cpu() || is_in_use((int)primitive, method), "primitive %d did not use method %d",
          primitive, method);
}

/* Leaves the search no other method to prefer. */
static void favour(struct profile *profile, enum method method) {
    profile->element_depth = 0;
    profile->block_load_cost *= method == BY_MATRIX_UNITS ? 1e6 : 1;
    profile->weight_packing_multiplications = profile->float32_packing_multiplications = 0;
    profile->vector_rows = method == BY_VECTORS ? 16 : 0;
    profile->matrix_unit_rows = method == BY_VECTORS ? 17 : 1;
    profile->bundle_unit_fewest_rows = method == BY_BUNDLE_UNITS ? 1 : INT_MAX;
    profile->winograd_fetch_cost = method == BY_WINOGRAD ? 0 : 1e9;
    profile->conv_fetch_cost = method == BY_WINOGRAD ? 1e9 : profile->conv_fetch_cost;
}

bool takes_every_tile(void) {
    const char *variant = getenv("ANYGPU_TEST_VARIANT");
    return variant && (strcmp(variant, "every_tile") == 0 || strcmp(variant, "nvrtc_ampere") == 0);
}

void run_with_each_tile(size_t list, enum method method, void (*check)(void)) {
    const struct backend *backend = stream_backend(device->stream);
    capability_set needed = method == BY_MATRIX_UNITS   ? CAN(FLOAT16_TILES)
                            : method == BY_BUNDLE_UNITS ? CAN(FLOAT16_TILES) | CAN(FACTOR_ITEMS)
                            : method == BY_DOTS         ? CAN(FLOAT16_DOTS)
                                                        : 0;
    if (on_cpu() || (backend->capabilities & needed) != needed) {
        check();
        return;
    }
    capability_set capabilities = backend->capabilities;
    if (method != BY_MATRIX_UNITS) /* they may take float32 too */
        assert_ok(stream_set_capabilities(
            device->stream, capabilities & (capability_set)~CAN(FLOAT32_TILES), false));
    int used = 0;
    struct tile_shape listed[MAX_LISTED_TILES + 1];
    memcpy(listed, (const char *)&backend->profile + list, sizeof listed);
    for (const struct tile_shape *tile = listed; tile->threads && (takes_every_tile() || !used);
         tile++) {
        struct profile *profile = changeable_profile();
        struct tile_shape *only = (struct tile_shape *)((char *)profile + list);
        favour(profile, method);
        only[0] = *tile;
        only[1].threads = 0;
        check();
        used += is_in_use(-1, method);
        restore_profile();
    }
    assert_ok(stream_set_capabilities(device->stream, capabilities, false));
    CHECK(used, "no tile of method %d was used", method);
}
