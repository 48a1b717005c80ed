#include "variants.h"

#include "backends/cpu/cpu.h"
#include "backends/cuda/cuda.h"
#include "backends/gpu/parts.h"
#include "harness.h"
#include "other_gpus.h"
#include "routes/routes.h"
#include "stream/state.h"
#include "weak_floats.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_SKIPPED = 77, NEWEST_DRIVER = 13 };

static struct nvrtc nvrtc;

static void use_baseline_loops(struct backend *backend) {
    ((struct cpu *)backend)->loops = &loops_baseline;
}

static void require_neon_loops(struct backend *backend) {
    assert_string_equal(((struct cpu *)backend)->loops->name, "NEON");
}

static void use_wide_indices(struct backend *backend) {
    ((struct gpu *)backend)->limits.narrow_index_limit = 0;
}

static void pose_as_large_gpu(struct backend *backend) {
    ((struct gpu *)backend)->limits.cores = 132;
}

static void take_many_turns(struct backend *backend) { backend->profile.busy_points = 0; }

/* Every launch is made a few workgroups at a time. */
static void cut_every_launch(struct backend *backend) {
    ((struct gpu *)backend)->longest_seconds = 0;
}

/* Unlike ANYGPU_MEMORY_LIMIT, this refuses no tensor. Nearly all of them are spilled. */
static void leave_little_memory(struct backend *backend) {
    backend->profile.mapped_snapshot_bytes = 1 << 10; /* so that adopted memory is spilled too */
    residence_set_limit(&device->stream->worker.executor.residence, 8 << 10);
}

/* The suites look for this variant themselves; see tiles.h. */
static void try_every_tile(struct backend *backend) { (void)backend; }

static void use_baseline_kernels(struct backend *backend) {
    assert_ok(stream_set_capabilities(device->stream, backend->capabilities & CAN(INT64), false));
}

/* The self-test must pass on those too, so its kernels are made again. */
static void use_weak_floats(struct backend *backend) {
    weaken_floats(backend);
    assert_ok(stream_set_fusion(device->stream, true)); /* which drops the plans */
    assert_ok(ag_wait(device));
    kernels_evict((struct gpu *)backend, 0);
    capability_set failed;
    assert_ok(self_test(device->stream, &failed));
    assert_int_equal(failed, 0);
    ag_scope_begin();
    assert_true(ag_item(ag_mul(ag_full(device, AG_FLOAT32, AG_SCALAR, FLT_MIN), ag_number(0.5))) ==
                0);
    assert_ok(ag_scope_end());
}

static void require_matrix_units(struct backend *backend) {
    const capability_set needed = CAN(FLOAT16_TILES) | KNOWN_ITEMS;
    CHECK((backend->capabilities & needed) == needed, "there are no working matrix units");
}

/* With NVRTC open, it compiles the kernel first. */
static ag_status refuse_kernel(struct gpu *gpu, const char *source, capability_set used,
                               struct text *log, void **program) {
    (void)gpu, (void)used, (void)program;
    void *image = NULL;
    bool from_disk;
    if (nvrtc.major && nvrtc_compile(&nvrtc, source, log, &image, &from_disk) != AG_OK) {
        print_error("%s\n%s\n", ag_error_message(), log->characters.items);
        abort(); /* cmocka cannot fail a test from this thread */
    }
    free(image);
    return FAIL(AG_DEVICE_FAILURE, "refused for the test");
}

/* The CPU then does all of the GPU's work. */
static void refuse_kernels(struct backend *backend) {
    static struct gpu_functions refusing;
    struct gpu *gpu = (struct gpu *)backend;
    refusing = *gpu->functions;
    refusing.compile = refuse_kernel;
    gpu->functions = &refusing;
}

/* Generates CUDA's kernels, in their fastest and baseline forms, without its GPU. */
static void compile_for_cuda(struct backend *backend, int architecture) {
    if (nvrtc_open(&nvrtc, NEWEST_DRIVER, architecture) != AG_OK) {
        print_message("skipped: %s\n", ag_error_message());
        exit(EXIT_SKIPPED);
    }
    print_message("NVRTC %d.%d for sm_%d\n", nvrtc.major, nvrtc.minor, nvrtc.architecture);
    cuda_describe_kernels((struct gpu *)backend, nvrtc.architecture, 132);
    assert_ok(stream_set_capabilities(device->stream, backend->capabilities, false));
    refuse_kernels(backend);
}

static void compile_for_oldest_cuda(struct backend *backend) { compile_for_cuda(backend, 0); }
static void compile_for_ampere(struct backend *backend) { compile_for_cuda(backend, AMPERE); }

static const struct {
    const char *name;
    bool for_cpu;
    void (*apply)(struct backend *);
} variants[] = {
    {"baseline_loops", true, use_baseline_loops},
    {"neon_loops", true, require_neon_loops},
    {"wide_indices", false, use_wide_indices},
    {"large_gpu", false, pose_as_large_gpu},
    {"many_turns", false, take_many_turns},
    {"short_launches", false, cut_every_launch},
    {"little_memory", false, leave_little_memory},
    {"little_memory", true, leave_little_memory},
    {"baseline_kernels", false, use_baseline_kernels},
    {"every_tile", false, try_every_tile},
    {"weak_floats", false, use_weak_floats},
    {"float16_decoding", false, decode_float16_as_polaris},
    {"dot_products", false, take_dot_products_as_rdna2},
    {"transposing_stages", false, transpose_stages_as_rdna3},
    {"oblong_tiles", false, take_oblong_tiles_as_intel},
    {"incoherent_staging", false, stage_incoherently_as_intel},
    {"matrix_units", false, require_matrix_units},
    {"refused_kernels", false, refuse_kernels},
    {"nvrtc_oldest", false, compile_for_oldest_cuda},
    {"nvrtc_ampere", false, compile_for_ampere},
};

void apply_variant(const char *name) {
    for (int i = 0; i < LENGTH(variants); i++) {
        if (variants[i].for_cpu == on_cpu() && strcmp(variants[i].name, name) == 0) {
            variants[i].apply((struct backend *)stream_backend(device->stream));
            return;
        }
    }
    CHECK(!*name, "%s has no variant '%s'", ag_device_name(device), name);
}
