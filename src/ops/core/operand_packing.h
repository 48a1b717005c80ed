/* Copies of a contraction's operands, laid out for the kernels that will read them. Matrix units
 * load an octet of 16-bit floats at a time. A function returns its input if that is as good. */
#ifndef ANYGPU_OPS_CORE_OPERAND_PACKING_H
#define ANYGPU_OPS_CORE_OPERAND_PACKING_H

#include "ops/core/frame.h"

enum { OCTET = 8 };

/* Whether the operand's device has matrix units for this dtype. */
bool has_matrix_units(const struct view *operand, ag_dtype dtype);

/* The layout of `shape` with dimension `innermost` contiguous, in lines that start on octets. The
 * other dimensions keep their order. */
struct layout packed_layout(const struct layout *shape, int innermost);

/* The values in a layout from packed_layout. Where that is larger, zeros are added. */
const struct view *op_packed(struct frame *, const struct view *values,
                             const struct layout *packed);

/* Makes large images contiguous if they have their channels last. */
const struct view *op_with_channels_first(struct frame *, const struct view *images);

/* A float32 factor as three parts in bfloat16, which take turns along the summed `dimension` within
 * each of its `groups`. A product of two such factors keeps about 14 bits, where TF32 keeps 11, and
 * has float32's range. The two must differ in `is_second`. */
const struct view *op_bfloat16_parts(struct frame *, const struct view *factor, int dimension,
                                     int groups, int innermost, bool is_second);

#endif
