/* The loops of anchors and attention read float32, so inputs of a narrower float are widened first.
 */
#include "backends/cpu/cpu.h"

#include "base/arithmetic.h"

#include <stdlib.h>

struct widening {
    const struct pointwise_loops *loops;
    enum function decoder;
    ag_dtype stored_as;
    const char *narrow;
    float *wide;
    int64_t count;
};

static void widening_task(void *context, int64_t task, int thread) {
    (void)thread;
    const struct widening *widening = context;
    int64_t first = task * TASK_ELEMENTS, count = smaller(widening->count - first, TASK_ELEMENTS);
    float *wide = widening->wide + first;
    widening->loops->load[widening->stored_as](
        wide, widening->narrow + first * dtypes[widening->stored_as].size,
        &(struct region){1, 0, count, 1, 0});
    widening->loops->apply[widening->decoder][TYPE_I32](wide, wide, wide, wide, count);
}

ag_status widen_inputs(struct job *job) {
    const struct group *group = job->group;
    int64_t starts[MAX_RECORD_OPERANDS + 1] = {0};
    const struct dtype_row *narrow = &dtypes[group->operation.dtype];
    if (!is_narrow_float(group->operation.dtype))
        return AG_OK;
    int inputs = 0;
    while (inputs < group->layout_count && group->operands[inputs].read)
        inputs++;
    for (int i = 0; i < inputs; i++)
        starts[i + 1] =
            starts[i] +
            (group->operands[i].dtype == narrow->stored_as ? operand_span(group, i) : 0);
    TRY(workspace_reserve(&job->cpu->widened, starts[inputs] * (int64_t)sizeof(float)));

    for (int i = 0; i < inputs; i++) {
        if (starts[i + 1] == starts[i])
            continue;
        struct widening widening = {job->cpu->loops->pointwise,
                                    narrow->decoder,
                                    narrow->stored_as,
                                    job->addresses[i],
                                    (float *)job->cpu->widened.bytes + starts[i],
                                    starts[i + 1] - starts[i]};
        pool_run(job->cpu->pool, divide_up(widening.count, TASK_ELEMENTS), widening_task,
                 &widening);
        job->addresses[i] = (char *)widening.wide;
    }
    return AG_OK;
}
