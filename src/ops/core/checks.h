/* Checks of values, made on the device. The host does not wait for a check: one that fails spoils
 * its result, and a later read of that result reports the failure. */
#ifndef ANYGPU_OPS_CORE_CHECKS_H
#define ANYGPU_OPS_CORE_CHECKS_H

#include "ops/core/frame.h"

/* A copy of `index` as int64, with -1 in place of any value outside the range 0 to extent - 1. */
const struct view *op_checked_index(struct frame *, const struct view *index, int64_t extent);

/* Returns `result`, which this operator has made, and which is spoiled unless every element of
 * `condition` is true. `complaint` lives for ever. */
const struct view *op_require(struct frame *, const struct view *result,
                              const struct view *condition, const char *complaint);
/* The same with no result to spoil. The next read or wait reports a failure. */
void op_assert(struct frame *, const struct view *condition, const char *complaint);

#endif
