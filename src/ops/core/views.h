/* Operators that only rearrange a view. anygpu/tensor.h describes them. */
#ifndef ANYGPU_OPS_CORE_VIEWS_H
#define ANYGPU_OPS_CORE_VIEWS_H

#include "ops/core/frame.h"

/* Rejects a shape whose strides or bytes could overflow. */
bool check_countable(struct frame *, const struct layout *shape);

/* Reads a shape into a contiguous layout. Sizes of -1 pass if `inferred` is allowed. */
bool shape_from_dims(struct frame *frame, ag_dims dims, bool inferred, struct layout *shape);

/* SIZES(rows, columns) has sizes alone, and lasts until the end of the enclosing block. */
#define SIZES(...)                                                                                 \
    (&(struct layout){                                                                             \
        (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), 0, {__VA_ARGS__}, {0}})

/* op_view, op_reshape and op_expand read only the sizes of `shape`. */
const struct view *op_view(struct frame *, const struct view *, const struct layout *shape);
const struct view *op_reshape(struct frame *, const struct view *, const struct layout *shape);
const struct view *op_expand(struct frame *, const struct view *, const struct layout *shape);

const struct view *op_flatten(struct frame *, const struct view *);
/* Merges `count` neighbouring dimensions, from `first` on, into one. */
const struct view *op_merge_dimensions(struct frame *, const struct view *, int first, int count);
/* Appends `count` dimensions of size 1, so that the view broadcasts along the last dimensions of
 * another. */
const struct view *op_with_trailing(struct frame *, const struct view *, int count);
/* Views the same memory as signed integers of the same size. Nothing fuses across such a view. */
const struct view *op_bits(struct frame *, const struct view *);

const struct view *op_permute(struct frame *, const struct view *, const int *order);
const struct view *op_transpose(struct frame *, const struct view *, int first, int second);
/* Moves a dimension to another place. Neither `from` nor `to` is negative. */
const struct view *op_move_dimension(struct frame *, const struct view *, int from, int to);
const struct view *op_unsqueeze(struct frame *, const struct view *, int dimension);
const struct view *op_squeeze(struct frame *, const struct view *, int dimension);
/* Makes two dimensions of one. The second has size `inner`, which must divide the first's. */
const struct view *op_split_dimension(struct frame *, const struct view *, int dimension,
                                      int64_t inner);

struct slice {
    int dimension;
    int64_t start, stop, step; /* a step of 0 selects `start`, and drops the dimension */
};
const struct view *op_slice(struct frame *, const struct view *, struct slice slice);
const struct view *op_narrow(struct frame *, const struct view *, int dimension, int64_t start,
                             int64_t count);
const struct view *op_select(struct frame *, const struct view *, int dimension, int64_t position);
const struct view *op_slice_gradient(struct frame *, const struct view *gradient,
                                     const struct layout *input, struct slice slice);

/* Integers that count the positions of `shape`'s dimensions in `counted`, and take no memory. */
const struct view *op_ramp(struct frame *, const struct layout *shape, dimension_set counted);

#endif
