/* Copies of a large product's operands, laid out for matrix units, which load eight 16-bit floats
 * at a time. Each function returns its input if that is as good. */
#ifndef ANYGPU_OPS_CORE_OPERAND_PACKING_H
#define ANYGPU_OPS_CORE_OPERAND_PACKING_H

#include "ops/core/frame.h"

enum { OCTET = 8 };

bool suits_matrix_units(const struct view *operand);

/* Adds zeros to make `rows` x `columns`, with each line starting on an octet. The size along which
 * the input runs in memory must be whole octets. */
const struct view *op_padded_matrices(struct frame *, const struct view *matrices, int64_t rows,
                                      int64_t columns);
bool runs_down_columns(const struct view *matrices);

/* Channels are neighbours in memory, and zeros are added to make them whole octets. */
const struct view *op_with_channels_last(struct frame *, const struct view *images);
const struct view *op_empty_channels_last(struct frame *, struct stream *, ag_dtype,
                                          const struct layout *shape);

/* The reverse: large images with their channels last are made contiguous. */
const struct view *op_with_channels_first(struct frame *, const struct view *images);

#endif
