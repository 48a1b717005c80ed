/* Merging sorted keys, and scattering by them. */
#include "backends/cpu/machine.h"
#include "base/arithmetic.h"

#include <string.h>

/* Whole pairs of runs, or whole rows. */
static int64_t task_size(const struct job *job) {
    if (job->group->operation.primitive == PRIMITIVE_MERGE)
        return round_up(TASK_ELEMENTS, 2 * job->group->operation.run);
    return divide_up(TASK_ELEMENTS, job->launcher->columns);
}

static void merge_task(void *context, int64_t task, int thread) {
    const struct job *job = context;
    struct machine machine;
    machine_start(&machine, job, thread);
    const int64_t *keys = (const int64_t *)job->addresses[0];
    int64_t run = job->group->operation.run, start = task * task_size(job);
    int64_t stop = smaller(start + task_size(job), job->launcher->columns);
    int64_t *merged = machine.scratch;
    for (int64_t pair = start; pair < stop; pair += 2 * run) {
        int64_t middle = smaller(pair + run, stop), end = smaller(middle + run, stop);
        for (int64_t first = pair, second = middle; first < middle || second < end;)
            *merged++ = second == end || (first < middle && keys[first] <= keys[second])
                            ? keys[first++]
                            : keys[second++];
    }
    machine_finish(&machine, &(struct tile){0, 0, 1, start, stop - start, false},
                   (struct results){{machine.scratch}, stop - start});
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
    int64_t row = task * task_size(job), rows = smaller(task_size(job), job->launcher->rows - row);

    memset(machine.scratch, 0, (size_t)(rows * columns) * sizeof(float));
    int64_t end = first_key_of(row + rows, keys, count);
    for (int64_t i = first_key_of(row, keys, count); i < end; i++) {
        const float *term = (const float *)job->addresses[1] + (uint32_t)keys[i] * strides[2];
        float *sum = (float *)machine.scratch + ((keys[i] >> KEY_SHIFT) - row) * columns;
        for (int64_t column = 0; column < columns; column++)
            sum[column] += term[column * strides[3]];
    }
    machine_finish(&machine, &(struct tile){0, row, rows, 0, columns, false},
                   (struct results){{machine.scratch}, columns});
}

ag_status run_on_keys(const struct job *job) {
    int64_t size = task_size(job), rows = job->launcher->rows, columns = job->launcher->columns;
    if (job->group->operation.primitive == PRIMITIVE_MERGE)
        return job_run(job, divide_up(columns, size),
                       smaller(size, columns) * (int64_t)sizeof(int64_t), merge_task, (void *)job);
    return job_run(job, divide_up(rows, size), size * columns * (int64_t)sizeof(float),
                   scatter_task, (void *)job);
}
