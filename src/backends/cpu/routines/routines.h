/* Routines on the CPU, where one thread does each task; see ir/routine.h. */
#ifndef ANYGPU_BACKENDS_CPU_ROUTINES_ROUTINES_H
#define ANYGPU_BACKENDS_CPU_ROUTINES_ROUTINES_H

#include "backends/cpu/cpu.h"
#include "ir/routine.h"

typedef void routine_task(const struct job *job, int64_t task);

ag_status run_tasks(const struct job *job, routine_task *task);

/* One step of a scan, or of a sum of segments. */
double combined_reals(enum function function, double a, double b);

/* The routines that are shared with the GPUs, for each kind of number. */
extern routine_task *const float32_routines[],
    *const float64_routines[], *const complex64_routines[], *const complex128_routines[];

#endif
