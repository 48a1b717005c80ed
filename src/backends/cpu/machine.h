/* Interprets a group's program a tile at a time. Each instruction is one call of a vectorized loop
 * over a register, and the registers stay in the cache, so nothing is compiled at run time. */
#ifndef ANYGPU_BACKENDS_CPU_MACHINE_H
#define ANYGPU_BACKENDS_CPU_MACHINE_H

#include "backends/cpu/cpu.h"

struct tile {
    int64_t batch, row, rows, column, columns;
    bool down; /* in registers, a column's rows are neighbours */
};

/* An anchor's results for a tile, row by row. */
struct results {
    const void *values[2];
    int64_t pitch;
};

struct machine {
    const struct job *job;
    const void **values; /* by instruction: its register, or memory that it has borrowed */
    char *registers;
    void *temporary; /* one more register */
    void *scratch;   /* what job_run was asked for */
    struct results results;
};

/* NULL if memory ran out. The caller frees it. */
struct launcher *machine_prepare(const struct group *group);

void machine_start(struct machine *machine, const struct job *job, int thread);

/* The tile holds at most TILE elements. With `retained`, it is the tile of the earlier passes, so
 * their values are still there. */
void machine_run_pass(struct machine *machine, const struct tile *tile, int pass, bool retained);

/* Computes the row values of a stage, and resets the reductions of the next. */
void machine_run_stage(struct machine *machine, const struct tile *tile, int stage);
void machine_store_rows(struct machine *machine, const struct tile *tile);

/* Runs the program over an anchor's results, of any size. */
void machine_finish(struct machine *machine, const struct tile *block, struct results results);

#endif
