/* The gradient of every operator whose result is elements picked from its first input. */
#ifndef ANYGPU_AUTOGRAD_INDEXING_H
#define ANYGPU_AUTOGRAD_INDEXING_H

#include "autograd/call.h"

/* Records on the tape that `result` holds the input's elements at `positions` along `dimension`, as
 * op_gather would give them. The result may lack that dimension, if its size is 1. */
void record_gather(struct call *, const struct view *result, int dimension,
                   const struct view *positions);

#endif
