#include "backends/cuda/cuda.h"

#include "base/system.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

enum { OLDEST_MAJOR = 11 };

struct search {
    const char *file;
    library_taker *take;
    void *context;
};

static bool offer(const struct search *search, const char *path) {
    void *library = library_open((const char *[]){path, NULL});
    return library && search->take(library, search->context);
}

/* Looks in the folders that `pattern` matches under the first `length` characters of `root`. */
static bool look_under(const struct search *search, const char *root, size_t length,
                       const char *pattern) {
    struct text whole = {0};
    for (size_t i = 0; i < length; i++) /* a folder's name is no pattern */
        text_append(&whole, strchr("*?[\\", root[i]) ? "\\%c" : "%c", root[i]);
    text_append(&whole, "/%s/%s", pattern, search->file);
    glob_t found;
    bool taken = false;
    if (!whole.failed && glob(whole.characters.items, 0, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc && !taken; i++)
            taken = offer(search, found.gl_pathv[i]);
        globfree(&found);
    }
    text_free(&whole);
    return taken;
}

/* In a wheel, this library is site-packages/anygpu/_engine/libanygpu.so. */
static bool look_beside_our_package(const struct search *search) {
    static const char landmark;
    Dl_info ours;
    const char *slash = dladdr(&landmark, &ours) ? strrchr(ours.dli_fname, '/') : NULL;
    return slash && look_under(search, ours.dli_fname, (size_t)(slash - ours.dli_fname),
                               "../../nvidia/*/lib");
}

static bool look_under_variables(const struct search *search) {
    static const char *const places[][2] = {
        {"VIRTUAL_ENV", "lib/python3*/site-packages/nvidia/*/lib"},
        {"CONDA_PREFIX", "lib/python3*/site-packages/nvidia/*/lib"},
        {"CONDA_PREFIX", "lib"},
        {"CUDA_HOME", "lib64"},
        {"HOME", ".local/lib/python3*/site-packages/nvidia/*/lib"},
        {NULL}};
    for (int place = 0; places[place][0]; place++) {
        const char *root = environment_text(places[place][0]);
        if (root && look_under(search, root, strlen(root), places[place][1]))
            return true;
    }
    return false;
}

bool cuda_find_file(const char *file, library_taker *take, void *context) {
    const struct search search = {file, take, context};
    return offer(&search, file) || look_beside_our_package(&search) ||
           look_under_variables(&search) || look_under(&search, "", 0, "usr/local/cuda*/lib64") ||
           look_under(&search, "", 0, "usr/local/lib/python3*/*-packages/nvidia/*/lib");
}

bool cuda_find_library(const char *name, int driver_major, library_taker *take, void *context) {
    for (int major = driver_major; major >= OLDEST_MAJOR; major--) {
        char file[64];
        /* From 11.2 on, NVRTC's file kept that number. */
        snprintf(file, sizeof file, "lib%s.so.%d%s", name, major,
                 major == OLDEST_MAJOR && strcmp(name, "nvrtc") == 0 ? ".2" : "");
        if (cuda_find_file(file, take, context))
            return true;
    }
    return false;
}
