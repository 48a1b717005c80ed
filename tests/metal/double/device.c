#include "device.h"

#include "commands.h"
#include "foundation.h"
#include "launch.h"
#include "pipelines.h"

#include <sys/mman.h>

enum { PAGE = 4096, BUFFER_ALIGNMENT = 256, STORAGE_SHARED = 0, STORAGE_PRIVATE = 32 };
enum { APPLE1 = 1001, APPLE7 = 1007, APPLE9 = 1009, MAC2 = 2002, METAL3 = 5001 };

static size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

char *guarded_allocate(size_t bytes, size_t alignment) {
    size_t usable = round_up(bytes, PAGE);
    char *start = mmap(NULL, usable + 2 * PAGE, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(start != MAP_FAILED && mprotect(start + PAGE, usable, PROT_READ | PROT_WRITE) == 0,
            "out of memory");
    return start + PAGE + usable - round_up(bytes, alignment);
}

static void *contents(struct buffer *buffer) {
    REQUIRE(!buffer->is_private, "a private buffer has no contents");
    return buffer->bytes;
}

static void destroy_buffer(void *object) {
    struct buffer *buffer = object;
    munmap(buffer->bytes - (uintptr_t)buffer->bytes % PAGE - PAGE,
           round_up(buffer->length, PAGE) + 2 * PAGE);
    buffer->device->allocated_bytes -= buffer->length;
    release(buffer->device);
}

const struct class buffer_class = {
    "MTLBuffer", (const struct method[]){METHOD("contents", "^v", contents), {0}}, destroy_buffer};

static struct buffer *new_buffer(struct device *device, SEL selector, NSUInteger length,
                                 NSUInteger options) {
    REQUIRE(options == STORAGE_SHARED || options == STORAGE_PRIVATE, "%s has options %lu", selector,
            options);
    REQUIRE(length > 0 && length <= device->model->largest_buffer,
            "a buffer's length must be from 1 to maxBufferLength, not %lu", length);
    if (device->allocated_bytes + length > 2 * device->model->memory_bytes)
        return NULL; /* Metal pages buffers out, so it allows more than the working set */
    device->allocated_bytes += length;
    struct buffer *buffer = create(&buffer_class, sizeof *buffer);
    buffer->device = retain(device);
    buffer->bytes = guarded_allocate(length, BUFFER_ALIGNMENT);
    buffer->length = length;
    buffer->is_private = options == STORAGE_PRIVATE;
    return buffer;
}

static BOOL supports_family(struct device *device, SEL selector, NSInteger family) {
    REQUIRE((family >= APPLE1 && family <= APPLE9) || family == MAC2 || family == METAL3,
            "%s %ld is no family", selector, family);
    return (BOOL)(family == MAC2 ||
                  (device->model->apple7 && (family <= APPLE7 || family == METAL3)));
}

static void compile_on_all_cores(struct device *device, SEL selector, BOOL wanted) {
    REQUIRE(100 * this_machine()->major_version + this_machine()->minor_version >= 1303,
            "%s is from macOS 13.3 on", selector);
    REQUIRE(device->model->apple7, "%s crashes some Intel Macs", selector);
    device->compiles_on_all_cores = wanted;
}

static struct string *name_of(struct device *device) { return string_of(device->model->name); }
static BOOL is_low_power(struct device *device) { return (BOOL)device->model->low_power; }
static BOOL is_unified(struct device *device) { return (BOOL)device->model->unified_memory; }
static uint64_t working_set(struct device *device) { return device->model->memory_bytes; }
static NSUInteger largest_buffer(struct device *device) { return device->model->largest_buffer; }
static NSUInteger threadgroup_bytes(void) { return THREADGROUP_BYTES; }

static const struct method device_methods[] = {
    METHOD("name", "@", name_of),
    METHOD("isLowPower", "c", is_low_power),
    METHOD("hasUnifiedMemory", "c", is_unified),
    METHOD("supportsFamily:", "cq", supports_family),
    METHOD("recommendedMaxWorkingSetSize", "Q", working_set),
    METHOD("maxBufferLength", "Q", largest_buffer),
    METHOD("maxThreadgroupMemoryLength", "Q", threadgroup_bytes),
    METHOD("setShouldMaximizeConcurrentCompilation:", "vc", compile_on_all_cores),
    METHOD("newBufferWithLength:options:", "@QQ", new_buffer),
    METHOD("newCommandQueue", "@", new_queue),
    METHOD("newLibraryWithSource:options:error:", "@@@^@", new_library),
    METHOD("newComputePipelineStateWithFunction:error:", "@@^@", new_pipeline),
    {0}};
const struct class device_class = {"MTLDevice", device_methods};

/* The caller owns the array. */
EXPORTED struct array *MTLCopyAllDevices(void) {
    struct array *devices = create(&array_class, sizeof *devices);
    for (const struct gpu_model *model = this_machine()->gpus; model->name; model++) {
        struct device *device = create(&device_class, sizeof *device);
        device->model = model;
        devices->items[devices->count++] = device;
    }
    return devices;
}
