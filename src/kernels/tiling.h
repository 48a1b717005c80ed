/* How sums are shared among a GPU's threads. These choices fix the order of summation, so they
 * depend on shapes, layouts and the device, and never on what is fused or how it is aligned. */
#ifndef ANYGPU_KERNELS_TILING_H
#define ANYGPU_KERNELS_TILING_H

#include "ir/capabilities.h"
#include "ir/primitive.h"
#include "profiles/profile.h"

#include <stddef.h>

enum {
    WORKGROUP_THREADS = 256, /* at most */
    REQUIRED_SHARED_BYTES = 32 << 10,
    /* Short of 2^31 by enough for the threads that overhang an edge. */
    NARROW_INDEX_LIMIT = INT32_MAX - (1 << 25),
    MATRIX_UNITS = CAN(FLOAT16_TILES) | CAN(BFLOAT16_TILES),
};

/* What the hardware allows, and how to use it best. */
struct gpu_limits {
    const struct profile *profile;
    int cores; /* multiprocessors or compute units */
    int shared_bytes;
    int subgroup;    /* threads in one, where subgroups or matrix units are used */
    int matrix_side; /* of the matrix units' square tiles: 8 or 16 */
    size_t parameter_bytes;
    int64_t narrow_index_limit;
    int64_t longest_loop; /* rounds after which the driver silently ends a thread's loops, or 0 */
};

int splits_for(const struct gpu_limits *limits, capability_set allowed,
               const struct operation *operation, const struct summation *summation,
               bool down_columns);

/* The capability by which a contraction uses matrix units, or 0. */
capability_set matrix_units_for(const struct gpu_limits *limits, capability_set allowed,
                                const struct operation *operation,
                                const struct summation *summation);

struct tile_shape tile_for(const struct gpu_limits *limits, capability_set allowed,
                           const struct operation *operation, const struct summation *summation);

/* Attention's tile. Its columns are staged at once; see templates/attention.kernel. If it is for
 * matrix units, the capabilities that those take are added to `used`. */
struct tile_shape attention_tile_for(const struct gpu_limits *limits, capability_set allowed,
                                     const struct operation *operation,
                                     const struct summation *summation, int head_width,
                                     int value_width, capability_set *used);

/* The logarithm of the threads that share each row of a reduction. */
int lane_shift_for(const struct gpu_limits *limits, int64_t rows, int64_t terms, bool down_columns);

#endif
