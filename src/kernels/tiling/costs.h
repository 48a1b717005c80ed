/* A rough model of what a contraction's tile needs and how long it takes. */
#ifndef ANYGPU_KERNELS_TILING_COSTS_H
#define ANYGPU_KERNELS_TILING_COSTS_H

#include "kernels/tiling.h"

struct contraction {
    const struct gpu_limits *limits;
    const struct operation *operation;
    const struct layout *const *operands;
    int element_bytes;
    bool runs_along_depth; /* for BY_VECTORS: how the large factor lies in memory */
};

/* Sets `residents`, which is 0 if the tile exceeds the budgets of registers or shared memory. One
 * that `is_measured` may have all that the device allows. */
void count_residents(const struct contraction *contraction, bool is_measured,
                     struct tiling *tiling);

/* In a core's cycles. It only has to rank the choices. */
double estimate_cycles(const struct contraction *contraction, const struct tiling *tiling);

#endif
