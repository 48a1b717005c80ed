/* What the Metal back end's files share. Every `id` that it stores is a reference that it owns. */
#ifndef ANYGPU_BACKENDS_METAL_METAL_H
#define ANYGPU_BACKENDS_METAL_METAL_H

#include "backends/backends.h"
#include "backends/gpu/gpu.h"
#include "backends/metal/objc.h"

/* A kernel's buffer arguments, as prelude.kernel numbers them. */
enum { PARAMETER_SLOT, FIRST_OPERAND_SLOT, SLOT_COUNT = 31 };

enum { APPLE_SIMD_WIDTH = 32 };

enum encoder_kind { ENCODER_NONE, ENCODER_COMPUTE, ENCODER_BLIT };

struct metal {
    struct gpu gpu;
    id device, queue;
    NSUInteger language_version;
    bool from_macos_15;
    bool unified_memory, apple_silicon;
    id byte_copier; /* a pipeline */

    id command_buffers[SUBMISSION_COUNT];
    id encoder; /* of the current one */
    enum encoder_kind encoder_kind;
};

/* A buffer's address is 0, so the address that a kernel sees of an operand is its offset. */
struct metal_buffer {
    struct memory memory;
    id buffer;
};

static inline id buffer_of(struct binding binding) {
    return ((const struct metal_buffer *)binding.memory)->buffer;
}

/* device.c */
ag_status metal_open_device(struct metal *metal, struct backend_request *request);

/* pipelines.c */
ag_status metal_compile(struct gpu *gpu, const char *source, capability_set used, struct text *log,
                        void **program);
void metal_destroy(struct gpu *gpu, void *program);

/* mps.c */
extern const struct gpu_library mps_library;

/* commands.c */
void metal_end_encoder(struct metal *metal);
/* Fills `bytes` of the target with the source, again and again. */
ag_status metal_repeat(struct metal *metal, struct binding target, int64_t bytes,
                       struct binding source, int64_t source_bytes);
ag_status metal_create_commands(struct metal *metal);
void metal_destroy_commands(struct metal *metal);
ag_status metal_begin(struct gpu *gpu);
ag_status metal_dispatch(struct gpu *gpu, const struct dispatch *dispatch);
ag_status metal_copy(struct gpu *gpu, struct binding target, struct binding source, int64_t bytes);
void metal_barrier(struct gpu *gpu);
ag_status metal_commit(struct gpu *gpu);
ag_status metal_await(struct gpu *gpu, int submission, struct interval *timing);

#endif
