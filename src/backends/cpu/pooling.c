/* Pooling and its gradients, some channels of one image to a task. */
#include "backends/cpu/machine.h"
#include "base/arithmetic.h"

#include <string.h>

struct pooling {
    const struct job *job;
    int64_t block_channels, blocks;
};

/* Along one dimension: the part of a window that is inside the image, and what it divides by. */
struct extent {
    int64_t first, end, divisor;
};

static struct extent extent_of(const struct operation *operation, int axis, int64_t position,
                               int64_t size) {
    const struct window *window = &operation->window;
    int64_t start = position * window->stride[axis] - window->padding[axis];
    int64_t stop = smaller(start + window->size[axis], size + window->padding[axis]);
    struct extent extent = {larger(start, 0), smaller(stop, size), stop - start};
    if (operation->exclude_padding)
        extent.divisor = extent.end - extent.first;
    return extent;
}

static float *element_of(const struct planes *planes, int64_t channel, int64_t y, int64_t x) {
    return planes->data + channel * planes->channel_stride + y * planes->y_stride +
           x * planes->x_stride;
}

/* Averages one window into `pooled`, or shares `pooled` out over it. */
static void average_window(const struct planes *image, int64_t channel, struct extent down,
                           struct extent across, float *pooled, bool sharing) {
    float divisor = (float)(down.divisor * across.divisor);
    float value = sharing ? *pooled / divisor : 0;
    for (int64_t y = down.first; y < down.end; y++) {
        for (int64_t x = across.first; x < across.end; x++) {
            if (sharing)
                *element_of(image, channel, y, x) += value;
            else
                value += *element_of(image, channel, y, x);
        }
    }
    if (!sharing)
        *pooled = value / divisor;
}

static void average(const struct operation *operation, const struct planes *image,
                    const struct planes *pooled) {
    for (int64_t channel = 0; channel < pooled->channels; channel++)
        for (int64_t y = 0; y < pooled->height; y++)
            for (int64_t x = 0; x < pooled->width; x++)
                average_window(image, channel, extent_of(operation, 0, y, image->height),
                               extent_of(operation, 1, x, image->width),
                               element_of(pooled, channel, y, x),
                               operation->primitive == PRIMITIVE_AVERAGE_POOL_GRADIENT);
}

/* `positions` holds int32s, which are as wide as the floats that its type speaks of. */
static void route_to_maxima(const struct planes *sums, const struct planes *gradient,
                            const struct planes *positions) {
    for (int64_t channel = 0; channel < gradient->channels; channel++) {
        float *plane = element_of(sums, channel, 0, 0);
        for (int64_t y = 0; y < gradient->height; y++) {
            for (int64_t x = 0; x < gradient->width; x++) {
                int32_t position;
                memcpy(&position, element_of(positions, channel, y, x), sizeof position);
                if (position >= 0 && position < sums->channel_stride)
                    plane[position] += *element_of(gradient, channel, y, x);
            }
        }
    }
}

static void pooling_task(void *context, int64_t task, int thread) {
    const struct pooling *pooling = context;
    const struct job *job = pooling->job;
    const struct operation *operation = &job->group->operation;
    struct machine machine;
    machine_start(&machine, job, thread);

    const int64_t *sizes = job->group->anchor_result->sizes;
    int64_t image = task / pooling->blocks,
            channel = task % pooling->blocks * pooling->block_channels;
    int64_t channels = smaller(pooling->block_channels, sizes[IMAGE_CHANNEL] - channel);
    int64_t area = sizes[IMAGE_Y] * sizes[IMAGE_X];
    struct planes input = planes_of(job, 0, image, channel, channels);
    struct planes result = {machine.scratch, channels, sizes[IMAGE_Y], sizes[IMAGE_X], area,
                            sizes[IMAGE_X],  1};
    int32_t *positions = (int32_t *)machine.scratch + channels * area;

    if (operation->primitive == PRIMITIVE_MAX_POOL) {
        job->cpu->loops->windows->max_pool(result.data, positions, &input, &operation->window,
                                           result.height, result.width);
    } else if (operation->primitive == PRIMITIVE_AVERAGE_POOL) {
        average(operation, &input, &result);
    } else {
        memset(result.data, 0, (size_t)(channels * area) * sizeof(float));
        if (operation->primitive == PRIMITIVE_AVERAGE_POOL_GRADIENT) {
            average(operation, &result, &input);
        } else {
            struct planes maxima = planes_of(job, 1, image, channel, channels);
            route_to_maxima(&result, &input, &maxima);
        }
    }
    machine_finish(
        &machine,
        &(struct tile){0, image * sizes[IMAGE_CHANNEL] + channel, channels, 0, area, false},
        (struct results){{result.data, positions}, area});
}

ag_status run_pool(const struct job *job) {
    const int64_t *sizes = job->group->anchor_result->sizes,
                  *input = job->group->anchor_inputs->sizes;
    int64_t area = sizes[IMAGE_Y] * sizes[IMAGE_X];
    int64_t work = larger(area, input[IMAGE_Y] * input[IMAGE_X]);
    struct pooling pooling = {job, clamped(TASK_ELEMENTS / work, 1, sizes[IMAGE_CHANNEL]), 0};
    pooling.blocks = divide_up(sizes[IMAGE_CHANNEL], pooling.block_channels);
    return job_run(job, sizes[IMAGE_BATCH] * pooling.blocks,
                   2 * pooling.block_channels * area * (int64_t)sizeof(float), pooling_task,
                   &pooling);
}
