/* The parameter block of templates/parameters.kernel. Its head, of addresses and scalars, changes
 * with each launch; its tail, of sizes, is written once for a group. */
#ifndef ANYGPU_KERNELS_PARAMETERS_H
#define ANYGPU_KERNELS_PARAMETERS_H

#include "ir/backend.h"
#include "kernels/form.h"

static inline int shape_rank(const struct form *form) {
    return kind_of(form->primitive) == KIND_CONV ? VOLUME_RANK : IMAGE_RANK;
}

size_t parameters_bytes(const struct form *form);

/* A multi-tensor kernel takes an array of blocks, one for each layer of its grid. */
enum { MULTI_TENSOR_BYTES = 4096 };
int parameters_per_launch(const struct form *form);

void parameters_write_sizes(void *block, const struct group *group, const struct form *form,
                            const struct grid *grid);

void parameters_write_head(void *block, const struct group *group, uint32_t first_workgroup,
                           const struct binding *operands, const union scalar *scalars);

#endif
