#include "routes/routes.h"

#include "base/arithmetic.h"
#include "base/system.h"
#include "routes/stored_profile.h"

#include <stdio.h>
#include <stdlib.h>

/* In order of preference. */
static const struct route routes[] = {
    {"metal", metal_open, true},
    {"cuda", cuda_open, true},
    {"vulkan", vulkan_open, true},
    {"cpu", cpu_open, false},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* held to change any of these */
static ag_device *_Atomic newest;
static uint64_t current_seed;
static bool parent_had_gpu;

const struct route *routes_at(int position) {
    return position < LENGTH(routes) ? &routes[position] : NULL;
}

void routes_name_device(const struct route *route, int number, char name[DEVICE_NAME_CAPACITY]) {
    snprintf(name, DEVICE_NAME_CAPACITY, route->is_gpu ? "%s:%d" : "%s", route->name, number);
}

/* A worker that was still in a driver or a compiler while the process tore that down would crash.
 */
static void stop_workers(void) {
    for (ag_device *device = newest; device; device = device->older)
        stream_stop(device->stream);
}

static void exit_at_once(int status) {
    fflush(NULL);
    _Exit(status);
}

/* Only ending the process can change its status, so this comes after the program's own handlers. */
static void tell_unread_faults(int status) {
    bool found = false;
    for (ag_device *device = newest; device; device = device->older) {
        if (!stream_is_orphaned(device->stream) && stream_tell_faults(device->stream) != AG_OK) {
            notice("%s (the program never read that result)", ag_error_message());
            found = true;
        }
    }
    if (found && status == EXIT_SUCCESS)
        exit_at_once(EXIT_FAILURE);
}

static void tell_unread_faults_regardless(void) { tell_unread_faults(EXIT_SUCCESS); }

/* A forked child has inherited the driver's handlers, which are next to run. */
static void spare_the_parent(int status) {
    if (parent_had_gpu) {
        tell_unread_faults(status);
        exit_at_once(status);
    }
}

/* Loading is the one moment that is nearly always the main thread's. */
__attribute__((constructor)) static void watch_for_exit(void) {
    if (!at_exit_with_status(tell_unread_faults))
        atexit(tell_unread_faults_regardless);
    at_exit_first(stop_workers);
}

/* A driver may fork while it is being opened, so `lock` cannot be held over a fork. */
static _Thread_local ag_device *held_over_fork;

static void before_fork(void) {
    held_over_fork = newest;
    while (held_over_fork && held_over_fork->is_gpu)
        held_over_fork = held_over_fork->older;
    if (held_over_fork)
        stream_before_fork(held_over_fork->stream);
}

static void after_fork_in_parent(void) {
    if (held_over_fork)
        stream_after_fork(held_over_fork->stream, false);
}

static void after_fork_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    for (ag_device *device = newest; device; device = device->older) {
        parent_had_gpu |= device->is_gpu;
        if (device == held_over_fork)
            stream_after_fork(device->stream, true);
        else
            stream_orphan(device->stream);
    }
}

ag_status routes_apply_profile(ag_device *device, const struct profile *profile) {
    int unused = (profile->units_float32 ? 0 : CAN(FLOAT32_TILES)) |
                 (profile->units_16_bits ? 0 : CAN(FLOAT16_TILES) | CAN(BFLOAT16_TILES)) |
                 (profile->library_float32 || profile->library_16_bits ? 0 : CAN(LIBRARY));
    int usable = device->claimed & ~device->failed & ~unused;
    TRY(stream_set_profile(device->stream, profile));
    return stream_set_capabilities(
        device->stream, (capability_set)(usable & MATRIX_UNITS ? usable : usable & ~KNOWN_ITEMS),
        false);
}

static ag_status start_gpu(ag_device *device) {
    const struct backend *backend = stream_backend(device->stream);
    enum family family;
    TRY(starting_family(device, &family));
    struct profile profile = backend->profile;
    device->claimed = backend->capabilities;
    profile_adopt(&profile, family);
    device->is_tuned = load_tuning(device, &profile);
    device->failed = load_faults(device, &profile);
    TRY(routes_apply_profile(device, &profile));
    capability_set failed;
    TRY(self_test(device->stream, &failed));
    device->failed |= failed;
    return AG_OK;
}

static ag_status start_device(const struct route *route, struct backend_request *request,
                              ag_device *device) {
    int64_t memory_limit = INT64_MAX;
    TRY(environment_size("ANYGPU_MEMORY_LIMIT", &memory_limit));
    device->route = route->name;
    device->is_gpu = route->is_gpu;
    device->number = request->number;
    routes_name_device(route, request->number, device->name);
    struct backend *backend;
    TRY(route->open(request, &backend));
    TRY(stream_create(backend, device->name, device, &device->stream));
    ag_status status = route->is_gpu ? start_gpu(device) : AG_OK;
    struct failure failure;
    failure_capture(
        &failure, status == AG_OK ? stream_set_memory_limit(device->stream, memory_limit) : status);
    if (failure.status != AG_OK) {
        stream_destroy(device->stream);
        return failure_raise(&failure);
    }
    stream_seed(device->stream, current_seed, 0);
    return AG_OK;
}

static ag_status open_device(const struct route *route, struct backend_request *request,
                             ag_device **opened) {
    if (route->is_gpu && parent_had_gpu)
        return refuse_forked_child();
    for (ag_device *device = newest; device; device = device->older) {
        if (device->route == route->name && device->number == request->number &&
            !(request->hardware_only && stream_backend(device->stream)->runs_on_host)) {
            *opened = device;
            return AG_OK;
        }
    }
    ag_device *device = calloc(1, sizeof *device);
    ag_status status = device ? start_device(route, request, device) : FAIL_HOST_MEMORY();
    if (status != AG_OK) {
        free(device);
        return status;
    }
    device->older = atomic_load(&newest);
    if (!device->older)
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    newest = device;
    *opened = device;
    if (stream_backend(device->stream)->exit_harms_parent)
        at_exit_with_status(spare_the_parent);
    atexit(stop_workers); /* whichever thread exits, ahead of this driver's own handlers */
    return AG_OK;
}

ag_status routes_try(const struct route *route, struct backend_request *request,
                     ag_device **device) {
    pthread_mutex_lock(&lock);
    ag_status status = open_device(route, request, device);
    pthread_mutex_unlock(&lock);
    return status;
}

void routes_seed(uint64_t seed) {
    pthread_mutex_lock(&lock);
    current_seed = seed;
    for (ag_device *device = newest; device; device = device->older)
        stream_seed(device->stream, seed, 0);
    pthread_mutex_unlock(&lock);
}

ag_status routes_flush_if_due(void) {
    for (ag_device *device = newest; device; device = device->older)
        TRY(stream_flush_if_due(device->stream));
    return AG_OK;
}
