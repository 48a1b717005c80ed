/* Matrix products, a block of the result to a task. The epilogue runs while the block is warm. */
#include "backends/cpu/blas.h"
#include "backends/cpu/machine.h"
#include "base/arithmetic.h"

enum { LONGEST_SIDE = 1024, SHORTEST_SIDE = 16, TASK_MULTIPLICATIONS = 1 << 17 };

struct blocking {
    const struct job *job;
    struct product block; /* its sizes only */
    int64_t down, across;
};

static struct matrix matrix_of(const struct job *job, int input, int64_t batch, int64_t row,
                               int64_t column) {
    const int64_t *strides = job->group->anchor_inputs[input].strides;
    int64_t inner = job->group->anchor_result->sizes[1];
    const float *data = (const float *)job->addresses[input];
    data += batch / inner * strides[0] + batch % inner * strides[1];
    return (struct matrix){data + row * strides[2] + column * strides[3], strides[2], strides[3]};
}

static void matmul_task(void *context, int64_t task, int thread) {
    const struct blocking *blocking = context;
    const struct job *job = blocking->job;
    struct machine machine;
    machine_start(&machine, job, thread);

    struct product product = blocking->block;
    struct tile block = {.batch = task / blocking->across / blocking->down,
                         .row = task / blocking->across % blocking->down * product.rows,
                         .column = task % blocking->across * product.columns};
    block.rows = product.rows = smaller(product.rows, job->launcher->rows - block.row);
    block.columns = product.columns =
        smaller(product.columns, job->launcher->columns - block.column);
    product.left = matrix_of(job, 0, block.batch, block.row, 0);
    product.result = machine.scratch;
    if (reads_packed(job->group->operation.primitive)) {
        multiply_packed(job, &product, block.column, product.result + product.rows * product.pitch);
    } else {
        product.right = matrix_of(job, 1, block.batch, 0, block.column);
        multiply(job->cpu, &product);
    }
    machine_finish(&machine, &block, (struct results){{product.result}, product.pitch});
}

ag_status run_matmul(const struct job *job) {
    const struct group *group = job->group;
    struct summation whole =
        contraction_summation(&group->operation, &group->anchor_inputs[0], group->anchor_result);
    int64_t down = divide_up(whole.rows, LONGEST_SIDE),
            across = divide_up(whole.columns, LONGEST_SIDE);

    /* Large blocks pack their operands fewer times, so they are cut only to occupy the threads. */
    while (whole.batches * down * across < job->cpu->threads) {
        int64_t rows = whole.rows / down, columns = whole.columns / across;
        if (larger(rows, columns) < (int64_t)2 * SHORTEST_SIDE ||
            rows * columns * whole.depth < (int64_t)2 * TASK_MULTIPLICATIONS)
            break;
        *(rows >= columns ? &down : &across) *= 2;
    }
    struct product block = {.rows = divide_up(whole.rows, down),
                            .columns = round_up(divide_up(whole.columns, across), PITCH_MULTIPLE),
                            .depth = whole.depth};
    block.pitch = block.columns;
    struct blocking blocking = {job, block, divide_up(whole.rows, block.rows),
                                divide_up(whole.columns, block.columns)};
    int64_t bytes = block.rows * block.pitch * (int64_t)sizeof(float) +
                    (reads_packed(group->operation.primitive) ? panel_bytes(job, &block) : 0);
    return job_run_products(job, &block, whole.batches * blocking.down * blocking.across, bytes,
                            matmul_task, &blocking);
}
