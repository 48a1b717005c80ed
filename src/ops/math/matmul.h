/* Matrix products and their gradients. */
#ifndef ANYGPU_OPS_MATH_MATMUL_H
#define ANYGPU_OPS_MATH_MATMUL_H

#include "ops/core/frame.h"

const struct view *op_matmul(struct frame *, const struct view *left, const struct view *right);
/* Like op_matmul, but 16-bit floats give a float32 result. */
const struct view *op_wide_matmul(struct frame *, const struct view *left,
                                  const struct view *right);

/* addend_scale * addend + product_scale * (left @ right), where the scales are numbers. An addend
 * whose scale is 0 is not read, so its NaNs do not spread. */
const struct view *op_addmm(struct frame *, const struct view *addend, const struct view *left,
                            const struct view *right, const struct view *addend_scale,
                            const struct view *product_scale);

/* Like op_addmm, but the result has the wide_dtype. The addend may have that dtype too. */
const struct view *op_wide_addmm(struct frame *, const struct view *addend, const struct view *left,
                                 const struct view *right, const struct view *addend_scale,
                                 const struct view *product_scale);

/* The gradient of one operand, of shape `own`, given the other operand. Batch dimensions along
 * which the operand was broadcast are left for the caller to sum. */
const struct view *op_matmul_gradient(struct frame *, bool of_left, const struct view *gradient,
                                      const struct layout *own, const struct view *other);

/* input [..., in] times weight [out, in] transposed, plus bias [out], which may be NULL. */
const struct view *op_linear(struct frame *, const struct view *input, const struct view *weight,
                             const struct view *bias);
/* The gradients of the input, the weight and the bias, in that order, with NULL for those that are
 * not wanted. `input` is read only for the weight's gradient, and `weight` only for the input's;
 * otherwise they may be NULL. `column_major` asks for the weight's gradient in that order. */
void op_linear_gradients(struct frame *, const struct view *gradient, const struct view *input,
                         const struct view *weight, bool column_major, const bool wanted[3],
                         const struct view *results[3]);

#endif
