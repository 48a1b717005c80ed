/* What convolution and attention share of cuDNN 9. Its interface is one of descriptors: each is
 * created, given attributes by number, and finalized. A graph of them becomes a plan. */
#ifndef ANYGPU_BACKENDS_CUDA_CUDNN_H
#define ANYGPU_BACKENDS_CUDA_CUDNN_H

#include "backends/cuda/cuda.h"

/* From the library's interface: the types of attributes, and those of tensors. */
// clang-format off
enum { IS_HANDLE, IS_DTYPE, IS_BOOLEAN, IS_INT64, IS_FLOAT, IS_ADDRESS = 6, IS_CONVOLUTION_MODE,
       IS_HEURISTIC, IS_NUMERICS = 11, IS_POINTWISE_MODE = 14, IS_DESCRIPTOR, IS_REDUCER = 18,
       IS_BEHAVIOUR };
enum { OF_FLOAT32, OF_FLOAT16 = 2, OF_INT32 = 4, OF_BFLOAT16 = 9, OF_BOOL = 11 };
// clang-format on

enum { MAX_PLAN_OPERANDS = 5, MAX_PLAN_OPERATIONS = 16, PLAN_ALIGNMENT = 16 /* bytes */ };

/* The key to a plan. The struct has no padding. */
struct problem {
    int64_t rank, operand_count;
    int64_t sizes[MAX_PLAN_OPERANDS][VOLUME_RANK], strides[MAX_PLAN_OPERANDS][VOLUME_RANK];
    struct operation operation;
};

/* Adds an operand. False if the library could not take it, for its size or its alignment. */
bool problem_add(struct problem *problem, const struct layout *layout);

struct attribute {
    int name, type;
    int64_t count;
    const void *values;
};

/* A plan that is being described. It owns the descriptors, each of which is NULL if it, or one that
 * went into it, was refused. */
struct plan;
void *describe_part(struct plan *plan, int kind, const struct attribute *attributes);
#define PART(kind, ...) describe_part(plan, kind, (const struct attribute[]){__VA_ARGS__, {0}})

/* Operands are named by their numbers. The scalars that a launch gives follow them. A virtual
 * tensor is never stored. */
enum tensor_kind { IN_MEMORY, SCALAR, VIRTUAL };
void *describe_tensor(struct plan *plan, enum tensor_kind kind, int type, const int64_t *sizes,
                      const int64_t *strides);
int tensor_type(ag_dtype dtype);

struct graph_kind {
    /* Returns how many operations it has described. */
    int (*describe)(struct plan *, const struct problem *, void *operations[MAX_PLAN_OPERATIONS]);
    bool
        may_compile; /* its engines may compile a kernel for each plan, and narrow what is inside */
};

/* Whether the library has a plan whose results repeat. Any thread may ask. */
bool cudnn_has_plan(struct cuda *cuda, const struct graph_kind *kind,
                    const struct problem *problem);
/* That plan, or NULL. */
struct plan *cudnn_take_plan(struct cuda *cuda, const struct graph_kind *kind,
                             const struct problem *problem);
void cudnn_give_back_plan(struct gpu *gpu, void *plan);
ag_status cudnn_run(struct cuda *cuda, struct plan *plan, const struct binding *operands,
                    const float *scalars, int scalar_count);

extern const struct gpu_library cudnn_convolutions, cudnn_attention;

#endif
