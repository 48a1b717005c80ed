/* Operators that only rearrange a view. anygpu/tensor.h describes them. */
#ifndef ANYGPU_OPS_VIEWS_H
#define ANYGPU_OPS_VIEWS_H

#include "ops/frame.h"

/* Rejects a shape whose strides or bytes could overflow. */
bool check_countable(struct frame *, const struct layout *shape);

/* Reads a shape into a contiguous layout. Sizes of -1 pass if `inferred` is allowed. */
bool shape_from_dims(struct frame *frame, ag_dims dims, bool inferred, struct layout *shape);

/* Only the sizes of `shape` matter to these. */
const struct view *op_view(struct frame *, const struct view *, const struct layout *shape);
const struct view *op_reshape(struct frame *, const struct view *, const struct layout *shape);
const struct view *op_expand(struct frame *, const struct view *, const struct layout *shape);

const struct view *op_permute(struct frame *, const struct view *, const int *order);
const struct view *op_transpose(struct frame *, const struct view *, int first, int second);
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
const struct view *op_slice_gradient(struct frame *, const struct view *gradient,
                                     const struct layout *input, struct slice slice);

/* Integers that count the positions of `shape`'s dimensions in `counted`, and take no memory. */
const struct view *op_ramp(struct frame *, const struct layout *shape, dimension_set counted);

#endif
