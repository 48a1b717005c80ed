/* The part of a kernel's form that is particular to matmuls and convolutions. */
#ifndef ANYGPU_KERNELS_CONTRACTION_FORM_H
#define ANYGPU_KERNELS_CONTRACTION_FORM_H

#include "kernels/form.h"

/* Fills in the method, the tile, the fetches and the grid. It may narrow the form's width. */
void lay_out_contraction(const struct group *group, const struct tiling *tiling,
                         const struct gpu_limits *limits, struct form *form, struct grid *grid);

/* A convolution whose factors are swapped has positions for rows, and channels for columns. This
 * rearranges a group's domain to match. `operands` is room for the strides, which move with it. */
void swap_domain(struct group *group, struct operand operands[MAX_GROUP_OPERANDS]);

#endif
