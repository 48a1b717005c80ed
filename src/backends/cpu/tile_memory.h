/* Moves tiles between strided memory and registers. */
#ifndef ANYGPU_BACKENDS_CPU_TILE_MEMORY_H
#define ANYGPU_BACKENDS_CPU_TILE_MEMORY_H

#include "backends/cpu/machine.h"

/* Writes an operand's paths into `words`, two for each dimension and for each axis at most, and
 * returns the end of what it used. */
int64_t *trace_paths(struct path paths[AXIS_COUNT], const struct domain *domain,
                     const struct operand *operand, int64_t *words);

/* Returns where the values are: in `values`, or still in the operand's memory. */
const void *tile_load(const struct job *job, int operand, const struct tile *tile, void *values);
void tile_store(const struct job *job, int operand, const struct tile *tile, const void *values);
/* Each element's offset from the operand's address; for a ramp, its value. */
void tile_offsets(const struct job *job, int operand, const struct tile *tile, int64_t *offsets);

#endif
