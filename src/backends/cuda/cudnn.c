/* cuDNN's library, descriptors and plans. */
#include "backends/cuda/cudnn.h"

#include "base/arithmetic.h"
#include "base/system.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* From the library's interface. */
// clang-format off
enum { ENGINE = 2, CONFIGURATION, HEURISTICS, PLAN, GRAPH = 15, ARGUMENTS, TENSOR };
enum { HEURISTICS_MODE = 200, HEURISTICS_GRAPH, HEURISTICS_RESULTS, CONFIGURATION_ENGINE = 300,
       PLAN_HANDLE = 400, PLAN_CONFIGURATION, PLAN_WORKSPACE_BYTES, GRAPH_HANDLE = 800,
       GRAPH_OPERATIONS, TENSOR_ALIGNMENT = 900, TENSOR_DTYPE, TENSOR_SIZES, TENSOR_STRIDES,
       TENSOR_NAME = 906, TENSOR_IS_VIRTUAL, TENSOR_IS_SCALAR, ARGUMENTS_NAMES = 1000,
       ARGUMENTS_ADDRESSES, ARGUMENTS_WORKSPACE = 1003, ENGINE_NUMERICS = 1303,
       ENGINE_BEHAVIOUR = 1305 };
enum { NARROWS_INPUTS = 1, NARROWS_SUMS, USES_FFT, VARIES, USES_WINOGRAD, COMPILES = 0, INSTANT = 0 };
// clang-format on

#define CUDNN_FUNCTIONS(X)                                                                         \
    X(cudnnBackendCreateDescriptor, "", int kind, void **descriptor)                               \
    X(cudnnBackendDestroyDescriptor, "", void *descriptor)                                         \
    X(cudnnBackendExecute, "", void *handle, void *plan, void *arguments)                          \
    X(cudnnBackendFinalize, "", void *descriptor)                                                  \
    X(cudnnBackendGetAttribute, "", void *, int name, int type, int64_t room, int64_t *, void *)   \
    X(cudnnBackendSetAttribute, "", void *, int name, int type, int64_t count, const void *)       \
    X(cudnnCreate, "", void **handle)                                                              \
    X(cudnnDestroy, "", void *handle)                                                              \
    X(cudnnGetProperty, "", int property, int *value)                                              \
    X(cudnnSetStream, "", void *handle, void *stream)

enum { WORKSPACE_BYTES = 64 << 20, MAX_CANDIDATES = 16, MAX_NOTES = 32, MAX_IDLE_PLANS = 1024 };
enum { MAX_SCALARS_GIVEN = 2, FIRST_VIRTUAL_NAME = MAX_PLAN_OPERANDS + MAX_SCALARS_GIVEN };
enum { MINOR_VERSION = 1, FIRST_SOUND_ATTENTION = 11 }; /* 9.10.0 and 9.10.1 got it wrong */

struct cudnn {
    CUDNN_FUNCTIONS(DECLARE_CUDA_FUNCTION)
    pthread_mutex_t lock; /* over the rest, since a handle serves one thread at a time */
    bool tried;
    void *handle;
    uint64_t workspace;
    struct table plans;
};

/* Making one takes milliseconds or more, so it is kept, and so is the lack of one. */
struct plan {
    struct table_entry entry;
    struct problem problem;
    const struct cudnn *cudnn;
    int users;
    void *descriptor;           /* or NULL */
    int64_t names[VIRTUAL + 1]; /* the next, for each kind of tensor */
    ARRAY(void *) parts;
};

/* Starting takes seconds, so it waits for a program that needs it. */
static bool has_started(struct cuda *cuda) {
    struct cudnn *cudnn = cuda->cudnn;
    void *handle = NULL;
    if (!cudnn->tried && IN_CONTEXT(cuda, cudnn->cudnnCreate(&handle)) == 0) {
        cudnn->handle = handle;
        if (IN_CONTEXT(cuda, cudnn->cudnnSetStream(handle, cuda->stream)) == 0)
            IN_CONTEXT(cuda, cuda->cuMemAlloc(&cudnn->workspace, WORKSPACE_BYTES));
    }
    cudnn->tried = true;
    return cudnn->workspace != 0;
}

bool problem_add(struct problem *problem, const struct layout *layout) {
    int64_t number = problem->operand_count++;
    problem->rank = layout->rank;
    memcpy(problem->sizes[number], layout->sizes, (size_t)layout->rank * sizeof *layout->sizes);
    memcpy(problem->strides[number], layout->strides,
           (size_t)layout->rank * sizeof *layout->strides);
    return layout_span(layout) <= INT32_MAX &&
           layout->offset * dtypes[problem->operation.dtype].size % PLAN_ALIGNMENT == 0;
}

/* ---- Descriptors */

/* NULL on failure. The attributes end with an empty one; without any, it is left to be filled. */
static void *describe(const struct cudnn *cudnn, int kind, const struct attribute *attributes) {
    void *descriptor;
    if (cudnn->cudnnBackendCreateDescriptor(kind, &descriptor) != 0)
        return NULL;
    bool valid = true;
    for (const struct attribute *next = attributes; valid && next->values; next++) {
        for (int i = 0; next->type == IS_DESCRIPTOR && i < next->count; i++)
            valid &= ((void *const *)next->values)[i] != NULL;
        valid = valid && cudnn->cudnnBackendSetAttribute(descriptor, next->name, next->type,
                                                         next->count, next->values) == 0;
    }
    if (valid && (!attributes->values || cudnn->cudnnBackendFinalize(descriptor) == 0))
        return descriptor;
    cudnn->cudnnBackendDestroyDescriptor(descriptor);
    return NULL;
}

void *describe_part(struct plan *plan, int kind, const struct attribute *attributes) {
    void *part = ARRAY_RESERVE(&plan->parts, 1) ? describe(plan->cudnn, kind, attributes) : NULL;
    if (part)
        plan->parts.items[plan->parts.count++] = part;
    return part;
}

int tensor_type(ag_dtype dtype) {
    return dtype == AG_FLOAT16 ? OF_FLOAT16 : dtype == AG_BFLOAT16 ? OF_BFLOAT16 : OF_FLOAT32;
}

void *describe_tensor(struct plan *plan, enum tensor_kind kind, int type, const int64_t *sizes,
                      const int64_t *strides) {
    const int64_t name = plan->names[kind]++, rank = plan->problem.rank;
    return PART(TENSOR, {TENSOR_NAME, IS_INT64, 1, &name}, {TENSOR_DTYPE, IS_DTYPE, 1, &type},
                {TENSOR_SIZES, IS_INT64, rank, sizes}, {TENSOR_STRIDES, IS_INT64, rank, strides},
                {TENSOR_ALIGNMENT, IS_INT64, 1, &(int64_t){PLAN_ALIGNMENT}},
                {TENSOR_IS_VIRTUAL, IS_BOOLEAN, 1, &(bool){kind == VIRTUAL}},
                {TENSOR_IS_SCALAR, IS_BOOLEAN, 1, &(bool){kind == SCALAR}});
}

/* How many values came. */
static int64_t ask(const struct cudnn *cudnn, void *descriptor, int name, int type, int64_t room,
                   void *values) {
    int64_t count = 0;
    return descriptor && cudnn->cudnnBackendGetAttribute(descriptor, name, type, room, &count,
                                                         values) == 0
               ? smaller(count, room)
               : -1;
}

/* ---- Plans */

/* A set of bits. */
static uint64_t notes_of(const struct cudnn *cudnn, void *engine, int name, int type) {
    int notes[MAX_NOTES];
    int64_t count = ask(cudnn, engine, name, type, MAX_NOTES, notes);
    uint64_t set = count < 0 ? UINT64_MAX : 0;
    while (count-- > 0)
        set |= (uint64_t)1 << notes[count] % 64;
    return set;
}

/* Whether an engine's sums are plain ones, of full precision and in a fixed order. */
static bool is_acceptable(struct plan *plan, const struct graph_kind *kind, void *candidate) {
    const struct cudnn *cudnn = plan->cudnn;
    const uint64_t unwanted = (kind->may_compile ? 0 : 1 << NARROWS_INPUTS) | 1 << NARROWS_SUMS |
                              1 << USES_FFT | 1 << VARIES | 1 << USES_WINOGRAD;
    void *engine = PART(ENGINE, {0});
    return engine && ask(cudnn, candidate, CONFIGURATION_ENGINE, IS_DESCRIPTOR, 1, &engine) == 1 &&
           !(notes_of(cudnn, engine, ENGINE_NUMERICS, IS_NUMERICS) & unwanted) &&
           (kind->may_compile ||
            !(notes_of(cudnn, engine, ENGINE_BEHAVIOUR, IS_BEHAVIOUR) & 1 << COMPILES));
}

static void *choose_engine(struct plan *plan, const struct graph_kind *kind) {
    const struct cudnn *cudnn = plan->cudnn;
    void *operations[MAX_PLAN_OPERATIONS], *candidates[MAX_CANDIDATES];
    int operation_count = kind->describe(plan, &plan->problem, operations);
    void *graph = PART(GRAPH, {GRAPH_OPERATIONS, IS_DESCRIPTOR, operation_count, operations},
                       {GRAPH_HANDLE, IS_HANDLE, 1, &cudnn->handle});
    void *heuristics = PART(HEURISTICS, {HEURISTICS_GRAPH, IS_DESCRIPTOR, 1, &graph},
                            {HEURISTICS_MODE, IS_HEURISTIC, 1, &(int){INSTANT}});
    for (int i = 0; i < MAX_CANDIDATES; i++)
        if (!(candidates[i] = PART(CONFIGURATION, {0})))
            return NULL;
    int64_t count =
        ask(cudnn, heuristics, HEURISTICS_RESULTS, IS_DESCRIPTOR, MAX_CANDIDATES, candidates);
    for (int i = 0; i < count; i++) {
        if (!is_acceptable(plan, kind, candidates[i]))
            continue;
        void *made = PART(PLAN, {PLAN_HANDLE, IS_HANDLE, 1, &cudnn->handle},
                          {PLAN_CONFIGURATION, IS_DESCRIPTOR, 1, &candidates[i]});
        int64_t bytes = 0;
        if (ask(cudnn, made, PLAN_WORKSPACE_BYTES, IS_INT64, 1, &bytes) == 1 &&
            bytes <= WORKSPACE_BYTES)
            return made;
    }
    return NULL;
}

static void drop_idle_plans(struct cuda *cuda, int kept) {
    struct table *plans = &cuda->cudnn->plans;
    for (struct table_entry *next = plans->oldest; next && plans->count > kept;) {
        struct plan *plan = (struct plan *)next;
        next = next->newer;
        if (plan->users > 0)
            continue;
        table_remove(plans, &plan->entry);
        for (int i = plan->parts.count - 1; i >= 0; i--)
            IN_CONTEXT(cuda, cuda->cudnn->cudnnBackendDestroyDescriptor(plan->parts.items[i]));
        free(plan->parts.items);
        free(plan);
    }
}

static struct plan *find_plan(struct cuda *cuda, const struct graph_kind *kind,
                              const struct problem *problem) {
    struct plan *plan = (struct plan *)table_find(&cuda->cudnn->plans, problem, sizeof *problem);
    if (plan || !has_started(cuda) || !(plan = malloc(sizeof *plan)))
        return plan;
    drop_idle_plans(cuda, MAX_IDLE_PLANS);
    *plan = (struct plan){{.key = &plan->problem, .key_bytes = sizeof *problem},
                          *problem,
                          cuda->cudnn,
                          .names = {0, problem->operand_count, FIRST_VIRTUAL_NAME}};
    cuda_enter(cuda);
    plan->descriptor = choose_engine(plan, kind);
    cuda_leave(cuda, 0);
    table_insert(&cuda->cudnn->plans, &plan->entry);
    return plan;
}

struct plan *cudnn_take_plan(struct cuda *cuda, const struct graph_kind *kind,
                             const struct problem *problem) {
    pthread_mutex_lock(&cuda->cudnn->lock);
    struct plan *plan = find_plan(cuda, kind, problem);
    plan = plan && plan->descriptor ? plan : NULL;
    if (plan)
        plan->users++;
    pthread_mutex_unlock(&cuda->cudnn->lock);
    return plan;
}

void cudnn_give_back_plan(struct gpu *gpu, void *plan) {
    struct cudnn *cudnn = ((struct cuda *)gpu)->cudnn;
    pthread_mutex_lock(&cudnn->lock);
    ((struct plan *)plan)->users--;
    pthread_mutex_unlock(&cudnn->lock);
}

bool cudnn_has_plan(struct cuda *cuda, const struct graph_kind *kind,
                    const struct problem *problem) {
    struct plan *plan = cudnn_take_plan(cuda, kind, problem);
    if (plan)
        cudnn_give_back_plan(&cuda->gpu, plan);
    return plan != NULL;
}

ag_status cudnn_run(struct cuda *cuda, struct plan *plan, const struct binding *operands,
                    const float *scalars, int scalar_count) {
    struct cudnn *cudnn = cuda->cudnn;
    TRY(cuda_launch_held_kernels(cuda));
    int64_t names[FIRST_VIRTUAL_NAME], stored = plan->problem.operand_count;
    uint64_t addresses[FIRST_VIRTUAL_NAME];
    for (int64_t i = 0; i < stored + scalar_count; i++) {
        names[i] = i;
        addresses[i] = i < stored ? binding_address(operands[i]) : (uintptr_t)&scalars[i - stored];
    }
    void *arguments =
        describe(cudnn, ARGUMENTS,
                 (const struct attribute[]){
                     {ARGUMENTS_NAMES, IS_INT64, stored + scalar_count, names},
                     {ARGUMENTS_ADDRESSES, IS_ADDRESS, stored + scalar_count, addresses},
                     {ARGUMENTS_WORKSPACE, IS_ADDRESS, 1, &cudnn->workspace},
                     {0}});
    if (!arguments)
        return FAIL(AG_DEVICE_FAILURE, "cuDNN refused a kernel's operands");
    pthread_mutex_lock(&cudnn->lock);
    int error =
        IN_CONTEXT(cuda, cudnn->cudnnBackendExecute(cudnn->handle, plan->descriptor, arguments));
    pthread_mutex_unlock(&cudnn->lock);
    cudnn->cudnnBackendDestroyDescriptor(arguments);
    return error ? FAIL(AG_DEVICE_FAILURE, "cuDNN's kernel failed with error %d", error) : AG_OK;
}

/* ---- Opening */

static bool take_library(void *library, void *context) {
    struct cudnn *table = context;
    bool complete = true;
    CUDNN_FUNCTIONS(LOAD_CUDA_FUNCTION)
    return complete;
}

void cudnn_open(struct cuda *cuda) {
    cuda->cudnn = calloc(1, sizeof *cuda->cudnn);
    if (!cuda->cudnn)
        return;
    pthread_mutex_init(&cuda->cudnn->lock, NULL);
    if (cuda->nvrtc.architecture < VOLTA ||
        !cuda_find_file("libcudnn.so.9", take_library, cuda->cudnn))
        return;
    cuda->gpu.libraries[KIND_CONV] = &cudnn_convolutions;
    cuda->gpu.backend.workspace_bytes += WORKSPACE_BYTES;
    int minor = 0;
    if (cuda->cudnn->cudnnGetProperty(MINOR_VERSION, &minor) == 0 && minor >= FIRST_SOUND_ATTENTION)
        cuda->gpu.libraries[KIND_ATTENTION] = &cudnn_attention;
}

void cudnn_close(struct cuda *cuda) {
    if (!cuda->cudnn)
        return;
    drop_idle_plans(cuda, 0);
    if (cuda->cudnn->workspace)
        CUDA_CLEAN_UP(cuda, cuMemFree, cuda->cudnn->workspace);
    if (cuda->cudnn->handle)
        IN_CONTEXT(cuda, cuda->cudnn->cudnnDestroy(cuda->cudnn->handle));
    free(cuda->cudnn);
}
