/* Matrix products and their gradients. */
#ifndef ANYGPU_OPS_MATH_MATMUL_H
#define ANYGPU_OPS_MATH_MATMUL_H

#include "ops/core/frame.h"

const struct view *op_matmul(struct frame *, const struct view *left, const struct view *right);
/* Narrow floats give a float32 result. */
const struct view *op_wide_matmul(struct frame *, const struct view *left,
                                  const struct view *right);

/* The scales are numbers. An addend whose scale is 0 is not read, so its NaNs do not spread. */
const struct view *op_addmm(struct frame *, const struct view *addend, const struct view *left,
                            const struct view *right, const struct view *addend_scale,
                            const struct view *product_scale);

/* The same, in the wide_dtype. The addend may have that dtype too. */
const struct view *op_wide_addmm(struct frame *, const struct view *addend, const struct view *left,
                                 const struct view *right, const struct view *addend_scale,
                                 const struct view *product_scale);

/* The gradient of one operand, of shape `own`, given the other. Broadcast batches are left in. */
const struct view *op_matmul_gradient(struct frame *, bool of_left, const struct view *gradient,
                                      const struct layout *own, const struct view *other);

/* `bias` may be NULL. The input's gradient is a plain matmul with the weight. */
const struct view *op_linear(struct frame *, const struct view *input, const struct view *weight,
                             const struct view *bias);
const struct view *op_linear_weight_gradient(struct frame *, const struct view *gradient,
                                             const struct view *input);

#endif
