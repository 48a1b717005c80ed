/* Packed weights: unpacking one, and multiplying by one a panel at a time. */
#include "backends/cpu/blas.h"
#include "backends/cpu/machine.h"
#include "base/arithmetic.h"

/* A panel stays in the cache. Many rows take larger ones, since each packs the rows again. */
enum { FEW_ROWS = 4, THIN_PANEL = PITCH_MULTIPLE, THICK_PANEL = 256 };

static void unpack(const struct job *job, float *values, int64_t first, int64_t count) {
    const struct operation *operation = &job->group->operation;
    struct packed_weight weight = {.group = operation->run};
    for (int bytes = packed_operand(operation->primitive), i = bytes; i < operation->input_count;
         i++)
        weight.operands[i - bytes] = job->addresses[i];
    job->cpu->loops->unpack(values, operation->format, &weight, first, count);
}

static void unpack_task(void *context, int64_t task, int thread) {
    const struct job *job = context;
    struct machine machine;
    machine_start(&machine, job, thread);
    struct tile block = {.row = task * rows_per_task(job), .columns = job->launcher->columns};
    block.rows = smaller(rows_per_task(job), job->launcher->rows - block.row);
    unpack(job, machine.scratch, block.row * block.columns, block.rows * block.columns);
    machine_finish(&machine, &block, (struct results){{machine.scratch}, block.columns});
}

ag_status run_unpack(const struct job *job) {
    int64_t rows = rows_per_task(job);
    return job_run(job, divide_up(job->launcher->rows, rows),
                   rows * job->launcher->columns * (int64_t)sizeof(float), unpack_task,
                   (void *)job);
}

static struct layout weight_layout(const struct job *job) {
    return unpacked_layout(job->group->operation.format, &job->group->anchor_inputs[1]);
}

static int64_t panel_lines(const struct job *job) {
    return job->launcher->rows <= FEW_ROWS ? THIN_PANEL : THICK_PANEL;
}

int64_t panel_bytes(const struct job *job, const struct product *block) {
    bool along_depth = weight_layout(job).strides[2] == 1;
    return smaller(panel_lines(job), along_depth ? block->columns : block->depth) *
           (along_depth ? block->depth : block->columns) * (int64_t)sizeof(float);
}

/* A panel is some of the weight's rows, which are the product's columns or else its terms. */
void multiply_packed(const struct job *job, const struct product *whole, int64_t first_column,
                     float *panel) {
    struct layout weight = weight_layout(job);
    bool along_depth = weight.strides[2] == 1;
    int64_t lines = along_depth ? whole->columns : whole->depth;
    int64_t length = along_depth ? whole->depth : whole->columns;
    for (int64_t first = 0; first < lines; first += panel_lines(job)) {
        int64_t count = smaller(panel_lines(job), lines - first);
        for (int64_t line = 0; line < count; line++)
            unpack(job, panel + line * length,
                   first_column * weight.strides[3] +
                       (first + line) * weight.strides[2 + along_depth],
                   length);
        struct product part = *whole;
        if (along_depth) {
            part.right = (struct matrix){panel, 1, length};
            part.columns = count;
            part.result += first;
        } else {
            part.right = (struct matrix){panel, length, 1};
            part.depth = count;
            part.left.data += first * part.left.column_stride;
            part.accumulate = first > 0;
        }
        multiply(job->cpu, &part);
    }
}
