/* Large convolutions of 16-bit floats with their channels last, in cuDNN 9. Its interface is one of
 * descriptors: each is created, given attributes by number, and finalized. */
#include "backends/cuda/cuda.h"

#include "base/arithmetic.h"
#include "base/system.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* From the library's interface. */
// clang-format off
enum { CONVOLUTION = 1, ENGINE, CONFIGURATION, HEURISTICS, PLAN, FORWARD = 10, BACKWARD_FILTER,
       BACKWARD_DATA, GRAPH = 15, ARGUMENTS, TENSOR };
enum { CONVOLUTION_SUMS = 100, CONVOLUTION_MODE, CONVOLUTION_DILATIONS, CONVOLUTION_STRIDES,
       CONVOLUTION_PADDING_AFTER, CONVOLUTION_PADDING_BEFORE, CONVOLUTION_RANK,
       HEURISTICS_MODE = 200, HEURISTICS_GRAPH, HEURISTICS_RESULTS, CONFIGURATION_ENGINE = 300,
       PLAN_HANDLE = 400, PLAN_CONFIGURATION, PLAN_WORKSPACE_BYTES, GRAPH_HANDLE = 800,
       GRAPH_OPERATIONS, TENSOR_ALIGNMENT = 900, TENSOR_DTYPE, TENSOR_SIZES, TENSOR_STRIDES,
       TENSOR_NAME = 906, ARGUMENTS_NAMES = 1000, ARGUMENTS_ADDRESSES, ARGUMENTS_WORKSPACE = 1003,
       ENGINE_NUMERICS = 1303, ENGINE_BEHAVIOUR = 1305 };
enum { IS_HANDLE, IS_DTYPE, IS_INT64 = 3, IS_FLOAT, IS_ADDRESS = 6, IS_MODE, IS_HEURISTIC,
       IS_NUMERICS = 11, IS_DESCRIPTOR = 15, IS_BEHAVIOUR = 19 };
enum { FLOAT32 = 0, FLOAT16 = 2, BFLOAT16 = 9, CROSS_CORRELATION = 1, INSTANT = 0 };
enum { NARROWS_INPUTS = 1, NARROWS_SUMS, USES_FFT, VARIES, USES_WINOGRAD, COMPILES = 0 };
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
    X(cudnnSetStream, "", void *handle, void *stream)

enum { WORKSPACE_BYTES = 64 << 20, MAX_CANDIDATES = 16, MAX_NOTES = 32, OPERANDS = 3 };

struct cudnn {
    CUDNN_FUNCTIONS(DECLARE_CUDA_FUNCTION)
    pthread_mutex_t lock; /* for starting */
    bool tried, told_of_declining;
    void *handle;
    uint64_t workspace;
    struct table plans;
};

/* A convolution, as the key to its plan. The struct has no padding. */
struct problem {
    int64_t sizes[OPERANDS][IMAGE_RANK], strides[OPERANDS][IMAGE_RANK], alignments[OPERANDS];
    struct operation operation;
};

/* Making one takes milliseconds, so layers of one shape share it. */
struct convolution {
    struct table_entry entry;
    struct problem problem;
    int users;
    void *plan;
    int part_count;
    void *parts[OPERANDS + 4 + 3 * MAX_CANDIDATES]; /* every descriptor that went into it */
};

/* ---- Which convolutions */

/* Starting takes seconds, so it waits for a program that convolves. */
static bool has_started(struct cuda *cuda) {
    struct cudnn *cudnn = cuda->cudnn;
    pthread_mutex_lock(&cudnn->lock);
    void *handle = NULL;
    if (!cudnn->tried && IN_CONTEXT(cuda, cudnn->cudnnCreate(&handle)) == 0) {
        cudnn->handle = handle;
        if (IN_CONTEXT(cuda, cudnn->cudnnSetStream(handle, cuda->stream)) == 0)
            IN_CONTEXT(cuda, cuda->cuMemAlloc(&cudnn->workspace, WORKSPACE_BYTES));
    }
    cudnn->tried = true;
    pthread_mutex_unlock(&cudnn->lock);
    return cudnn->workspace != 0;
}

static bool has_channels_last(const struct layout *images) {
    const int64_t *sizes = images->sizes, *strides = images->strides;
    struct layout permuted = {IMAGE_RANK,
                              0,
                              {sizes[0], sizes[2], sizes[3], sizes[1]},
                              {strides[0], strides[2], strides[3], strides[1]}};
    return sizes[IMAGE_CHANNEL] % 8 == 0 && layout_count(images) <= INT32_MAX &&
           layout_is_contiguous(&permuted);
}

static bool claims(const struct gpu *gpu, const struct operation *operation,
                   const struct summation *summation, const struct layout *left,
                   const struct layout *right) {
    int64_t results = summation->rows * summation->columns;
    return gpu->backend.capabilities & dtypes[operation->dtype].matrix_units &&
           operation->groups == 1 && summation->rows % 8 == 0 &&
           results >= gpu->backend.profile.library_conv_multiplications / summation->depth &&
           results <= INT32_MAX && has_channels_last(left) && has_channels_last(right) &&
           has_started((struct cuda *)gpu);
}

/* ---- Descriptors */

struct attribute {
    int name, type;
    int64_t count;
    const void *values;
};

/* NULL on failure. The attributes end with an empty one; without any, it is left to be filled. */
static void *describe(const struct cudnn *cudnn, int kind, const struct attribute *attributes) {
    void *descriptor;
    if (cudnn->cudnnBackendCreateDescriptor(kind, &descriptor) != 0)
        return NULL;
    bool valid = true;
    for (const struct attribute *next = attributes; valid && next->name; next++)
        valid = (next->type != IS_DESCRIPTOR || *(void *const *)next->values) &&
                cudnn->cudnnBackendSetAttribute(descriptor, next->name, next->type, next->count,
                                                next->values) == 0;
    if (valid && (!attributes->name || cudnn->cudnnBackendFinalize(descriptor) == 0))
        return descriptor;
    cudnn->cudnnBackendDestroyDescriptor(descriptor);
    return NULL;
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

#define ATTRIBUTES(...) ((const struct attribute[]){__VA_ARGS__, {0}})
#define PART(kind, ...)                                                                            \
    (made->parts[made->part_count++] = describe(cudnn, kind, ATTRIBUTES(__VA_ARGS__)))

static void *describe_operation(const struct cudnn *cudnn, struct convolution *made) {
    /* Each kind's first attribute, and the order in which it takes our operands. */
    static const struct {
        int kind, first, order[OPERANDS];
    } kinds[] = {[PRIMITIVE_CONV] = {FORWARD, 700, {0, 1, 2}},
                 [PRIMITIVE_CONV_INPUT_GRADIENT] = {BACKWARD_DATA, 706, {0, 2, 1}},
                 [PRIMITIVE_CONV_WEIGHT_GRADIENT] = {BACKWARD_FILTER, 712, {2, 1, 0}}};
    const struct problem *problem = &made->problem;
    const struct window *window = &problem->operation.window;
    const int dtype = problem->operation.dtype == AG_FLOAT16 ? FLOAT16 : BFLOAT16;
    const int primitive = problem->operation.primitive, first = kinds[primitive].first;
    void *tensors[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        const int64_t operand = kinds[primitive].order[i];
        tensors[i] =
            PART(TENSOR, {TENSOR_NAME, IS_INT64, 1, &operand}, {TENSOR_DTYPE, IS_DTYPE, 1, &dtype},
                 {TENSOR_SIZES, IS_INT64, IMAGE_RANK, problem->sizes[operand]},
                 {TENSOR_STRIDES, IS_INT64, IMAGE_RANK, problem->strides[operand]},
                 {TENSOR_ALIGNMENT, IS_INT64, 1, &problem->alignments[operand]});
    }
    const int64_t strides[] = {window->stride[0], window->stride[1]},
                  padding[] = {window->padding[0], window->padding[1]},
                  dilations[] = {window->dilation[0], window->dilation[1]};
    void *sliding = PART(CONVOLUTION, {CONVOLUTION_RANK, IS_INT64, 1, &(int64_t){2}},
                         {CONVOLUTION_SUMS, IS_DTYPE, 1, &(int){FLOAT32}},
                         {CONVOLUTION_MODE, IS_MODE, 1, &(int){CROSS_CORRELATION}},
                         {CONVOLUTION_STRIDES, IS_INT64, 2, strides},
                         {CONVOLUTION_DILATIONS, IS_INT64, 2, dilations},
                         {CONVOLUTION_PADDING_BEFORE, IS_INT64, 2, padding},
                         {CONVOLUTION_PADDING_AFTER, IS_INT64, 2, padding});
    return PART(kinds[primitive].kind, {first, IS_FLOAT, 1, &(float){1}},
                {first + 1, IS_FLOAT, 1, &(float){0}}, {first + 2, IS_DESCRIPTOR, 1, &sliding},
                {first + 3, IS_DESCRIPTOR, 1, &tensors[0]},
                {first + 4, IS_DESCRIPTOR, 1, &tensors[1]},
                {first + 5, IS_DESCRIPTOR, 1, &tensors[2]});
}

/* A set of bits. */
static uint64_t notes_of(const struct cudnn *cudnn, void *engine, int name, int type) {
    int notes[MAX_NOTES];
    int64_t count = ask(cudnn, engine, name, type, MAX_NOTES, notes);
    uint64_t set = count < 0 ? UINT64_MAX : 0;
    while (count-- > 0)
        set |= (uint64_t)1 << notes[count] % 64;
    return set;
}

/* Its sums are plain ones, in float32 and in a fixed order, and it starts without compiling. */
static bool is_acceptable(const struct cudnn *cudnn, struct convolution *made, void *candidate) {
    const uint64_t unwanted =
        1 << NARROWS_INPUTS | 1 << NARROWS_SUMS | 1 << USES_FFT | 1 << VARIES | 1 << USES_WINOGRAD;
    void *engine = PART(ENGINE, {0});
    return engine && ask(cudnn, candidate, CONFIGURATION_ENGINE, IS_DESCRIPTOR, 1, &engine) == 1 &&
           !(notes_of(cudnn, engine, ENGINE_NUMERICS, IS_NUMERICS) & unwanted) &&
           !(notes_of(cudnn, engine, ENGINE_BEHAVIOUR, IS_BEHAVIOUR) & 1 << COMPILES);
}

static bool make_plan(const struct cudnn *cudnn, struct convolution *made) {
    void *operation = describe_operation(cudnn, made), *candidates[MAX_CANDIDATES];
    void *graph = PART(GRAPH, {GRAPH_OPERATIONS, IS_DESCRIPTOR, 1, &operation},
                       {GRAPH_HANDLE, IS_HANDLE, 1, &cudnn->handle});
    void *heuristics = PART(HEURISTICS, {HEURISTICS_GRAPH, IS_DESCRIPTOR, 1, &graph},
                            {HEURISTICS_MODE, IS_HEURISTIC, 1, &(int){INSTANT}});
    for (int i = 0; i < MAX_CANDIDATES; i++)
        if (!(candidates[i] = PART(CONFIGURATION, {0})))
            return false;
    int64_t count =
        ask(cudnn, heuristics, HEURISTICS_RESULTS, IS_DESCRIPTOR, MAX_CANDIDATES, candidates);
    for (int i = 0; i < count; i++) {
        if (!is_acceptable(cudnn, made, candidates[i]))
            continue;
        made->plan = PART(PLAN, {PLAN_HANDLE, IS_HANDLE, 1, &cudnn->handle},
                          {PLAN_CONFIGURATION, IS_DESCRIPTOR, 1, &candidates[i]});
        int64_t bytes = 0;
        if (ask(cudnn, made->plan, PLAN_WORKSPACE_BYTES, IS_INT64, 1, &bytes) == 1 &&
            bytes <= WORKSPACE_BYTES)
            return true;
    }
    return false;
}

/* ---- Preparing and launching */

static void discard(struct gpu *gpu, void *prepared) {
    struct cuda *cuda = (struct cuda *)gpu;
    struct convolution *convolution = prepared;
    if (--convolution->users > 0)
        return;
    table_remove(&cuda->cudnn->plans, &convolution->entry);
    for (int i = convolution->part_count - 1; i >= 0; i--)
        if (convolution->parts[i])
            IN_CONTEXT(cuda, cuda->cudnn->cudnnBackendDestroyDescriptor(convolution->parts[i]));
    free(convolution);
}

/* Strides are those of dense operands, also where a size of 1 has left ours free. */
static struct problem problem_of(const struct group *group) {
    struct problem problem = {.operation = group->operation};
    for (int i = 0; i < OPERANDS; i++) {
        const int64_t *sizes = group->anchor_inputs[i].sizes, line = sizes[3] * sizes[1];
        memcpy(problem.sizes[i], sizes, sizeof problem.sizes[i]);
        memcpy(problem.strides[i], (int64_t[]){sizes[2] * line, 1, line, sizes[1]},
               sizeof problem.strides[i]);
        problem.alignments[i] = operand_alignment(&group->operands[i]);
    }
    return problem;
}

static void *prepare(struct gpu *gpu, const struct group *group) {
    struct cuda *cuda = (struct cuda *)gpu;
    struct problem problem = problem_of(group);
    struct convolution *convolution =
        (struct convolution *)table_find(&cuda->cudnn->plans, &problem, sizeof problem);
    if (!convolution) {
        convolution = malloc(sizeof *convolution);
        if (!convolution)
            return NULL;
        *convolution = (struct convolution){
            {.key = &convolution->problem, .key_bytes = sizeof problem}, problem};
        table_insert(&cuda->cudnn->plans, &convolution->entry);
    }
    if (convolution->users++ > 0 || IN_CONTEXT(cuda, make_plan(cuda->cudnn, convolution)))
        return convolution;
    if (!cuda->cudnn->told_of_declining)
        notice("cuDNN has no repeatable way to do a convolution, so a slower kernel is used");
    cuda->cudnn->told_of_declining = true;
    discard(gpu, convolution);
    return NULL;
}

static ag_status launch(struct gpu *gpu, void *prepared, const struct binding *operands) {
    struct cuda *cuda = (struct cuda *)gpu;
    const struct cudnn *cudnn = cuda->cudnn;
    TRY(cuda_launch_held_kernels(cuda));
    uint64_t addresses[OPERANDS];
    for (int i = 0; i < OPERANDS; i++)
        addresses[i] = binding_address(operands[i]);
    void *arguments =
        describe(cudnn, ARGUMENTS,
                 ATTRIBUTES({ARGUMENTS_NAMES, IS_INT64, OPERANDS, (int64_t[]){0, 1, 2}},
                            {ARGUMENTS_ADDRESSES, IS_ADDRESS, OPERANDS, addresses},
                            {ARGUMENTS_WORKSPACE, IS_ADDRESS, 1, &cudnn->workspace}));
    if (!arguments)
        return FAIL(AG_DEVICE_FAILURE, "cuDNN refused a convolution's operands");
    int error =
        IN_CONTEXT(cuda, cudnn->cudnnBackendExecute(
                             cudnn->handle, ((struct convolution *)prepared)->plan, arguments));
    cudnn->cudnnBackendDestroyDescriptor(arguments);
    return error ? FAIL(AG_DEVICE_FAILURE, "cuDNN's convolution failed with error %d", error)
                 : AG_OK;
}

/* ---- Opening */

static bool take_library(void *library, void *context) {
    struct cudnn *table = context;
    bool complete = true;
    CUDNN_FUNCTIONS(LOAD_CUDA_FUNCTION)
    return complete;
}

void cudnn_open(struct cuda *cuda) {
    static const struct gpu_library library = {claims, prepare, discard, launch};
    cuda->cudnn = calloc(1, sizeof *cuda->cudnn);
    if (!cuda->cudnn)
        return;
    pthread_mutex_init(&cuda->cudnn->lock, NULL);
    if (cuda->gpu.backend.capabilities & MATRIX_UNITS &&
        cuda_find_file("libcudnn.so.9", take_library, cuda->cudnn)) {
        cuda->gpu.libraries[KIND_CONV] = &library;
        cuda->gpu.backend.workspace_bytes += WORKSPACE_BYTES;
    }
}

void cudnn_close(struct cuda *cuda) {
    if (cuda->cudnn && cuda->cudnn->workspace)
        CUDA_CLEAN_UP(cuda, cuMemFree, cuda->cudnn->workspace);
    if (cuda->cudnn && cuda->cudnn->handle)
        IN_CONTEXT(cuda, cuda->cudnn->cudnnDestroy(cuda->cudnn->handle));
    free(cuda->cudnn);
}
