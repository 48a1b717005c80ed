#include "other_gpus.h"

#include "backends/gpu/parts.h"
#include "harness.h"
#include "routes/routes.h"

#ifndef ANYGPU_WITHOUT_VULKAN
#include "backends/vulkan/vulkan.h"
#endif

#include <string.h>

/* The self-test must pass with the new capabilities too, so its kernels are made again. */
static void test_with(struct backend *backend, int capabilities) {
    assert_ok(stream_set_capabilities(device->stream, (capability_set)capabilities, false));
    assert_ok(ag_wait(device));
    kernels_evict((struct gpu *)backend, 0);
    capability_set failed;
    assert_ok(self_test(device->stream, &failed));
    assert_int_equal(failed, 0);
    assert_int_equal(backend->profile.weight_count, 0);
}

/* Puts text before the prelude, and between it and the kernel. */
static void extend_prelude(struct backend *backend, const char *before, const char *after) {
    static struct text prelude;
    struct gpu *gpu = (struct gpu *)backend;
    const char *marker = strstr(gpu->prelude, "SPLICE_KERNEL");
    text_append(&prelude, "%s%.*s\n%s%s", before, (int)(marker - gpu->prelude), gpu->prelude, after,
                marker);
    gpu->prelude = prelude.characters.items;
}

void decode_float16_as_polaris(struct backend *backend) {
    test_with(backend, (backend->capabilities & ~CAN(FLOAT16)) | CAN(FLOAT16_DECODING));
}

/* The prelude is not told of the capability, since the driver lacks the instruction. */
void take_dot_products_as_rdna2(struct backend *backend) {
    extend_prelude(
        backend,
        "#if USES_FLOAT16_DOTS\n#undef USES_FLOAT16_DOTS\n#define USES_FLOAT16_DOTS 0\n#define "
        "EMULATES_DOTS\n#endif\n",
        "#ifdef EMULATES_DOTS\n#undef USES_FLOAT16_DOTS\n#define USES_FLOAT16_DOTS 1\n"
        "#define dot_add(a, b, sum) multiply_add(decoded((a) >> 16), decoded((b) >> 16), "
        "multiply_add(decoded((a) & 0xffffu), decoded((b) & 0xffffu), sum))\n#endif\n");
    test_with(backend, backend->capabilities | CAN(FLOAT16_DOTS));
}

void transpose_stages_as_rdna3(struct backend *backend) {
    backend->profile.stages_along_depth = 1;
    test_with(backend, backend->capabilities);
}

/* Tiles of 8 x 16 x 16, each made of Metal's square ones. */
void take_oblong_tiles_as_intel(struct backend *backend) {
    static const char tiles[] =
        "#if ON_MATRIX_UNITS\n"
        "struct wide_left { left_tile parts[2]; };\n"
        "struct wide_right { right_tile parts[2][2]; };\n"
        "struct wide_sums { sum_tile parts[2]; };\n"
        "#define EACH(i) for (u32 i = 0; i < 2; i++)\n"
        "#define LOAD(tile, first, pitch, by_columns, down, across) metal::simdgroup_load(tile, "
        "(const threadgroup tile_element *)&scratch.runs[first + ((by_columns) ? 8 * across * "
        "(pitch) + down : 8 * down * (pitch) + across)], "
        "8 * (pitch), 0, by_columns)\n"
        "#define left_tile wide_left\n#define right_tile wide_right\n#define sum_tile wide_sums\n"
        "#undef CLEAR_SUMS\n#undef LOAD_LEFT\n#undef LOAD_RIGHT\n#undef MULTIPLY_TILES\n#undef "
        "STORE_SUMS\n"
        "#define CLEAR_SUMS(tile) EACH(j) tile.parts[j] = metal::make_filled_simdgroup_matrix<f32, "
        "8>(0.0f)\n"
        "#define LOAD_LEFT(tile, first, pitch, by) EACH(k) LOAD(tile.parts[k], first, pitch, by, "
        "0, k)\n"
        "#define LOAD_RIGHT(tile, first, pitch, by) EACH(k) EACH(j) LOAD(tile.parts[k][j], first, "
        "pitch, by, k, j)\n"
        "#define MULTIPLY_TILES(sums, left, right) EACH(k) EACH(j) "
        "metal::simdgroup_multiply_accumulate(sums.parts[j], left.parts[k], right.parts[k][j], "
        "sums.parts[j])\n"
        "#define STORE_SUMS(tile, first, pitch) EACH(j) "
        "metal::simdgroup_store(tile.parts[j], (threadgroup f32 *)&scratch.runs[first + 2 * j], 4 "
        "* (pitch))\n"
        "#endif\n";
    extend_prelude(backend, "", tiles);
    ((struct gpu *)backend)->limits.matrix = (struct matrix_tile){8, 16, 16};
    profile_adopt(&backend->profile, FAMILY_INTEL_XE2);
    test_with(backend, backend->capabilities & ~(CAN(FLOAT32_TILES) | CAN(TILE_ITEMS)));
}

/* The memory is coherent all the same, but the validation layers check the ranges. */
void stage_incoherently_as_intel(struct backend *backend) {
#ifndef ANYGPU_WITHOUT_VULKAN
    ((struct buffer *)((struct gpu *)backend)->staging)->is_coherent = false;
#endif
    test_with(backend, backend->capabilities);
}
