/* Command queues and their buffers. Nothing runs until the host waits for it, so a host that reads
 * a result or reuses its staging memory too soon gets wrong values every time. */
#ifndef METAL_DOUBLE_COMMANDS_H
#define METAL_DOUBLE_COMMANDS_H

#include "pipelines.h"

/* Either a range of a buffer, or bytes of its own. */
struct binding {
    struct buffer *buffer;
    NSUInteger offset, length;
    char *bytes;
};

/* What MPSMatrixMultiplication was asked for. */
struct product {
    bool transposes[2];
    NSUInteger rows, columns, depth;
    float alpha, beta;
    struct matrix_shape {
        NSUInteger rows, columns, row_bytes;
        uint32_t type;
    } shapes[3];
};

/* A dispatch if it has a pipeline, a product of its three bindings if that has rows, and otherwise
 * a copy from binding 0 to binding 1. It owns what it names. */
struct command {
    struct command *next;
    struct pipeline *pipeline;
    struct binding bindings[BUFFER_SLOTS];
    unsigned groups[3], threads;
    struct product product;
};

enum status { NOT_ENQUEUED = 0, COMMITTED = 2, COMPLETED = 4, FAILED = 5 };

struct command_buffer {
    struct object object;
    struct queue *queue;
    struct device *device;
    struct command_buffer *next;
    enum status status;
    bool is_encoding;
    /* Commands that may overlap run last first, so a new one goes in at `unordered`. */
    struct command *commands, **unordered;
    int command_count;
    double start_time, end_time;
};

struct queue *new_queue(struct device *device);

/* A zeroed command, which may run before any other since the last call of `order_commands`. */
struct command *add_command(struct command_buffer *commands);
void order_commands(struct command_buffer *commands);

void copy_binding(struct binding *target, struct binding source);
void clear_binding(struct binding *binding);

#endif
