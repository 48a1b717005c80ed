/* Sums of segments; see ir/primitive.h. */
#include "backends/cpu/machine.h"
#include "backends/cpu/routines/routines.h"
#include "base/arithmetic.h"

#include <math.h>

#define FOR_EACH_COLUMN for (int64_t column = 0; column < columns; column++)

static double neutral_of(enum function function) {
    return function == FUNCTION_add       ? 0
           : function == FUNCTION_mul     ? 1
           : function == FUNCTION_maximum ? -INFINITY
                                          : INFINITY;
}

/* A task takes whole rows. The chunks' sums serve only to share a long segment among threads. */
#define DEFINE_SUMS(real)                                                                          \
    static void sum_##real##s(const struct job *job, const struct tile *block, void *results) {    \
        const struct operation *operation = &job->group->operation;                                \
        const struct layout *terms = &job->group->anchor_inputs[SEGMENT_TERMS];                    \
        const int64_t *sources = (const int64_t *)job->addresses[SEGMENT_SOURCES];                 \
        const real *weights = (const real *)job->addresses[SEGMENT_WEIGHTS];                       \
        const real *chunks = (const real *)job->addresses[segment_chunks(operation)];              \
        int64_t columns = block->columns, run = operation->run;                                    \
        for (int64_t row = 0; row < block->rows; row++) {                                          \
            __typeof__(real) *sums = (real *)results + row * columns;                              \
            FOR_EACH_COLUMN sums[column] = (real)neutral_of(operation->function);                  \
            int64_t end = bound_of(job, SEGMENT_ENDS, block->row + row);                           \
            for (int64_t i = bound_of(job, SEGMENT_STARTS, block->row + row); i < end;) {          \
                bool is_chunk = run && i + run <= end && i % run == 0;                             \
                const real *term = is_chunk                                                        \
                                       ? chunks + i / run * columns                                \
                                       : (const real *)job->addresses[SEGMENT_TERMS] +             \
                                             smaller((uint32_t)sources[i], terms->sizes[2] - 1) *  \
                                                 terms->strides[2];                                \
                real weight =                                                                      \
                    !is_chunk && operation->features & SEGMENTS_WEIGHTED ? weights[i] : 1;         \
                int64_t stride = is_chunk ? 1 : terms->strides[3];                                 \
                if (operation->function == FUNCTION_add)                                           \
                    FOR_EACH_COLUMN sums[column] += term[column * stride] * weight;                \
                else                                                                               \
                    FOR_EACH_COLUMN sums[column] = (real)combined_reals(                           \
                        operation->function, sums[column], term[column * stride]);                 \
                i += is_chunk ? run : 1;                                                           \
            }                                                                                      \
        }                                                                                          \
    }

static int64_t bound_of(const struct job *job, int operand, int64_t row) {
    return smaller((uint32_t)((const int64_t *)job->addresses[operand])[row],
                   job->group->anchor_inputs[SEGMENT_SOURCES].sizes[3]);
}

DEFINE_SUMS(float)
DEFINE_SUMS(double)

/* As many as have a task's worth of terms, on average. */
static int64_t segments_per_task(const struct job *job) {
    int64_t terms = job->group->anchor_inputs[SEGMENT_SOURCES].sizes[3];
    return divide_up(rows_per_task(job), divide_up(terms, job->launcher->rows));
}

static void segments_task(void *context, int64_t task, int thread) {
    const struct job *job = context;
    struct machine machine;
    machine_start(&machine, job, thread);
    int64_t rows = segments_per_task(job), columns = job->launcher->columns;
    struct tile block = {0, task * rows, smaller(rows, job->launcher->rows - task * rows),
                         0, columns,     false};
    bool is_double = job->group->operation.dtype == AG_FLOAT64;
    (is_double ? sum_doubles : sum_floats)(job, &block, machine.scratch);
    machine_finish(&machine, &block, (struct results){{machine.scratch}, columns});
}

ag_status run_segments(const struct job *job) {
    int64_t rows = segments_per_task(job);
    return job_run(job, divide_up(job->launcher->rows, rows),
                   rows * job->launcher->columns * (int64_t)sizeof(double), segments_task,
                   (void *)job);
}
