/* The state that the files of the CPU back end share. A launch runs to its end on the thread pool,
 * so barriers and waits have nothing to do. */
#ifndef ANYGPU_BACKENDS_CPU_CPU_H
#define ANYGPU_BACKENDS_CPU_CPU_H

#include "base/arithmetic.h"
#include "base/pool.h"
#include "ir/backend.h"
#include "kernels/cpu/loops.h"

enum {
    TILE = 1024,          /* elements in a register */
    TASK_ELEMENTS = 8192, /* less work than this is not worth another thread's while */
};

struct workspace {
    char *bytes;
    int64_t capacity;
};

struct cpu {
    struct backend backend;
    const struct cpu_loops *loops;
    int threads;
    struct pool *pool;
    struct workspace workspaces[POOL_MAX_THREADS], widened;
};

/* One operand's own dimensions along one axis, merged as far as it allows. There is at least one.
 */
struct path {
    int rank;
    const int64_t *sizes, *strides;
};

struct cpu_operand {
    struct path paths[AXIS_COUNT];
    bool borrowable; /* its memory can stand in for a register */
};

struct launcher {
    const struct group *group;
    int64_t rows, columns;
    int64_t machine_bytes;
    const int64_t *register_offsets; /* by instruction */
    struct cpu_operand operands[];
};

/* One launch of a group, with its addresses. */
struct job {
    struct cpu *cpu;
    const struct launcher *launcher;
    const struct group *group;
    const union scalar *scalars;
    char *addresses[MAX_GROUP_OPERANDS];
};

/* Makes a workspace at least so large. Its contents are lost if it grows. */
ag_status workspace_reserve(struct workspace *workspace, int64_t bytes);

/* Runs the tasks, each with a machine and `scratch_bytes` more of its thread's own. */
ag_status job_run(const struct job *job, int64_t tasks, int64_t scratch_bytes, pool_task *task,
                  void *context);

/* For an anchor whose tasks take whole rows of the result. */
static inline int64_t rows_per_task(const struct job *job) {
    return divide_up(TASK_ELEMENTS, job->launcher->columns);
}

static inline void *job_scratch(const struct job *job, int thread) {
    return job->cpu->workspaces[thread].bytes + job->launcher->machine_bytes;
}

/* widening.c: points the job at float32 copies of its anchor's narrower inputs. */
ag_status widen_inputs(struct job *job);

/* Each template of ir/primitives.def has a function that runs it.
 * NOLINTBEGIN(readability-redundant-declaration): primitives share templates */
#define PRIMITIVE(name, kind, opaque_inputs, axes, result, template)                               \
    ag_status run_##template(const struct job *job);
#include "ir/primitives.def"
/* NOLINTEND(readability-redundant-declaration) */

/* packed.c: a block of a product whose second factor is packed, with room for a panel of that. */
int64_t panel_bytes(const struct job *job, const struct product *block);
void multiply_packed(const struct job *job, const struct product *whole, int64_t first_column,
                     float *panel);

/* float64.c: any contraction of that dtype. */
ag_status run_in_float64(const struct job *job);

/* rows.c and conv.c: into how many parts a long sum is cut. */
int reduction_splits(const struct summation *summation, bool down_columns);
int conv_splits(const struct cpu *cpu, const struct summation *summation);

/* `channels` planes of an anchor's input, from `channel` of `image`. A volume's are those at
 * depth 0. */
static inline struct planes planes_of(const struct job *job, int input, int64_t image,
                                      int64_t channel, int64_t channels) {
    const struct layout *layout = &job->group->anchor_inputs[input];
    const int64_t *sizes = layout->sizes, *strides = layout->strides;
    int y = layout->rank - 2, x = layout->rank - 1;
    float *data = (float *)job->addresses[input];
    return (struct planes){data + image * strides[IMAGE_BATCH] + channel * strides[IMAGE_CHANNEL],
                           channels,
                           sizes[y],
                           sizes[x],
                           strides[IMAGE_CHANNEL],
                           strides[y],
                           strides[x]};
}

#endif
