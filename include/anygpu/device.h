/* Devices. Each has one in-order queue: operators append to it and return at once. */
#ifndef ANYGPU_DEVICE_H
#define ANYGPU_DEVICE_H

#include "anygpu/status.h"

#include <stdbool.h>
#include <stdint.h>

/* A device stays open until the process ends, and is never released. */
typedef struct ag_device ag_device;

/* Returns the device named "metal", "cuda", "vulkan" or "cpu", or NULL if it cannot be used.
 * "vulkan:1" is the second device of that route. */
AG_API ag_device *ag_device_open(const char *name);

/* Returns the device given to ag_set_default_device, else the first that ANYGPU_DEVICE names, else
 * the first GPU that passes a self-test, else the CPU. NULL if a named device cannot be used. */
AG_API ag_device *ag_default_device(void);
AG_API ag_status ag_set_default_device(ag_device *device);

/* These three return "" for NULL. */
AG_API const char *ag_device_route(const ag_device *device);       /* "vulkan" */
AG_API const char *ag_device_name(const ag_device *device);        /* "vulkan:0" */
AG_API const char *ag_device_description(const ag_device *device); /* "AMD Radeon RX 580" */

/* Runs everything that is queued and waits for it. Failures that could not be seen at the call,
 * such as exhausted memory, are reported here or by the next read. A bad index or value spoils its
 * result and all that is computed from it. Each read of those fails, and this does if none has. */
AG_API ag_status ag_wait(ag_device *device);

/* While a thread waits for a device, it calls `should_stop` twenty times a second. If that returns
 * true, the wait fails with AG_INTERRUPTED, and the work goes on. NULL is the default. */
AG_API void ag_set_interrupt_check(bool (*should_stop)(void));

/* Lets large float32 products and convolutions, and their gradients, use matrix units on every
 * device. They are then at least as exact as TF32, which keeps 11 bits of each factor. It is off
 * until this is called. */
AG_API void ag_allow_tf32(bool allowed);

/* Waits, then returns all unused memory to the driver. */
AG_API ag_status ag_empty_cache(ag_device *device);

/* Restarts the random numbers of every device, open or not. The seed is 0 until this is called. */
AG_API void ag_seed(uint64_t seed);

typedef enum ag_statistic {
    AG_ALLOCATED_BYTES = 0,    /* held by live tensors, whether or not they have been computed */
    AG_RESERVED_BYTES = 1,     /* taken from the driver, cached blocks included */
    AG_PEAK_DEVICE_BYTES = 2,  /* the most memory that computed tensors have occupied at once */
    AG_DRIVER_ALLOCATIONS = 3, /* times that memory was taken from the driver */
    AG_KERNELS = 4,            /* kernels launched; uploads and downloads are not kernels */
    AG_COMPILES = 5,           /* kernels built for the device */
    AG_DISK_CACHE_HITS = 6,    /* those of the compiles that were found on disk */
    AG_PLANS = 7,              /* times that queued work had no cached plan */
    AG_CPU_FALLBACKS = 8,      /* kernels that a GPU could not run, and the CPU did */
    AG_MOVED_BYTES = 9,        /* between the device and host memory, to keep within its budget */
} ag_statistic;

/* Counts work that has been launched, so call ag_wait first. Returns -1 on failure. */
AG_API int64_t ag_device_statistic(ag_device *device, ag_statistic statistic);

#endif
