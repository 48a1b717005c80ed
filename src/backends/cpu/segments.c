/* Sums of segments; see ir/primitive.h. */
#include "backends/cpu/machine.h"
#include "backends/cpu/routines/routines.h"
#include "base/arithmetic.h"

#include <math.h>

#define FOR_EACH_COLUMN for (int64_t column = 0; column < columns; column++)

/* A row of terms. */
struct term {
    const void *start;
    int64_t stride;
    double weight;
    int64_t sources; /* that it stands for */
};

/* The chunks' sums serve only to share a long segment among threads. */
static struct term term_at(const struct job *job, int64_t place, int64_t end, int64_t bytes) {
    static const union {
        float narrow;
        double wide;
    } zero = {.wide = 0};
    const struct operation *operation = &job->group->operation;
    const struct layout *terms = &job->group->anchor_inputs[SEGMENT_TERMS];
    if (operation->run && place + operation->run <= end && place % operation->run == 0)
        return (struct term){job->addresses[segment_chunks(operation)] +
                                 place / operation->run * terms->sizes[3] * bytes,
                             1, 1, operation->run};
    const int64_t *source = (const int64_t *)job->addresses[SEGMENT_SOURCES] + place;
    struct term term = {&zero, 0, 1, 1};
    if (operation->features & SEGMENTS_CARRIED)
        term.start = source;
    else if ((uint32_t)*source < terms->sizes[2])
        term = (struct term){job->addresses[SEGMENT_TERMS] +
                                 (uint32_t)*source * terms->strides[2] * bytes,
                             terms->strides[3], 1, 1};
    if (operation->features & SEGMENTS_WEIGHTED)
        term.weight = bytes == sizeof(double)
                          ? ((const double *)job->addresses[SEGMENT_WEIGHTS])[place]
                          : ((const float *)job->addresses[SEGMENT_WEIGHTS])[place];
    return term;
}

/* A task takes whole rows. NOLINTBEGIN(bugprone-macro-parentheses): `real` is a type */
#define DEFINE_SUMS(real)                                                                          \
    static void sum_##real##s(const struct job *job, const struct tile *block, void *results) {    \
        enum function function = job->group->operation.function;                                   \
        int64_t columns = block->columns;                                                          \
        real neutral = (real)reduction_identity(function, TYPE_F64).f64;                           \
        for (int64_t row = 0; row < block->rows; row++) {                                          \
            real *sums = (real *)results + row * columns;                                          \
            FOR_EACH_COLUMN sums[column] = neutral;                                                \
            int64_t end = bound_of(job, SEGMENT_ENDS, block->row + row);                           \
            for (int64_t i = bound_of(job, SEGMENT_STARTS, block->row + row); i < end;) {          \
                struct term term = term_at(job, i, end, sizeof(real));                             \
                const real *values = term.start;                                                   \
                if (function == FUNCTION_add)                                                      \
                    FOR_EACH_COLUMN sums[column] +=                                                \
                        values[column * term.stride] * (real)term.weight;                          \
                else                                                                               \
                    FOR_EACH_COLUMN sums[column] = (real)combined_reals(                           \
                        function, sums[column], values[column * term.stride]);                     \
                i += term.sources;                                                                 \
            }                                                                                      \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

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
