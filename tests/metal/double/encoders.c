#include "encoders.h"

#include <stdlib.h>

enum { SERIAL = 0, CONCURRENT = 1, SCOPE_BUFFERS = 1 };
/* The strictest of any Mac's. */
enum { MOST_INLINE_BYTES = 4095, OFFSET_ALIGNMENT = 256, COPY_ALIGNMENT = 4 };

struct size {
    NSUInteger width, height, depth;
};

struct encoder {
    struct object object;
    struct command_buffer *commands; /* NULL once encoding has ended */
    bool concurrent;
    struct pipeline *pipeline;
    struct binding *bindings;
};

static struct encoder *start_encoder(struct command_buffer *commands, const struct class *class) {
    REQUIRE(commands->status == NOT_ENQUEUED, "a committed command buffer takes no encoder");
    REQUIRE(!commands->is_encoding, "a command buffer has one encoder at a time");
    commands->is_encoding = true;
    struct encoder *encoder = create(class, sizeof *encoder);
    encoder->commands = retain(commands);
    encoder->bindings = calloc(BUFFER_SLOTS, sizeof *encoder->bindings);
    REQUIRE(encoder->bindings, "out of memory");
    return autorelease(encoder);
}

struct encoder *compute_encoder_of(struct command_buffer *commands, SEL selector,
                                   NSUInteger dispatch_type) {
    REQUIRE(dispatch_type <= CONCURRENT, "%s %lu is no type", selector, dispatch_type);
    REQUIRE(dispatch_type == SERIAL || commands->device->model->apple7,
            "barriers between concurrent dispatches are unreliable on this GPU");
    struct encoder *encoder = start_encoder(commands, &compute_encoder_class);
    encoder->concurrent = dispatch_type == CONCURRENT;
    return encoder;
}

struct encoder *blit_encoder_of(struct command_buffer *commands) {
    return start_encoder(commands, &blit_encoder_class);
}

static struct command_buffer *commands_of(struct encoder *encoder, SEL selector) {
    REQUIRE(encoder->commands, "%s was sent after endEncoding", selector);
    return encoder->commands;
}

static void end_encoding(struct encoder *encoder, SEL selector) {
    order_commands(commands_of(encoder, selector));
    encoder->commands->is_encoding = false;
    release(encoder->commands);
    encoder->commands = NULL;
    release(encoder->pipeline);
    for (int slot = 0; slot < BUFFER_SLOTS; slot++)
        clear_binding(&encoder->bindings[slot]);
    free(encoder->bindings);
}

static void destroy_encoder(void *encoder) {
    REQUIRE(!((struct encoder *)encoder)->commands, "an encoder was released without endEncoding");
}

static struct binding range_of(struct encoder *encoder, SEL selector, void *object,
                               NSUInteger offset, NSUInteger length) {
    struct buffer *buffer = expect(object, &buffer_class);
    REQUIRE(buffer->device == commands_of(encoder, selector)->device,
            "%s the buffer is another device's", selector);
    REQUIRE(offset < buffer->length && length <= buffer->length - offset,
            "%s reaches beyond the buffer's %lu bytes", selector, buffer->length);
    return (struct binding){buffer, offset, length ? length : buffer->length - offset};
}

static void bind(struct encoder *encoder, SEL selector, struct binding binding, NSUInteger slot) {
    commands_of(encoder, selector);
    REQUIRE(slot < BUFFER_SLOTS, "%s there is no slot %lu", selector, slot);
    copy_binding(&encoder->bindings[slot], binding);
}

static void set_buffer(struct encoder *encoder, SEL selector, void *buffer, NSUInteger offset,
                       NSUInteger slot) {
    REQUIRE(offset % OFFSET_ALIGNMENT == 0, "%s the offset %lu is misaligned", selector, offset);
    bind(encoder, selector, range_of(encoder, selector, buffer, offset, 0), slot);
}

static void set_bytes(struct encoder *encoder, SEL selector, void *bytes, NSUInteger length,
                      NSUInteger slot) {
    REQUIRE(bytes && length > 0 && length <= MOST_INLINE_BYTES, "%s takes under 4 KB, not %lu",
            selector, length);
    bind(encoder, selector, (struct binding){.bytes = bytes, .length = length}, slot);
}

static void set_pipeline(struct encoder *encoder, SEL selector, void *object) {
    struct pipeline *pipeline = retain(expect(object, &pipeline_class));
    REQUIRE(pipeline->device == commands_of(encoder, selector)->device,
            "%s the pipeline is another device's", selector);
    release(encoder->pipeline);
    encoder->pipeline = pipeline;
}

static bool is_extent(NSUInteger extent) { return extent > 0 && extent <= UINT32_MAX; }

static void dispatch(struct encoder *encoder, SEL selector, struct size groups,
                     struct size threads) {
    struct command_buffer *commands = commands_of(encoder, selector);
    REQUIRE(encoder->pipeline, "a dispatch has no pipeline");
    const struct reflection *reflection = &encoder->pipeline->reflection;
    REQUIRE(is_extent(groups.width) && is_extent(groups.height) && is_extent(groups.depth),
            "a grid cannot be %lu x %lu x %lu", groups.width, groups.height, groups.depth);
    REQUIRE(threads.height == 1 && threads.depth == 1, "the double's threadgroups are lines");
    REQUIRE(threads.width > 0 && threads.width <= reflection->most_threads,
            "the pipeline does not allow %lu threads in a group", threads.width);

    struct command *command = add_command(commands);
    command->pipeline = retain(encoder->pipeline);
    command->threads = (unsigned)threads.width;
    command->groups[0] = (unsigned)groups.width;
    command->groups[1] = (unsigned)groups.height;
    command->groups[2] = (unsigned)groups.depth;
    for (int slot = 0; slot < BUFFER_SLOTS; slot++) {
        REQUIRE(encoder->bindings[slot].length >= reflection->slot_bytes[slot],
                "slot %d needs %u bytes, and has %lu", slot, reflection->slot_bytes[slot],
                encoder->bindings[slot].length);
        if (reflection->slot_bytes[slot])
            copy_binding(&command->bindings[slot], encoder->bindings[slot]);
    }
    if (!encoder->concurrent)
        order_commands(commands);
}

static void memory_barrier(struct encoder *encoder, SEL selector, NSUInteger scope) {
    REQUIRE(scope == SCOPE_BUFFERS, "%s %lu is not the scope of buffers", selector, scope);
    order_commands(commands_of(encoder, selector));
}

static void copy(struct encoder *encoder, SEL selector, void *source, NSUInteger source_offset,
                 void *target, NSUInteger target_offset, NSUInteger length) {
    REQUIRE(length > 0 && (source_offset | target_offset | length) % COPY_ALIGNMENT == 0,
            "on macOS a blit's offsets and size are multiples of 4");
    REQUIRE(source != target || source_offset + length <= target_offset ||
                target_offset + length <= source_offset,
            "a blit's ranges overlap");
    struct command *command = add_command(commands_of(encoder, selector));
    copy_binding(&command->bindings[0], range_of(encoder, selector, source, source_offset, length));
    copy_binding(&command->bindings[1], range_of(encoder, selector, target, target_offset, length));
}

static const struct method compute_methods[] = {
    METHOD("setComputePipelineState:", "v@", set_pipeline),
    METHOD("setBuffer:offset:atIndex:", "v@QQ", set_buffer),
    METHOD("setBytes:length:atIndex:", "v^vQQ", set_bytes),
    METHOD("dispatchThreadgroups:threadsPerThreadgroup:", "v{QQQ}{QQQ}", dispatch),
    METHOD("memoryBarrierWithScope:", "vQ", memory_barrier),
    METHOD("endEncoding", "v", end_encoding),
    {0}};
const struct class compute_encoder_class = {"MTLComputeCommandEncoder", compute_methods,
                                            destroy_encoder};

static const struct method blit_methods[] = {
    METHOD("copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:", "v@Q@QQ", copy),
    METHOD("endEncoding", "v", end_encoding),
    {0}};
const struct class blit_encoder_class = {"MTLBlitCommandEncoder", blit_methods, destroy_encoder};
