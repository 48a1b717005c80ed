/* Each submission is one command buffer. Metal tracks which buffers its encoders use, and orders
 * them by that, so only commands within one encoder need barriers. */
#include "backends/metal/metal.h"

#include "base/arithmetic.h"

#include <string.h>

enum { DISPATCH_SERIAL = 0, DISPATCH_CONCURRENT = 1, SCOPE_BUFFERS = 1 };
enum { STATUS_COMPLETED = 4, ERROR_TIMEOUT = 2, ERROR_OUT_OF_MEMORY = 8 };
enum { BLIT_ALIGNMENT = 4 };

extern const char embedded_metal_copy[];

ag_status metal_create_commands(struct metal *metal) {
    metal->queue = SEND(metal->device, new_queue);
    if (!metal->queue)
        return FAIL(AG_DEVICE_FAILURE, "Metal could not make a command queue");
    struct text log = {0};
    void *program = NULL;
    ag_status status = metal_compile(&metal->gpu, embedded_metal_copy, 0, &log, &program);
    metal->byte_copier = program;
    const char *complaint = log.characters.items;
    if (complaint)
        set_error_message("%s: %.*s", ag_error_message(), (int)strcspn(complaint, "\n"), complaint);
    text_free(&log);
    return status;
}

void metal_end_encoder(struct metal *metal) {
    if (metal->encoder)
        SEND(metal->encoder, end_encoding);
    SEND(metal->encoder, release);
    metal->encoder = NULL;
    metal->encoder_kind = ENCODER_NONE;
}

void metal_destroy_commands(struct metal *metal) {
    metal_end_encoder(metal);
    for (int i = 0; i < SUBMISSION_COUNT; i++) {
        if (metal->gpu.submissions[i].in_flight) /* only after a failure */
            SEND(metal->command_buffers[i], wait);
        SEND(metal->command_buffers[i], release);
    }
    SEND(metal->byte_copier, release);
    SEND(metal->queue, release);
}

ag_status metal_begin(struct gpu *gpu) {
    struct metal *metal = (struct metal *)gpu;
    AUTORELEASE_POOL;
    id commands = SEND(metal->queue, command_buffer);
    if (!commands)
        return FAIL(AG_DEVICE_FAILURE, "Metal could not make a command buffer");
    metal->command_buffers[gpu->current] = SEND(commands, retain);
    return AG_OK;
}

/* On Radeons, concurrent dispatches are known to read stale values across a barrier. */
static bool is_concurrent(const struct metal *metal) { return metal->apple_silicon; }

static ag_status use_encoder(struct metal *metal, enum encoder_kind kind) {
    if (metal->encoder_kind == kind)
        return AG_OK;
    metal_end_encoder(metal);
    id commands = metal->command_buffers[metal->gpu.current];
    id encoder = kind == ENCODER_BLIT
                     ? SEND(commands, blit_encoder)
                     : SEND(commands, compute_encoder,
                            is_concurrent(metal) ? DISPATCH_CONCURRENT : DISPATCH_SERIAL);
    if (!encoder)
        return FAIL(AG_DEVICE_FAILURE, "Metal could not make a command encoder");
    metal->encoder = SEND(encoder, retain);
    metal->encoder_kind = kind;
    return AG_OK;
}

/* Intel Macs bind only at aligned offsets, so the kernel adds the remainder. */
static uint32_t remainder_of(struct binding binding) {
    return (uint32_t)(binding.offset % MEMORY_ALIGNMENT);
}

static void bind_slot(id encoder, struct binding binding, int slot) {
    SEND(encoder, set_buffer, buffer_of(binding),
         (NSUInteger)binding.offset - remainder_of(binding), (NSUInteger)slot);
}

ag_status metal_dispatch(struct gpu *gpu, const struct dispatch *dispatch) {
    struct metal *metal = (struct metal *)gpu;
    AUTORELEASE_POOL;
    TRY(use_encoder(metal, ENCODER_COMPUTE));
    id encoder = metal->encoder;
    SEND(encoder, set_pipeline, dispatch->program);
    SEND(encoder, set_bytes, dispatch->parameters, dispatch->parameter_bytes, PARAMETER_SLOT);
    /* A ramp has no memory, yet its slot must hold something. */
    struct binding stand_in = {0};
    for (int i = 0; i < dispatch->operand_count && !stand_in.memory; i++)
        stand_in = dispatch->operands[i];
    for (int i = 0; i < dispatch->operand_count; i++)
        bind_slot(encoder, dispatch->operands[i].memory ? dispatch->operands[i] : stand_in,
                  FIRST_OPERAND_SLOT + i);
    SEND(encoder, dispatch, (MTLSize){dispatch->grid[0], dispatch->grid[1], 1},
         (MTLSize){dispatch->threads, 1, 1});
    return AG_OK;
}

ag_status metal_repeat(struct metal *metal, struct binding target, int64_t bytes,
                       struct binding source, int64_t source_bytes) {
    uint32_t parameters[] = {remainder_of(target), remainder_of(source), (uint32_t)bytes,
                             (uint32_t)source_bytes};
    return metal_dispatch(&metal->gpu,
                          &(struct dispatch){
                              .program = metal->byte_copier,
                              .grid = {(uint32_t)divide_up(bytes, WORKGROUP_THREADS), 1},
                              .threads = WORKGROUP_THREADS,
                              .parameters = parameters,
                              .parameter_bytes = sizeof parameters,
                              .operands = (struct binding[]){target, source},
                              .operand_count = 2,
                          });
}

ag_status metal_copy(struct gpu *gpu, struct binding target, struct binding source, int64_t bytes) {
    struct metal *metal = (struct metal *)gpu;
    if ((target.offset | source.offset | bytes) % BLIT_ALIGNMENT ||
        (metal->unified_memory && bytes < gpu->backend.profile.blit_bytes))
        return metal_repeat(metal, target, bytes, source, bytes);
    AUTORELEASE_POOL;
    TRY(use_encoder(metal, ENCODER_BLIT));
    SEND(metal->encoder, copy, buffer_of(source), (NSUInteger)source.offset, buffer_of(target),
         (NSUInteger)target.offset, (NSUInteger)bytes);
    return AG_OK;
}

void metal_barrier(struct gpu *gpu) {
    struct metal *metal = (struct metal *)gpu;
    AUTORELEASE_POOL;
    if (metal->encoder_kind == ENCODER_BLIT)
        metal_end_encoder(metal);
    else if (metal->encoder_kind == ENCODER_COMPUTE && is_concurrent(metal))
        SEND(metal->encoder, memory_barrier, SCOPE_BUFFERS);
}

ag_status metal_commit(struct gpu *gpu) {
    struct metal *metal = (struct metal *)gpu;
    AUTORELEASE_POOL;
    metal_end_encoder(metal);
    SEND(metal->command_buffers[gpu->current], commit);
    return AG_OK;
}

static ag_status failure_of(id error) {
    NSInteger code = error ? SEND(error, code) : 0;
    const char *text = objc_error_text(error);
    int length = (int)strcspn(text, "\n");
    if (code == ERROR_OUT_OF_MEMORY)
        return FAIL(AG_OUT_OF_MEMORY, "the GPU ran out of memory (%.*s); try a smaller batch",
                    length, text);
    if (code == ERROR_TIMEOUT || strstr(text, "Interactivity"))
        return FAIL(AG_DEVICE_FAILURE,
                    "macOS stopped work that held the GPU for too long (%.*s); try a smaller "
                    "batch, or let the screen sleep",
                    length, text);
    return FAIL(AG_DEVICE_FAILURE, "the GPU failed: %.*s", length, text);
}

ag_status metal_await(struct gpu *gpu, int submission, struct interval *timing) {
    struct metal *metal = (struct metal *)gpu;
    AUTORELEASE_POOL;
    id commands = metal->command_buffers[submission];
    SEND(commands, wait);
    ag_status status =
        SEND(commands, status) == STATUS_COMPLETED ? AG_OK : failure_of(SEND(commands, error));
    if (timing)
        *timing = (struct interval){SEND(commands, start_time), SEND(commands, end_time)};
    SEND(commands, release);
    metal->command_buffers[submission] = NULL;
    return status;
}
