/* Maps and reductions, cut into tiles and tasks. */
#include "backends/cpu/machine.h"

#include "base/arithmetic.h"

static void map_task(void *context, int64_t task, int thread) {
    const struct job *job = context;
    struct machine machine;
    machine_start(&machine, job, thread);
    int64_t end = smaller((task + 1) * TASK_ELEMENTS, job->launcher->columns);
    for (int64_t column = task * TASK_ELEMENTS; column < end; column += TILE)
        machine_run_pass(&machine,
                         &(struct tile){0, 0, 1, column, smaller(TILE, end - column), false}, 0,
                         false);
}

ag_status run_map(const struct job *job) {
    return job_run(job, divide_up(job->launcher->columns, TASK_ELEMENTS), 0, map_task, (void *)job);
}

/* The tiles fix the order of summation, so they depend on the reduction's shape alone. */
static int64_t rows_per_tile(int64_t rows, int64_t columns, bool down_columns) {
    enum { ROWS_SIDE_BY_SIDE = 64 };
    return smaller(rows, larger(TILE / columns, down_columns ? ROWS_SIDE_BY_SIDE : 1));
}

int reduction_splits(const struct summation *summation, bool down_columns) {
    enum { ENOUGH_TASKS = 8, SPLIT_ELEMENTS = 1 << 15, MAX_SPLITS = 256, MAX_TILES_IN_TURN = 1024 };
    int64_t rows = rows_per_tile(summation->rows, summation->depth, down_columns);
    int64_t elements = rows * summation->depth, splits = 1;
    if (divide_up(summation->rows, rows) < ENOUGH_TASKS)
        splits = clamped(elements / SPLIT_ELEMENTS, 1, MAX_SPLITS);
    return (int)larger(splits, divide_up(elements, (int64_t)TILE * MAX_TILES_IN_TURN));
}

struct reduction {
    const struct job *job;
    int64_t chunk, tile_rows, tile_columns, task_rows, tasks_per_split;
};

static void reduce_rows(struct machine *machine, const struct reduction *reduction,
                        struct tile tile) {
    const struct group *group = reduction->job->group;
    int64_t first = tile.batch * reduction->chunk;
    int64_t end = smaller(first + reduction->chunk, reduction->job->launcher->columns);
    for (int pass = 0; pass < group->pass_count; pass++) {
        machine_run_stage(machine, &tile, pass);
        for (tile.column = first; tile.column < end; tile.column += tile.columns) {
            tile.columns = smaller(reduction->tile_columns, end - tile.column);
            machine_run_pass(machine, &tile, pass, tile.columns == end - first);
        }
    }
    machine_run_stage(machine, &tile, group->pass_count);
    machine_store_rows(machine, &tile);
}

static void reduction_task(void *context, int64_t task, int thread) {
    const struct reduction *reduction = context;
    const struct job *job = reduction->job;
    struct machine machine;
    machine_start(&machine, job, thread);
    int64_t first = task % reduction->tasks_per_split * reduction->task_rows;
    int64_t end = smaller(first + reduction->task_rows, job->launcher->rows);
    for (int64_t row = first; row < end; row += reduction->tile_rows)
        reduce_rows(&machine, reduction,
                    (struct tile){.batch = task / reduction->tasks_per_split,
                                  .row = row,
                                  .rows = smaller(reduction->tile_rows, end - row),
                                  .down = job->group->down_columns});
}

ag_status run_reduce(const struct job *job) {
    int splits = job->group->operation.splits;
    struct reduction reduction = {.job = job, .chunk = divide_up(job->launcher->columns, splits)};
    reduction.tile_rows =
        rows_per_tile(job->launcher->rows, reduction.chunk, job->group->down_columns);
    reduction.tile_columns = TILE / reduction.tile_rows;
    reduction.task_rows = round_up(divide_up(TASK_ELEMENTS, reduction.chunk), reduction.tile_rows);
    reduction.tasks_per_split = divide_up(job->launcher->rows, reduction.task_rows);
    return job_run(job, splits * reduction.tasks_per_split, 0, reduction_task, &reduction);
}
