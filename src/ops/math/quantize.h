#ifndef ANYGPU_OPS_MATH_QUANTIZE_H
#define ANYGPU_OPS_MATH_QUANTIZE_H

#include "ops/math/packed.h"

/* Rounds each element of a matrix to the nearest value of NF4, FP4, INT4 or INT8. */
struct packed op_quantize(struct frame *, const struct view *weight, enum format format,
                          int64_t group);

#endif
