#include "commands.h"

#include "encoders.h"
#include "inspection.h"
#include "shaders.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A queue blocks once 64 of its buffers are unfinished. macOS ends a buffer that keeps the GPU
 * from the display for too long, for which a count of commands stands in. */
enum { MOST_UNFINISHED = 64, MOST_COMMANDS = 1024, TIMEOUT_ERROR = 2 };

struct queue {
    struct object object;
    struct device *device;
    struct command_buffer *committed; /* oldest first; each is retained until it has run */
    int unfinished;
};

static pthread_mutex_t gpu_lock = PTHREAD_MUTEX_INITIALIZER;

void clear_binding(struct binding *binding) {
    release(binding->buffer);
    free(binding->bytes);
    *binding = (struct binding){0};
}

void copy_binding(struct binding *target, struct binding source) {
    if (source.buffer)
        retain(source.buffer);
    if (source.bytes) {
        char *bytes = malloc(source.length);
        REQUIRE(bytes, "out of memory");
        source.bytes = memcpy(bytes, source.bytes, source.length);
    }
    clear_binding(target);
    *target = source;
}

struct command *add_command(struct command_buffer *commands) {
    REQUIRE(++commands->command_count <= MOST_COMMANDS, "a command buffer grows without bound");
    struct command *command = calloc(1, sizeof *command);
    REQUIRE(command, "out of memory");
    command->next = *commands->unordered;
    return *commands->unordered = command;
}

void order_commands(struct command_buffer *commands) {
    while (*commands->unordered)
        commands->unordered = &(*commands->unordered)->next;
}

static void drop_commands(struct command_buffer *commands) {
    while (commands->commands) {
        struct command *command = commands->commands;
        commands->commands = command->next;
        release(command->pipeline);
        for (int slot = 0; slot < BUFFER_SLOTS; slot++)
            clear_binding(&command->bindings[slot]);
        free(command);
    }
}

static char *start_of(const struct binding *binding) {
    return binding->buffer ? binding->buffer->bytes + binding->offset : binding->bytes;
}

static struct activity activity;

EXPORTED struct activity metal_double_activity(void) { return activity; }

static void run_command(const struct command *command) {
    const struct binding *bindings = command->bindings;
    if (command->product.rows) {
        activity.library_products++;
        run_product(command);
        return;
    }
    if (!command->pipeline) {
        activity.blitted_bytes += (int64_t)bindings[0].length;
        memcpy(bindings[1].buffer->bytes + bindings[1].offset,
               bindings[0].buffer->bytes + bindings[0].offset, bindings[0].length);
        return;
    }
    activity.dispatches++;
    struct launch launch = {.threads = command->threads};
    memcpy(launch.groups, command->groups, sizeof launch.groups);
    for (int slot = 0; slot < BUFFER_SLOTS; slot++)
        launch.slots[slot] = start_of(&bindings[slot]);
    run_pipeline(command->pipeline, &launch);
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void run_oldest(struct queue *queue) {
    struct command_buffer *commands = queue->committed;
    commands->status = has_fault(TIMEOUTS) ? FAILED : COMPLETED;
    commands->start_time = seconds_now();
    if (commands->status == COMPLETED)
        for (const struct command *command = commands->commands; command; command = command->next)
            run_command(command);
    commands->end_time = seconds_now();
    drop_commands(commands);
    queue->committed = commands->next;
    queue->unfinished--;
    release(commands);
}

static void commit(struct command_buffer *commands) {
    REQUIRE(commands->status == NOT_ENQUEUED, "a command buffer was committed twice");
    REQUIRE(!commands->is_encoding, "a command buffer was committed with its encoder open");
    commands->status = COMMITTED;
    struct command_buffer **end = &commands->queue->committed;
    while (*end)
        end = &(*end)->next;
    *end = retain(commands);
}

static void wait_until_completed(struct command_buffer *commands) {
    REQUIRE(commands->status != NOT_ENQUEUED, "waiting for an uncommitted buffer never ends");
    pthread_mutex_lock(&gpu_lock);
    while (commands->status == COMMITTED)
        run_oldest(commands->queue);
    pthread_mutex_unlock(&gpu_lock);
}

static NSUInteger status_of(struct command_buffer *commands) { return commands->status; }
static double start_time(struct command_buffer *commands) { return commands->start_time; }
static double end_time(struct command_buffer *commands) { return commands->end_time; }

static struct error *error_after(struct command_buffer *commands) {
    return commands->status == FAILED
               ? error_of(TIMEOUT_ERROR, "Caused GPU Timeout Error\n(IOAF code 2)")
               : NULL;
}

static void destroy_command_buffer(void *object) {
    struct command_buffer *commands = object;
    commands->queue->unfinished -= commands->status == NOT_ENQUEUED;
    drop_commands(commands);
    release(commands->queue);
}

static const struct method command_buffer_methods[] = {
    METHOD("computeCommandEncoderWithDispatchType:", "@Q", compute_encoder_of),
    METHOD("blitCommandEncoder", "@", blit_encoder_of),
    METHOD("commit", "v", commit),
    METHOD("waitUntilCompleted", "v", wait_until_completed),
    METHOD("status", "Q", status_of),
    METHOD("error", "@", error_after),
    METHOD("GPUStartTime", "d", start_time),
    METHOD("GPUEndTime", "d", end_time),
    {0}};
const struct class command_buffer_class = {"MTLCommandBuffer", command_buffer_methods,
                                           destroy_command_buffer};

static struct command_buffer *command_buffer_of(struct queue *queue) {
    REQUIRE(++queue->unfinished <= MOST_UNFINISHED, "too many command buffers are in flight");
    struct command_buffer *commands = create(&command_buffer_class, sizeof *commands);
    commands->queue = retain(queue);
    commands->device = queue->device;
    commands->unordered = &commands->commands;
    return autorelease(commands);
}

struct queue *new_queue(struct device *device) {
    struct queue *queue = create(&queue_class, sizeof *queue);
    queue->device = retain(device);
    return queue;
}

static void destroy_queue(void *queue) { release(((struct queue *)queue)->device); }

const struct class queue_class = {
    "MTLCommandQueue",
    (const struct method[]){METHOD("commandBuffer", "@", command_buffer_of), {0}}, destroy_queue};
