/* The Mac that the double plays. METAL_DOUBLE names one, then any faults, with commas between:
 *
 *     m1       Apple silicon on macOS 14 (the default)
 *     radeon   A 2017 MacBook Pro on macOS 12: Intel HD Graphics 630 and a Radeon Pro 555
 *
 * The pipeline of any kernel whose source contains the text of METAL_DOUBLE_REFUSE is refused.
 * A kernel is miscompiled if its source has each of the lines of METAL_DOUBLE_MISCOMPILE: its
 * threadgroups lose their first thread. */
#ifndef METAL_DOUBLE_MACHINE_H
#define METAL_DOUBLE_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

/* FAULT(constant, its name in METAL_DOUBLE) */
#define FAULTS(FAULT)                                                                              \
    FAULT(NO_DEVICE, "no_device")                                                                  \
    FAULT(OLD_SYSTEM, "old_system")   /* macOS 12.2 */                                             \
    FAULT(OLD_SDK, "old_sdk")         /* the program is told that it runs on macOS 10.16 */        \
    FAULT(UPDATED, "updated")         /* another build of macOS */                                 \
    FAULT(NARROW_SUMS, "narrow_sums") /* MPS sums float16 in float16 */                            \
    FAULT(REFUSED_KERNELS, "refused_kernels") /* all of them */                                    \
    FAULT(REFUSED_INT64, "refused_int64")                                                          \
    FAULT(SMALL_THREADGROUPS, "small_threadgroups") /* pipelines allow 128 threads */              \
    FAULT(WRONG_KERNELS, "wrong_kernels")           /* each threadgroup loses its first thread */  \
    FAULT(WRONG_INT64, "wrong_int64")               /* only 48 bits are kept */                    \
    FAULT(WRONG_SHUFFLES, "wrong_shuffles")                                                        \
    FAULT(WRONG_TILES, "wrong_tiles")                                                              \
    FAULT(WRONG_HALVES, "wrong_halves") /* rounded towards zero */                                 \
    FAULT(TIMEOUTS, "timeouts")         /* every command buffer fails */

#define AS_CONSTANT(constant, name) constant,
enum fault { FAULTS(AS_CONSTANT) FAULT_COUNT };

struct gpu_model {
    const char *name;
    bool apple7, unified_memory, low_power;
    unsigned simd_width;
    uint64_t memory_bytes, largest_buffer;
};

struct machine {
    const char *name;
    int major_version, minor_version;
    unsigned newest_language;
    struct gpu_model gpus[3]; /* up to one without a name */
};

const struct machine *this_machine(void);
bool has_fault(enum fault fault);

#endif
