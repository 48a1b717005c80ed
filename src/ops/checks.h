/* Checks of values on the device. None waits: the next wait reports what they find. */
#ifndef ANYGPU_OPS_CHECKS_H
#define ANYGPU_OPS_CHECKS_H

#include "ops/frame.h"

/* The same index as int64, with -1 in place of any outside the range 0 to extent - 1. */
const struct view *op_checked_index(struct frame *, const struct view *index, int64_t extent);

/* Every element of `condition` must be true. `complaint` lives for ever. */
void op_require(struct frame *, const struct view *condition, const char *complaint);

#endif
