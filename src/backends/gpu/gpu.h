/* The half of a GPU back end that no driver differs in: choosing, generating and caching kernels,
 * staging transfers, and bounding the work in flight. A back end embeds `struct gpu` first, and
 * supplies the functions below. docs/backends.md has the whole recipe. */
#ifndef ANYGPU_BACKENDS_GPU_GPU_H
#define ANYGPU_BACKENDS_GPU_GPU_H

#include "base/table.h"
#include "base/text.h"
#include "ir/backend.h"
#include "kernels/parameters.h"
#include "kernels/tiling.h"

enum {
    /* Submissions are used in turn, so the host waits only when all of them are in flight. */
    SUBMISSION_COUNT = 4,
    /* Each has these shares. */
    STAGING_SHARE = 4 << 20,
    PARAMETER_SHARE = 128 << 10,
    MAX_SUBMISSION_KERNELS = PARAMETER_SHARE / MEMORY_ALIGNMENT,
    STAGING_BYTES = SUBMISSION_COUNT * STAGING_SHARE,
};

struct download {
    void *target;
    const void *staged;
    size_t bytes;
};

struct submission {
    bool recording, in_flight;
    int64_t staging_used, parameters_used;
    ARRAY(struct download) downloads;
    struct interval *timing;
};

struct dispatch {
    void *program;
    /* The grid of workgroups. WORKGROUP_IN_GRID counts along the first, then the second. The third
     * is 1 but for a multi-tensor launch, where it picks the parameter block. */
    uint32_t grid[3];
    uint32_t threads; /* in each */
    const void *parameters;
    size_t parameter_bytes;
    /* For drivers that keep parameters in a buffer: a place in SUBMISSION_COUNT shares that is
     * this dispatch's own while it is in flight. */
    int64_t parameter_place;
    /* For drivers that bind buffers, and so have no multi-tensor launches. The parameters hold the
     * addresses too. */
    const struct binding *operands;
    int operand_count;
};

/* A multi-tensor launch: launches of one kernel, held back so that more can join them. */
struct multi_tensor_launch {
    struct dispatch dispatch; /* without a program while there are none */
    uint32_t narrowest;       /* of their grids */
    char parameters[MULTI_TENSOR_BYTES];
};

/* How fast one kind of launch goes; see pacing.c. */
struct pace {
    double speed; /* work in a second, or 0 until it has been timed */
    uint64_t noticeable_launches;
};

struct gpu {
    /* The back end sets these, and all of `backend` but its functions. */
    struct backend backend;
    const struct gpu_functions *functions;
    const struct gpu_library *libraries[KIND_COUNT]; /* if it claims CAN(LIBRARY) */
    double most_library_multiplications; /* of float32; its products cannot be made in parts */
    const char *prelude;
    struct gpu_limits limits;

    /* The back end may read this one. */
    int current; /* the submission that commands go to */

    struct submission submissions[SUBMISSION_COUNT];
    struct memory *staging; /* a back end may have allocated it, and set the next */
    char *staged;           /* as the host sees it */
    bool barrier_due;
    struct multi_tensor_launch held;
    double longest_seconds;     /* that a submission is meant to take */
    double unsubmitted_seconds; /* that the commands so far are expected to */
    /* Each is most of a hash, and then a contraction's splits. */
    _Atomic uint64_t known_splits[256];
    /* By a product's kind, its dtype, and where its furthest operand is. TF32 counts as bfloat16.
     */
    struct pace library_paces[KIND_COUNT][DTYPE_COUNT][PLACE_COUNT];
    struct table kernels;
    int untried_kernels;
    bool told_of_baseline, told_of_refusal;
    struct backend *host; /* the CPU back end, once a group has needed it */
};

struct gpu_functions {
    /* The memory that the driver says is left for this process. False, or no function at all, if it
     * does not say. */
    bool (*measure_spare)(struct gpu *, int64_t *bytes);
    /* Memory for tensors or, if `mapped` is given, memory that the host can also address. */
    ag_status (*allocate)(struct gpu *, int64_t bytes, char **mapped, struct memory **);
    void (*free)(struct gpu *, struct memory *);

    /* Several threads may call it at once. A compiler's complaints go to `log`. */
    ag_status (*compile)(struct gpu *, const char *source, capability_set used, struct text *log,
                         void **program);
    void (*destroy)(struct gpu *, void *program);

    /* The next five record the current submission, from `begin` to `commit`. A barrier orders
     * commands of earlier submissions too. */
    ag_status (*begin)(struct gpu *);
    ag_status (*dispatch)(struct gpu *, const struct dispatch *);
    ag_status (*copy)(struct gpu *, struct binding target, struct binding source, int64_t bytes);
    void (*barrier)(struct gpu *);
    ag_status (*commit)(struct gpu *);
    /* Waits for a committed submission, after which the host sees what it wrote to mapped memory.
     * `timing` is given only if backend.timed was set before `begin`. */
    ag_status (*await)(struct gpu *, int submission, struct interval *timing);

    /* Frees the back end, however little of it was opened. Everything else has been freed. */
    void (*close)(struct gpu *);
};

/* A vendor's contractions. A claimed group is the product alone: its operands are the two factors,
 * perhaps a row to add, and the result. */
struct gpu_library {
    /* Any thread may call it. */
    bool (*claims)(const struct gpu *, const struct operation *, const struct summation *,
                   const struct layout *operands);
    /* NULL if the library declines after all, and then our own kernel runs. */
    void *(*prepare)(struct gpu *, const struct group *);
    void (*discard)(struct gpu *, void *product);
    ag_status (*launch)(struct gpu *, void *product, const struct binding *operands,
                        const union scalar *scalars);
};

/* Whether a matmul is large enough for a vendor's library, by the profile. */
bool gpu_repays_library(const struct gpu *gpu, const struct summation *sizes);

/* A product's operand as vendors' libraries take it: `count` lines of `length` neighbours, `pitch`
 * apart. The lines are its rows, or its columns if it is transposed. */
struct matrix_lines {
    int64_t count, length, pitch;
    bool is_transposed, is_valid;
};

static inline struct matrix_lines matrix_lines_of(const struct layout *matrices) {
    const int64_t *sizes = matrices->sizes, *strides = matrices->strides;
    int along = strides[3] == 1 ? 3 : 2, across = 5 - along;
    return (struct matrix_lines){sizes[across], sizes[along], strides[across], along == 2,
                                 strides[along] == 1 && strides[across] >= sizes[along]};
}

/* Ends a back end's open function. `status` says how that went; on failure, this closes it. */
ag_status gpu_open(struct gpu *gpu, ag_status status, struct backend **opened);

#endif
