/* Merging sorted keys, and scattering by them. */
#include "backends/cpu/machine.h"
#include "base/arithmetic.h"

#include <string.h>

/* A task takes whole pairs of runs from one row, or whole rows. */
static int64_t columns_per_task(const struct job *job) {
    const struct operation *operation = &job->group->operation;
    int64_t columns = job->launcher->columns;
    return operation->primitive == PRIMITIVE_MERGE
               ? smaller(round_up(TASK_ELEMENTS, 2 * operation->run), columns)
               : columns;
}

static struct tile block_of(const struct job *job, int64_t task) {
    int64_t rows = rows_per_task(job), columns = columns_per_task(job);
    int64_t across = divide_up(job->launcher->columns, columns);
    int64_t row = task / across * rows, column = task % across * columns;
    return (struct tile){0,
                         row,
                         smaller(rows, job->launcher->rows - row),
                         column,
                         smaller(columns, job->launcher->columns - column),
                         false};
}

static void merge_runs(int64_t *merged, const int64_t *keys, int64_t count, int64_t run) {
    for (int64_t pair = 0; pair < count; pair += 2 * run) {
        int64_t middle = smaller(pair + run, count), end = smaller(middle + run, count);
        for (int64_t first = pair, second = middle; first < middle || second < end;)
            *merged++ = second == end || (first < middle && keys[first] <= keys[second])
                            ? keys[first++]
                            : keys[second++];
    }
}

static void merge_task(void *context, int64_t task, int thread) {
    const struct job *job = context;
    struct machine machine;
    machine_start(&machine, job, thread);
    struct tile block = block_of(job, task);
    const int64_t *keys = (const int64_t *)job->addresses[0] + block.column;
    for (int64_t row = 0; row < block.rows; row++)
        merge_runs((int64_t *)machine.scratch + row * block.columns,
                   keys + (block.row + row) * job->launcher->columns, block.columns,
                   job->group->operation.run);
    machine_finish(&machine, &block, (struct results){{machine.scratch}, block.columns});
}

static int64_t first_key_of(int64_t row, const int64_t *keys, int64_t count) {
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
        int64_t middle = (low + high) / 2;
        if (keys[middle] >> KEY_SHIFT < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void scatter_task(void *context, int64_t task, int thread) {
    const struct job *job = context;
    struct machine machine;
    machine_start(&machine, job, thread);
    const int64_t *keys = (const int64_t *)job->addresses[0];
    const int64_t *strides = job->group->anchor_inputs[1].strides;
    int64_t count = layout_count(&job->group->anchor_inputs[0]), columns = job->launcher->columns;
    struct tile block = block_of(job, task);
    int64_t row = block.row, rows = block.rows;

    memset(machine.scratch, 0, (size_t)(rows * columns) * sizeof(float));
    int64_t end = first_key_of(row + rows, keys, count);
    for (int64_t i = first_key_of(row, keys, count); i < end; i++) {
        const float *term = (const float *)job->addresses[1] + (uint32_t)keys[i] * strides[2];
        float *sum = (float *)machine.scratch + ((keys[i] >> KEY_SHIFT) - row) * columns;
        for (int64_t column = 0; column < columns; column++)
            sum[column] += term[column * strides[3]];
    }
    machine_finish(&machine, &block, (struct results){{machine.scratch}, columns});
}

ag_status run_sorted(const struct job *job) {
    bool merges = job->group->operation.primitive == PRIMITIVE_MERGE;
    int64_t rows = rows_per_task(job), columns = columns_per_task(job);
    int64_t tasks =
        divide_up(job->launcher->rows, rows) * divide_up(job->launcher->columns, columns);
    return job_run(job, tasks, rows * columns * type_size(merges ? TYPE_I64 : TYPE_F32),
                   merges ? merge_task : scatter_task, (void *)job);
}
