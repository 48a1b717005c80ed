/* How sums are shared among a GPU's threads. These choices fix the order of summation, so they
 * depend on shapes and the device, and never on what is fused or how it is aligned. */
#ifndef ANYGPU_KERNELS_TILING_H
#define ANYGPU_KERNELS_TILING_H

#include "ir/primitive.h"

enum {
    WORKGROUP_THREADS = 256,
    REQUIRED_SHARED_BYTES = 32 << 10,
    /* Short of 2^31 by enough for the threads that overhang an edge. */
    NARROW_INDEX_LIMIT = INT32_MAX - (1 << 25),
};

struct gpu_limits {
    int cores; /* multiprocessors or compute units */
    int shared_bytes;
    int64_t narrow_index_limit;
    int64_t longest_loop; /* rounds after which the driver silently ends a thread's loops, or 0 */
};

/* See templates/contraction.kernel. */
struct tile {
    int16_t rows, columns, depth;
    int16_t row_blocks, column_blocks;
    int16_t stages;
};

int splits_for(const struct gpu_limits *limits, enum primitive primitive,
               const struct summation *summation, bool down_columns);

struct tile tile_for(const struct gpu_limits *limits, enum primitive primitive,
                     const struct summation *summation, int splits);

/* The logarithm of the threads that share each row of a reduction. */
int lane_shift_for(const struct gpu_limits *limits, int64_t rows, int64_t terms, bool down_columns);

#endif
