/* Checks of values on the device. None waits: one that fails spoils its result. */
#ifndef ANYGPU_OPS_CORE_CHECKS_H
#define ANYGPU_OPS_CORE_CHECKS_H

#include "ops/core/frame.h"

/* The same index as int64, with -1 in place of any outside the range 0 to extent - 1. */
const struct view *op_checked_index(struct frame *, const struct view *index, int64_t extent);

/* Returns `result`, which this operator has made, and which is spoiled unless every element of
 * `condition` is true. `complaint` lives for ever. */
const struct view *op_require(struct frame *, const struct view *result,
                              const struct view *condition, const char *complaint);

#endif
