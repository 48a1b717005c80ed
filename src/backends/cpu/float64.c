/* Matrix products and convolutions in float64. A task packs panels of both factors, an element at a
 * time, and multiplies them in a loop that the compiler vectorizes. */
#include "backends/cpu/machine.h"
#include "base/arithmetic.h"

#include <string.h>

enum {
    PANEL_ROWS = 64,
    PANEL_COLUMNS = 64,
    PANEL_DEPTH = 64,
    BLOCK_ROWS = 2,
    BLOCK_COLUMNS = 8,
    AXES = 3
};

/* As in kernels/templates/contraction.kernel, an element lies at the sum of its place's spot and
 * its term's. A convolution's spatial coordinates are kept apart, since they may fall in the
 * padding. */
struct spot {
    int64_t offset, coordinates[AXES];
};

struct panels {
    double left[PANEL_DEPTH][PANEL_ROWS], right[PANEL_DEPTH][PANEL_COLUMNS],
        sums[PANEL_ROWS][PANEL_COLUMNS];
};

/* Takes the spatial coordinates out of a row-major count, and leaves what is outside them. */
static struct spot unpack(int64_t count, const struct layout *volumes) {
    struct spot spot;
    for (int axis = AXES - 1; axis >= 0; count /= volumes->sizes[VOLUME_Z + axis--])
        spot.coordinates[axis] = count % volumes->sizes[VOLUME_Z + axis];
    spot.offset = count;
    return spot;
}

/* See kernels/templates/conv.kernel for the places and the terms of each primitive. */
static struct spot conv_spot(const struct group *group, int factor, int64_t batch, int64_t count,
                             bool is_term) {
    const struct operation *operation = &group->operation;
    const struct layout *own = &group->anchor_inputs[factor];
    bool of_weights = operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT;
    bool is_backward = operation->primitive == PRIMITIVE_CONV_INPUT_GRADIENT;
    int grouped = factor == 1 || of_weights; /* the dimension that holds the groups */
    int64_t start =
        is_term ? 0 : batch * own->sizes[grouped] / operation->groups * own->strides[grouped];
    if (factor == 0 && !is_term)
        return (struct spot){start + count * own->strides[of_weights || is_backward]};

    bool is_position = is_term == of_weights;
    struct spot spot = unpack(count, is_term ? &group->anchor_inputs[0] : group->anchor_result);
    spot.offset = start + spot.offset * own->strides[!is_position && (factor == 1 || !is_backward)];
    for (int axis = 0; axis < AXES && factor == 1; axis++) {
        int along = window_axis_of(VOLUME_Z + axis);
        int64_t *coordinate = &spot.coordinates[axis];
        if (is_position)
            *coordinate *= is_backward ? 1 : operation->window.stride[along];
        else
            *coordinate = (*coordinate * operation->window.dilation[along] -
                           operation->window.padding[along]) *
                          (is_backward ? -1 : 1);
    }
    return spot;
}

static struct spot spot_of(const struct group *group, int factor, int64_t batch, int64_t count,
                           bool is_term) {
    if (kind_of(group->operation.primitive) == KIND_CONV)
        return conv_spot(group, factor, batch, count, is_term);
    const int64_t *strides = group->anchor_inputs[factor].strides,
                  inner = group->anchor_result->sizes[1];
    return (struct spot){is_term ? count * strides[3 - factor]
                                 : batch / inner * strides[0] + batch % inner * strides[1] +
                                       count * strides[2 + factor]};
}

static double element_at(const struct job *job, int factor, const struct spot *place,
                         const struct spot *term) {
    const struct layout *own = &job->group->anchor_inputs[factor];
    const struct operation *operation = &job->group->operation;
    int64_t offset = place->offset + term->offset;
    for (int axis = 0; axis < AXES && own->rank == VOLUME_RANK; axis++) {
        int64_t coordinate = place->coordinates[axis] + term->coordinates[axis];
        int32_t stride = operation->window.stride[window_axis_of(VOLUME_Z + axis)];
        if (factor == 1 && operation->primitive == PRIMITIVE_CONV_INPUT_GRADIENT && stride > 1)
            coordinate = coordinate % stride ? -1 : coordinate / stride;
        if (coordinate < 0 || coordinate >= own->sizes[VOLUME_Z + axis])
            return 0;
        offset += coordinate * own->strides[VOLUME_Z + axis];
    }
    return ((const double *)job->addresses[factor])[offset];
}

static void multiply_panels(struct panels *panels, int64_t rows, int64_t columns, int64_t depth) {
    for (int64_t row = 0; row < rows; row += BLOCK_ROWS) {
        for (int64_t column = 0; column < columns; column += BLOCK_COLUMNS) {
            double sums[BLOCK_ROWS][BLOCK_COLUMNS] = {0};
            for (int64_t term = 0; term < depth; term++)
                for (int i = 0; i < BLOCK_ROWS; i++)
                    for (int j = 0; j < BLOCK_COLUMNS; j++)
                        sums[i][j] += panels->left[term][row + i] * panels->right[term][column + j];
            for (int i = 0; i < BLOCK_ROWS; i++)
                for (int j = 0; j < BLOCK_COLUMNS; j++)
                    panels->sums[row + i][column + j] += sums[i][j];
        }
    }
}

static void float64_task(void *context, int64_t task, int thread) {
    const struct job *job = context;
    struct machine machine;
    machine_start(&machine, job, thread);
    struct panels *panels = machine.scratch;
    struct summation whole = group_summation(job->group);
    int64_t across = divide_up(whole.columns, PANEL_COLUMNS),
            down = divide_up(whole.rows, PANEL_ROWS);
    struct tile block = {.batch = task / across / down,
                         .row = task / across % down * PANEL_ROWS,
                         .column = task % across * PANEL_COLUMNS};
    block.rows = smaller(PANEL_ROWS, whole.rows - block.row);
    block.columns = smaller(PANEL_COLUMNS, whole.columns - block.column);

    /* The last place fills up its block. */
    const int64_t counts[] = {round_up(block.rows, BLOCK_ROWS),
                              round_up(block.columns, BLOCK_COLUMNS)};
    struct spot places[2][PANEL_COLUMNS];
    for (int64_t i = 0; i < counts[0]; i++)
        places[0][i] =
            spot_of(job->group, 0, block.batch, smaller(block.row + i, whole.rows - 1), false);
    for (int64_t i = 0; i < counts[1]; i++)
        places[1][i] = spot_of(job->group, 1, block.batch,
                               smaller(block.column + i, whole.columns - 1), false);
    memset(panels->sums, 0, (size_t)counts[0] * sizeof panels->sums[0]);

    for (int64_t first = 0; first < whole.depth; first += PANEL_DEPTH) {
        int64_t depth = smaller(PANEL_DEPTH, whole.depth - first);
        for (int factor = 0; factor < 2; factor++) {
            for (int64_t term = 0; term < depth; term++) {
                struct spot along = spot_of(job->group, factor, block.batch, first + term, true);
                double *line = factor == 0 ? panels->left[term] : panels->right[term];
                for (int64_t i = 0; i < counts[factor]; i++)
                    line[i] = element_at(job, factor, &places[factor][i], &along);
            }
        }
        multiply_panels(panels, block.rows, block.columns, depth);
    }
    machine_finish(&machine, &block, (struct results){{panels->sums}, PANEL_COLUMNS});
}

ag_status run_in_float64(const struct job *job) {
    struct summation whole = group_summation(job->group);
    int64_t tasks =
        whole.batches * divide_up(whole.rows, PANEL_ROWS) * divide_up(whole.columns, PANEL_COLUMNS);
    return job_run(job, tasks, sizeof(struct panels), float64_task, (void *)job);
}
