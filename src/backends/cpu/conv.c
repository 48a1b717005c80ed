/* Convolution and its gradients as matrix products. Windows are unfolded a patch at a time, into
 * lines that stay in the thread's cache. */
#include "backends/cpu/blas.h"
#include "backends/cpu/machine.h"
#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

enum {
    UNFOLDED_FLOATS = 1 << 15,
    FEWEST_POSITIONS = 256,
    LINES_PER_BLOCK = 512, /* the gradients take input channels in blocks of about this many taps */
};

/* Channel counts are those of one group. */
struct convolution {
    const struct job *job;
    const struct window *window;
    int64_t images, groups, inputs, outputs, taps;
    int64_t depth, height, width; /* of the output */
    int64_t block_channels, blocks;
    int64_t patch_height, patch_width, patches_across, plane_patches, patches;
    int64_t pitch;       /* of lines of a patch's positions */
    const float *weight; /* contiguous */
};

/* A patch lies in one plane of a volume, and those of one plane are numbered together. */
static struct patch patch_of(const struct convolution *conv, int64_t number) {
    int64_t z = number / conv->plane_patches;
    number %= conv->plane_patches;
    int64_t y = number / conv->patches_across * conv->patch_height;
    int64_t x = number % conv->patches_across * conv->patch_width;
    return (struct patch){y, smaller(conv->patch_height, conv->height - y), x,
                          smaller(conv->patch_width, conv->width - x), z};
}

/* A task's scratch: the unfolded input, a line for each output channel, and then what it needs. */
static float *output_lines(const struct convolution *conv, float *unfolded) {
    return unfolded + conv->block_channels * conv->taps * conv->pitch;
}

static int64_t floats_of_lines(const struct convolution *conv) {
    return (conv->block_channels * conv->taps + conv->outputs) * conv->pitch;
}

/* Unfolds or folds the windows of a patch. `planes` are the first of volumes that are `depth` deep.
 */
static void move_windows(const struct convolution *conv, bool folding, float *lines,
                         struct planes planes, int64_t depth, int64_t z_stride,
                         const struct patch *patch) {
    const struct window_loops *loops = conv->job->cpu->loops->windows;
    const struct window *window = conv->window;
    int64_t size = window->size[WINDOW_Z], at_once = size == 1 ? planes.channels : 1;
    int64_t floats = at_once * conv->taps / size * conv->pitch;
    for (int64_t channel = 0; channel < planes.channels; channel += at_once) {
        for (int64_t tap = 0; tap < size; tap++, lines += floats) {
            int64_t z = patch->z * window->stride[WINDOW_Z] + tap * window->dilation[WINDOW_Z] -
                        window->padding[WINDOW_Z];
            if (z >= 0 && z < depth) {
                struct planes part = planes;
                part.data += channel * planes.channel_stride + z * z_stride;
                part.channels = at_once;
                (folding ? loops->fold : loops->unfold)(lines, conv->pitch, &part, window, patch);
            } else if (!folding) {
                memset(lines, 0, (size_t)floats * sizeof(float));
            }
        }
    }
}

static void unfold_input(const struct convolution *conv, float *lines, int64_t image,
                         int64_t channel, int64_t channels, const struct patch *patch) {
    const struct layout *input = &conv->job->group->anchor_inputs[1];
    move_windows(conv, false, lines, planes_of(conv->job, 1, image, channel, channels),
                 input->sizes[VOLUME_Z], input->strides[VOLUME_Z], patch);
}

/* A patch of the output's gradient, by channel and position. It is copied only if it is strided. */
static struct matrix gradient_matrix(const struct convolution *conv, int input, float *lines,
                                     int64_t image, int64_t group, const struct patch *patch) {
    static const struct window single = {{1, 1}, {1, 1}, {0, 0}, {1, 1}};
    struct planes planes = planes_of(conv->job, input, image, group * conv->outputs, conv->outputs);
    planes.data += patch->z * conv->job->group->anchor_inputs[input].strides[VOLUME_Z];
    if (planes.x_stride == 1 && planes.y_stride == planes.width)
        return (struct matrix){planes.data + patch->y * planes.width + patch->x,
                               planes.channel_stride, 1};
    conv->job->cpu->loops->windows->unfold(lines, conv->pitch, &planes, &single, patch);
    return (struct matrix){lines, conv->pitch, 1};
}

static void forward_task(void *context, int64_t task, int thread) {
    const struct convolution *conv = context;
    struct machine machine;
    machine_start(&machine, conv->job, thread);
    struct patch patch = patch_of(conv, task % conv->patches);
    int64_t group = task / conv->patches % conv->groups,
            image = task / conv->patches / conv->groups;
    int64_t depth = conv->inputs * conv->taps;

    unfold_input(conv, machine.scratch, image, group * conv->inputs, conv->inputs, &patch);
    struct product product = {.rows = conv->outputs,
                              .columns = patch.height * patch.width,
                              .depth = depth,
                              .left = {conv->weight + group * conv->outputs * depth, depth, 1},
                              .right = {machine.scratch, conv->pitch, 1},
                              .result = output_lines(conv, machine.scratch),
                              .pitch = round_up(patch.height * patch.width, PITCH_MULTIPLE)};
    multiply(conv->job->cpu, &product);
    int64_t column =
        ((image * conv->depth + patch.z) * conv->height + patch.y) * conv->width + patch.x;
    machine_finish(&machine, &(struct tile){group, 0, product.rows, column, product.columns, false},
                   (struct results){{product.result}, product.pitch});
}

/* What a task of either gradient covers. */
struct share {
    int64_t outer; /* the image, or the split */
    int64_t group, channel, channels;
};

static struct share share_of(const struct convolution *conv, int64_t task) {
    int64_t channel = task % conv->blocks * conv->block_channels;
    return (struct share){task / conv->blocks / conv->groups, task / conv->blocks % conv->groups,
                          channel, smaller(conv->block_channels, conv->inputs - channel)};
}

static void input_gradient_task(void *context, int64_t task, int thread) {
    const struct convolution *conv = context;
    struct machine machine;
    machine_start(&machine, conv->job, thread);
    struct share share = share_of(conv, task);
    const int64_t *sizes = conv->job->group->anchor_result->sizes;
    int64_t area = sizes[VOLUME_Z] * sizes[VOLUME_Y] * sizes[VOLUME_X],
            filter = conv->inputs * conv->taps;
    float *unfolded = machine.scratch;
    struct planes sums = {unfolded + floats_of_lines(conv),
                          share.channels,
                          sizes[VOLUME_Y],
                          sizes[VOLUME_X],
                          area,
                          sizes[VOLUME_X],
                          1};
    memset(sums.data, 0, (size_t)(share.channels * area) * sizeof(float));

    const float *weight = conv->weight + share.group * conv->outputs * filter;
    for (int64_t number = 0; number < conv->patches; number++) {
        struct patch patch = patch_of(conv, number);
        multiply(conv->job->cpu,
                 &(struct product){.rows = share.channels * conv->taps,
                                   .columns = patch.height * patch.width,
                                   .depth = conv->outputs,
                                   .left = {weight + share.channel * conv->taps, 1, filter},
                                   .right = gradient_matrix(conv, 1, output_lines(conv, unfolded),
                                                            share.outer, share.group, &patch),
                                   .result = unfolded,
                                   .pitch = conv->pitch});
        move_windows(conv, true, unfolded, sums, sizes[VOLUME_Z], sums.height * sums.width, &patch);
    }
    machine_finish(
        &machine,
        &(struct tile){share.group, share.channel, share.channels, share.outer * area, area, false},
        (struct results){{sums.data}, area});
}

/* A task sums the transposed gradient, so that the large unfolded operand never has to be packed.
 */
static void weight_gradient_task(void *context, int64_t task, int thread) {
    const struct convolution *conv = context;
    struct machine machine;
    machine_start(&machine, conv->job, thread);
    struct share share = share_of(conv, task);
    float *unfolded = machine.scratch;
    struct product product = {.rows = share.channels * conv->taps,
                              .columns = conv->outputs,
                              .left = {unfolded, conv->pitch, 1},
                              .result = unfolded + floats_of_lines(conv),
                              .pitch = round_up(conv->outputs, PITCH_MULTIPLE),
                              .accumulate = true};
    memset(product.result, 0, (size_t)(product.rows * product.pitch) * sizeof(float));

    int64_t units = conv->images * conv->patches, splits = conv->job->group->operation.splits;
    for (int64_t unit = units * share.outer / splits; unit < units * (share.outer + 1) / splits;
         unit++) {
        struct patch patch = patch_of(conv, unit % conv->patches);
        int64_t image = unit / conv->patches;
        unfold_input(conv, unfolded, image, share.group * conv->inputs + share.channel,
                     share.channels, &patch);
        struct matrix gradient =
            gradient_matrix(conv, 0, output_lines(conv, unfolded), image, share.group, &patch);
        product.right = (struct matrix){gradient.data, 1, gradient.row_stride};
        product.depth = patch.height * patch.width;
        multiply(conv->job->cpu, &product);
    }
    float *upright = product.result + product.rows * product.pitch;
    conv->job->cpu->loops->pointwise->load[AG_FLOAT32](
        upright, product.result,
        &(struct region){conv->outputs, 1, product.rows, product.pitch, product.rows});
    machine_finish(&machine,
                   &(struct tile){share.outer * conv->groups + share.group, 0, conv->outputs,
                                  share.channel * conv->taps, product.rows, false},
                   (struct results){{upright}, product.rows});
}

int conv_splits(const struct cpu *cpu, const struct summation *summation) {
    int64_t tasks = summation->batches * divide_up(summation->columns, LINES_PER_BLOCK);
    return (int)clamped(summation->depth / FEWEST_POSITIONS, 1,
                        divide_up(larger(cpu->threads, 8), tasks));
}

static struct convolution describe(const struct job *job) {
    const struct group *group = job->group;
    enum primitive primitive = group->operation.primitive;
    bool of_weight = primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT;
    const struct layout *weight = of_weight ? group->anchor_result : &group->anchor_inputs[0];
    const struct layout *output =
        primitive == PRIMITIVE_CONV ? group->anchor_result : &group->anchor_inputs[!of_weight];
    struct convolution conv = {.job = job,
                               .window = &group->operation.window,
                               .images = output->sizes[VOLUME_BATCH],
                               .groups = group->operation.groups,
                               .inputs = weight->sizes[1],
                               .outputs = weight->sizes[0] / group->operation.groups,
                               .taps = window_taps(&group->operation.window),
                               .depth = output->sizes[VOLUME_Z],
                               .height = output->sizes[VOLUME_Y],
                               .width = output->sizes[VOLUME_X]};
    conv.block_channels = primitive == PRIMITIVE_CONV
                              ? conv.inputs
                              : clamped(LINES_PER_BLOCK / conv.taps, 1, conv.inputs);
    conv.blocks = divide_up(conv.inputs, conv.block_channels);

    int64_t positions =
        larger(UNFOLDED_FLOATS / (conv.block_channels * conv.taps), FEWEST_POSITIONS);
    conv.patch_width = smaller(conv.width, positions);
    conv.patch_height = smaller(conv.height, positions / conv.patch_width);
    conv.patches_across = divide_up(conv.width, conv.patch_width);
    conv.plane_patches = conv.patches_across * divide_up(conv.height, conv.patch_height);
    conv.patches = conv.depth * conv.plane_patches;
    /* An odd number of cache lines spreads the unfolded lines over the cache's sets. */
    conv.pitch = (divide_up(conv.patch_height * conv.patch_width, 16) | 1) * 16;
    return conv;
}

static ag_status run_tasks(struct convolution *conv) {
    const struct job *job = conv->job;
    const int64_t *result = job->group->anchor_result->sizes;
    int64_t lines = conv->block_channels * conv->taps, floats = floats_of_lines(conv);
    int64_t tasks = conv->groups * conv->blocks;
    pool_task *task = forward_task;
    if (job->group->operation.primitive == PRIMITIVE_CONV) {
        tasks *= conv->images * conv->patches;
    } else if (job->group->operation.primitive == PRIMITIVE_CONV_INPUT_GRADIENT) {
        task = input_gradient_task;
        tasks *= conv->images;
        floats += conv->block_channels * result[VOLUME_Z] * result[VOLUME_Y] * result[VOLUME_X];
    } else {
        task = weight_gradient_task;
        tasks *= job->group->operation.splits;
        floats += 2 * lines * round_up(conv->outputs, PITCH_MULTIPLE);
    }
    struct product largest = {.rows = lines, .columns = conv->pitch, .depth = conv->outputs};
    return job_run_products(job, &largest, tasks, floats * (int64_t)sizeof(float), task, conv);
}

static float *contiguous_weight(const struct job *job) {
    const struct layout *layout = &job->group->anchor_inputs[0];
    const int64_t *sizes = layout->sizes, *strides = layout->strides;
    float *copy = malloc((size_t)layout_count(layout) * sizeof(float));
    for (int64_t plane = 0; copy && plane < sizes[0] * sizes[1] * sizes[2]; plane++)
        job->cpu->loops->pointwise->load[AG_FLOAT32](
            copy + plane * sizes[3] * sizes[4],
            planes_of(job, 0, plane / sizes[2] / sizes[1], plane / sizes[2] % sizes[1], 1).data +
                plane % sizes[2] * strides[2],
            &(struct region){sizes[3], strides[3], sizes[4], strides[4], sizes[4]});
    return copy;
}

ag_status run_conv(const struct job *job) {
    struct convolution conv = describe(job);
    float *copy = NULL;
    conv.weight = (const float *)job->addresses[0];
    if (job->group->operation.primitive != PRIMITIVE_CONV_WEIGHT_GRADIENT &&
        !layout_is_contiguous(&job->group->anchor_inputs[0])) {
        conv.weight = copy = contiguous_weight(job);
        if (!copy)
            return FAIL_HOST_MEMORY();
    }
    ag_status status = run_tasks(&conv);
    free(copy);
    return status;
}
