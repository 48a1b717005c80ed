/* Matrix products on one thread: by OpenBLAS or Accelerate where that pays, else by our loops. */
#ifndef ANYGPU_BACKENDS_CPU_BLAS_H
#define ANYGPU_BACKENDS_CPU_BLAS_H

#include "backends/cpu/cpu.h"

/* Runs a job whose tasks call `multiply` on products of up to the size of `largest`. */
ag_status job_run_products(const struct job *job, const struct product *largest, int64_t tasks,
                           int64_t scratch_bytes, pool_task *task, void *context);

void multiply(const struct cpu *cpu, const struct product *product);

#endif
