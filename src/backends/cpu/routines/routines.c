#include "backends/cpu/routines/routines.h"

struct shares {
    const struct job *job;
    routine_task *task;
    int64_t tasks; /* in each */
};

static void run_share(void *context, int64_t share, int thread) {
    (void)thread;
    const struct shares *shares = context;
    int64_t end = smaller((share + 1) * shares->tasks, shares->job->group->operation.run);
    for (int64_t task = share * shares->tasks; task < end; task++)
        shares->task(shares->job, task);
}

ag_status run_tasks(const struct job *job, routine_task *task) {
    const struct operation *operation = &job->group->operation;
    int64_t each = (int64_t)operation->settings[ROUTINE_TEAM] * operation->settings[ROUTINE_ROUNDS];
    struct shares shares = {job, task, divide_up(TASK_ELEMENTS, larger(each, 1))};
    pool_run(job->cpu->pool, divide_up(operation->run, shares.tasks), run_share, &shares);
    return AG_OK;
}

static ag_status run_shared(const struct job *job) {
    const struct operation *operation = &job->group->operation;
    bool is_double = operation->dtype == AG_FLOAT64;
    routine_task *const *routines = operation->features & ROUTINE_COMPLEX
                                        ? (is_double ? complex128_routines : complex64_routines)
                                        : (is_double ? float64_routines : float32_routines);
    return run_tasks(job, routines[operation->primitive]);
}

ag_status run_cholesky(const struct job *job) { return run_shared(job); }
ag_status run_elimination(const struct job *job) { return run_shared(job); }
ag_status run_fourier(const struct job *job) { return run_shared(job); }
ag_status run_reflections(const struct job *job) { return run_shared(job); }
ag_status run_rotations(const struct job *job) { return run_shared(job); }
ag_status run_substitution(const struct job *job) { return run_shared(job); }
ag_status run_swaps(const struct job *job) { return run_shared(job); }
