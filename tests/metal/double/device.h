/* MTLDevice and its buffers. */
#ifndef METAL_DOUBLE_DEVICE_H
#define METAL_DOUBLE_DEVICE_H

#include "machine.h"
#include "runtime.h"

struct device {
    struct object object;
    const struct gpu_model *model;
    _Atomic uint64_t allocated_bytes;
    bool compiles_on_all_cores;
};

struct buffer {
    struct object object;
    struct device *device;
    char *bytes;
    NSUInteger length;
    bool is_private;
};

/* Zeroed memory between two pages that fault. It ends within `alignment` bytes of the second. */
char *guarded_allocate(size_t bytes, size_t alignment);

#endif
