/* Copies of a large product's operands, laid out for matrix units, which load eight 16-bit floats
 * at a time. Each function returns its input if that is as good. */
#ifndef ANYGPU_OPS_ARRANGING_H
#define ANYGPU_OPS_ARRANGING_H

#include "ops/frame.h"

enum { OCTET = 8 };

bool suits_matrix_units(const struct view *operand);

/* Each line starts on an octet. */
const struct view *op_with_aligned_lines(struct frame *, const struct view *matrices);
/* The same for a new tensor, whose lines are rows. */
const struct view *op_empty_aligned(struct frame *, struct stream *, ag_dtype,
                                    const struct layout *shape);

/* Channels are neighbours in memory, and zeros are added to make them whole octets. */
const struct view *op_with_channels_last(struct frame *, const struct view *images);
const struct view *op_empty_channels_last(struct frame *, struct stream *, ag_dtype,
                                          const struct layout *shape);

#endif
