#include "stand_ins.h"

#include "harness.h"
#include "routes/routes.h"

static struct backend *idle_backend(void) {
    assert_ok(ag_wait(device));
    return (struct backend *)stream_backend(device->stream);
}

struct backend_functions *changeable_backend(const struct backend_functions **sound) {
    static struct backend_functions copy;
    struct backend *backend = idle_backend();
    if (backend->functions != &copy)
        *sound = backend->functions;
    copy = **sound;
    backend->functions = &copy;
    return &copy;
}

struct gpu_functions *changeable_gpu(const struct gpu_functions **sound) {
    static struct gpu_functions copy;
    struct gpu *gpu = (struct gpu *)idle_backend();
    if (gpu->functions != &copy)
        *sound = gpu->functions;
    copy = **sound;
    gpu->functions = &copy;
    return &copy;
}
