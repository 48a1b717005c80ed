/* From source to a pipeline. macOS keeps its own cache of compiled kernels on disk. */
#include "backends/metal/metal.h"

/* Left alone, fast math is on, and the language is that of the SDK that built the host program. */
static id new_library(const struct metal *metal, const char *source, id *error) {
    id options = SEND(SEND(objc.class_named("MTLCompileOptions"), alloc), init);
    SEND(options, set_language_version, metal->language_version);
    SEND(options, set_fast_math, false);
    id library = SEND(metal->device, new_library, objc_string(source), options, error);
    SEND(options, release);
    return library;
}

static id new_pipeline(const struct metal *metal, const char *source, id *error) {
    id library = new_library(metal, source, error);
    id function = library ? SEND(library, new_function, objc_string("entry")) : NULL;
    id pipeline = function ? SEND(metal->device, new_pipeline, function, error) : NULL;
    SEND(function, release);
    SEND(library, release);
    return pipeline;
}

/* Both numbers depend on the kernel: one that needs many registers may be allowed fewer threads. */
static ag_status check_threads(id pipeline, capability_set used) {
    NSUInteger threads = SEND(pipeline, most_threads), width = SEND(pipeline, simd_width);
    if (threads < WORKGROUP_THREADS)
        return FAIL(AG_DEVICE_FAILURE, "Metal allows a kernel %lu threads in a group, not %d",
                    threads, WORKGROUP_THREADS);
    if (used & (CAN(SUBGROUPS) | MATRIX_UNITS) && width != APPLE_SIMD_WIDTH)
        return FAIL(AG_DEVICE_FAILURE, "Metal gave a kernel SIMD-groups of %lu threads, not %d",
                    width, APPLE_SIMD_WIDTH);
    return AG_OK;
}

ag_status metal_compile(struct gpu *gpu, const char *source, capability_set used, struct text *log,
                        void **program) {
    AUTORELEASE_POOL;
    const struct metal *metal = (struct metal *)gpu;
    struct text whole = {0};
    text_append(&whole, "%s%s", metal->from_macos_15 ? "#define FROM_MACOS_15 1\n" : "", source);
    if (whole.failed)
        return FAIL_HOST_MEMORY();
    id error = NULL, pipeline = new_pipeline(metal, whole.characters.items, &error);
    text_free(&whole);
    if (!pipeline) {
        text_append(log, "%s\n", objc_error_text(error));
        return FAIL(AG_DEVICE_FAILURE, "Metal's compiler refused a kernel");
    }
    ag_status status = check_threads(pipeline, used);
    if (status == AG_OK)
        *program = pipeline;
    else
        SEND(pipeline, release);
    return status;
}

void metal_destroy(struct gpu *gpu, void *program) {
    (void)gpu;
    AUTORELEASE_POOL;
    SEND(program, release);
}
