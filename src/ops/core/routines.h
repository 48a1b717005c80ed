/* Queues the routines of ir/routine.h. */
#ifndef ANYGPU_OPS_CORE_ROUTINES_H
#define ANYGPU_OPS_CORE_ROUTINES_H

#include "ir/routine.h"
#include "ops/core/frame.h"

struct routine {
    enum primitive primitive;
    enum function function;
    int features;
    int64_t tasks, rounds;
    int team, size, first, second;
    bool in_place; /* it reads its outputs too */
    /* Each list ends with NULL. Operands get trailing dimensions until they have four. */
    const struct view *inputs[5], *outputs[4];
};

/* It computes in the dtype of its first input, or in place of its first output. It does nothing if
 * an operand is empty. */
void queue_routine(struct frame *, const struct routine *);

/* Scans and searches read no signed integers narrower than 32 bits. */
const struct view *as_routines_read(struct frame *, const struct view *input);

#endif
