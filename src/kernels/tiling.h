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
    RUN_BYTES = 16, /* the widest load */
    /* No thread loops more often than this in one pass, which keeps well within lavapipe's limit
     * and keeps long sums accurate. */
    MAX_ROUNDS = 2048,
};

/* What the hardware allows, and how to use it best. */
struct gpu_limits {
    const struct profile *profile;
    int cores; /* multiprocessors or compute units */
    int shared_bytes;
    int subgroup; /* threads in one, where subgroups or matrix units are used */
    /* The product that the matrix units make at once. Each side is 8 or 16. */
    struct matrix_tile {
        int rows, columns, depth;
    } matrix;
    int item_layout; /* how a tile's items lie among the lanes; the prelude knows the numbers */
    int row_lanes;   /* that hold the items of one row of a tile */
    bool has_small_buffers; /* whose every byte has an offset of 32 bits */
    size_t parameter_bytes;
    int64_t narrow_index_limit;
    int64_t longest_loop; /* rounds after which the driver silently ends a thread's loops, or 0 */
};

static inline int shared_budget(const struct gpu_limits *limits) {
    int budget = limits->profile->shared_bytes;
    return limits->shared_bytes < budget ? limits->shared_bytes : budget;
}

struct tiling {
    enum method method;
    struct tile_shape tile;
    struct tile_shape listed; /* as the profile has it, before it was fitted to the operands */
    int splits;
    int residents; /* workgroups that are expected to fit on a core at once */
    /* The products as the kernel sees them. If they are `swapped`, the second factor gives their
     * rows. A convolution counts its positions on a lattice; see templates/conv.kernel. */
    struct summation sizes;
    bool swapped;
    int64_t lattice[3];
};

static inline bool takes_long_bundles(enum method method) {
    return method == BY_BUNDLES || method == BY_BUNDLE_UNITS;
}

static inline struct form_name name_form(const struct operation *operation, enum method method,
                                         struct tile_shape listed) {
    return (struct form_name){operation->primitive, operation->dtype, method, listed};
}

/* ---- tiling/reductions.c */

/* The logarithm of the threads that share each row of a reduction. */
int lane_shift_for(const struct gpu_limits *limits, int64_t rows, int64_t terms, bool down_columns);
int splits_of_reduction(const struct gpu_limits *limits, int64_t rows, int64_t terms,
                        bool down_columns);

/* ---- tiling/contractions.c. `operands` are the two factors and the result. */

/* Whether neighbouring terms of a matmul's factor are nearer in memory than neighbouring places. */
bool matrix_runs_along_depth(const struct layout *matrices, int factor);

/* A quick test, which spares most contractions the search that the next function makes. */
bool needs_no_splits(const struct gpu_limits *limits, const struct operation *operation,
                     const struct layout *const *operands);
int splits_of_contraction(const struct gpu_limits *limits, capability_set allowed,
                          const struct operation *operation, const struct layout *const *operands);
/* The operation has its splits. */
struct tiling tile_contraction(const struct gpu_limits *limits, capability_set allowed,
                               const struct operation *operation,
                               const struct layout *const *operands);

/* ---- tiling/attention.c. `operands` are the query, the key and the value. */

/* The tile's columns are staged at once; see templates/attention.kernel. */
struct tiling tile_attention(const struct gpu_limits *limits, capability_set allowed,
                             const struct operation *operation,
                             const struct layout *const *operands);

#endif
