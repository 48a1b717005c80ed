/* Running totals. */
#ifndef ANYGPU_OPS_SCANS_H
#define ANYGPU_OPS_SCANS_H

#include "ops/frame.h"

/* Contiguous, and of the input's dtype. */
const struct view *op_cumulative_sum(struct frame *, const struct view *input, int dimension);

#endif
