#include "backends/cuda/cuda.h"

#include "base/arithmetic.h"
#include "base/disk_cache.h"
#include "base/system.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ARCHITECTURES = 64, OLDEST_KNOWN_TO_11 = 35, LAST_DROPPED_BY_13 = 72 };

/* NVRTC opens its other half by name alone, which the loader cannot find in pip's folders. */
static void load_builtins(const struct nvrtc *nvrtc, void *library) {
    Dl_info found;
    const char *slash =
        dladdr(dlsym(library, "nvrtcVersion"), &found) ? strrchr(found.dli_fname, '/') : NULL;
    char path[PATH_CAPACITY];
    if (slash && snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d",
                          (int)(slash - found.dli_fname), found.dli_fname, nvrtc->major,
                          nvrtc->minor) < PATH_CAPACITY)
        library_open((const char *[]){path, NULL});
}

/* Tegra's architectures are numbered among the cards', but neither runs the other's code. */
static bool is_tegra(int architecture) {
    static const int tegras[] = {32, 53, 62, 72, 87, 88, 101, 110};
    bool found = false;
    for (int i = 0; i < LENGTH(tegras); i++)
        found |= tegras[i] == architecture;
    return found;
}

/* A card's machine code runs on later cards of the same generation. */
bool nvrtc_choose_target(struct nvrtc *nvrtc, const int *known, int count) {
    int wanted = nvrtc->architecture ? nvrtc->architecture : known[0], best = 0;
    for (int i = 0; i < count; i++)
        if (known[i] == wanted || (known[i] < wanted && known[i] > best && !is_tegra(known[i])))
            best = known[i];
    if (!best)
        return false;
    nvrtc->emits_ptx = best != wanted && (best / 10 != wanted / 10 || is_tegra(wanted));
    nvrtc->architecture = best;
    return true;
}

static bool take_compiler(void *library, void *context) {
    struct nvrtc *table = context;
    bool complete = true;
    NVRTC_FUNCTIONS(LOAD_CUDA_FUNCTION)
    int count = 0, known[MAX_ARCHITECTURES];
    if (!complete || table->nvrtcVersion(&table->major, &table->minor) != 0 ||
        table->nvrtcGetNumSupportedArchs(&count) != 0 || count < 1 || count > MAX_ARCHITECTURES ||
        table->nvrtcGetSupportedArchs(known) != 0 || !nvrtc_choose_target(table, known, count))
        return false;
    load_builtins(table, library);
    return true;
}

ag_status nvrtc_open(struct nvrtc *nvrtc, int driver_major, int architecture) {
    nvrtc->architecture = architecture;
    if (cuda_find_library("nvrtc", driver_major, take_compiler, nvrtc))
        return AG_OK;
    if (architecture && architecture < OLDEST_KNOWN_TO_11)
        return FAIL(AG_UNAVAILABLE,
                    "no NVRTC from 11 on knows a GPU of compute capability %d.%d; its Vulkan "
                    "driver may serve",
                    architecture / 10, architecture % 10);
    bool newest = driver_major >= 13 && architecture > LAST_DROPPED_BY_13;
    return FAIL(AG_UNAVAILABLE, "no NVRTC for this GPU and driver was found; pip install %s",
                newest               ? "nvidia-cuda-nvrtc"
                : driver_major >= 12 ? "nvidia-cuda-nvrtc-cu12"
                                     : "nvidia-cuda-nvrtc-cu11");
}

/* Asks for the size, then the bytes. NULL if either fails. */
static char *take_output(void *program, int (*measure)(void *, size_t *),
                         int (*get)(void *, char *), size_t *bytes) {
    char *output = measure(program, bytes) == 0 && *bytes ? malloc(*bytes) : NULL;
    if (output && get(program, output) == 0)
        return output;
    free(output);
    return NULL;
}

static ag_status compile(const struct nvrtc *nvrtc, const char *source, const char *const *options,
                         int option_count, struct text *log, void **image, size_t *bytes) {
    void *program;
    if (nvrtc->nvrtcCreateProgram(&program, source, "kernel.cu", 0, NULL, NULL) != 0)
        return FAIL_HOST_MEMORY();
    int result = nvrtc->nvrtcCompileProgram(program, option_count, options);
    ag_status status = AG_OK;
    if (result == 0) {
        *image = nvrtc->emits_ptx
                     ? take_output(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, bytes)
                     : take_output(program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN, bytes);
        status = *image ? AG_OK : FAIL_HOST_MEMORY();
    } else {
        char *complaints =
            take_output(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, bytes);
        text_append(log, "%s", complaints ? complaints : "");
        free(complaints);
        status = FAIL(AG_DEVICE_FAILURE, "NVRTC failed with error %d", result);
    }
    nvrtc->nvrtcDestroyProgram(&program);
    return status;
}

ag_status nvrtc_compile(const struct nvrtc *nvrtc, const char *source, struct text *log,
                        void **image, bool *from_disk) {
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d", nvrtc->emits_ptx ? "compute" : "sm",
             nvrtc->architecture);
    /* Fusion changes no value, so nothing is contracted. `quotient` is the exact division. */
    const char *options[] = {target, "--fmad=false", "--prec-div=false", "--std=c++14", "-w"};

    struct text key = {0};
    text_append(&key, "anygpu %s, CUDA driver %d, NVRTC %d.%d", ANYGPU_VERSION,
                nvrtc->driver_version, nvrtc->major, nvrtc->minor);
    for (int i = 0; i < LENGTH(options); i++)
        text_append(&key, " %s", options[i]);
    text_append(&key, "\n%s", source);
    size_t bytes;
    *image = key.failed ? NULL : disk_cache_load(key.characters.items, &bytes);
    *from_disk = *image != NULL;
    ag_status status =
        *from_disk ? AG_OK : compile(nvrtc, source, options, LENGTH(options), log, image, &bytes);
    if (status == AG_OK && !*from_disk && !key.failed)
        disk_cache_store(key.characters.items, *image, bytes);
    text_free(&key);
    return status;
}
