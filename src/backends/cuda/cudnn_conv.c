/* Large convolutions on tensor cores, in cuDNN. Without tensor cores it has few engines that are
 * both exact and repeatable, and our own kernels are faster. */
#include "backends/cuda/cudnn.h"

#include "base/arithmetic.h"

/* From the library's interface. */
// clang-format off
enum { CONVOLUTION = 1, FORWARD = 10, BACKWARD_FILTER, BACKWARD_DATA, CROSS_CORRELATION = 1 };
enum { CONVOLUTION_SUMS = 100, CONVOLUTION_MODE, CONVOLUTION_DILATIONS, CONVOLUTION_STRIDES,
       CONVOLUTION_PADDING_AFTER, CONVOLUTION_PADDING_BEFORE, CONVOLUTION_RANK };
// clang-format on

enum { OPERANDS = 3, OCTET = 8 };

static int describe(struct plan *plan, const struct problem *problem,
                    void *operations[MAX_PLAN_OPERATIONS]) {
    /* Each kind's first attribute, and the order in which it takes our operands. */
    static const struct {
        int kind, first, order[OPERANDS];
    } kinds[] = {[PRIMITIVE_CONV] = {FORWARD, 700, {0, 1, 2}},
                 [PRIMITIVE_CONV_INPUT_GRADIENT] = {BACKWARD_DATA, 706, {0, 2, 1}},
                 [PRIMITIVE_CONV_WEIGHT_GRADIENT] = {BACKWARD_FILTER, 712, {2, 1, 0}}};
    const struct window *window = &problem->operation.window;
    const int64_t axes = problem->rank - 2;
    const int primitive = problem->operation.primitive, first = kinds[primitive].first;
    const int *order = kinds[primitive].order;
    void *tensors[OPERANDS];
    for (int i = 0; i < OPERANDS; i++)
        tensors[i] = describe_tensor(plan, IN_MEMORY, tensor_type(problem->operation.dtype),
                                     problem->sizes[i], problem->strides[i]);
    int64_t strides[3], padding[3], dilations[3];
    for (int i = 0; i < axes; i++) {
        int axis = window_axis_of(VOLUME_RANK - (int)axes + i);
        strides[i] = window->stride[axis];
        padding[i] = window->padding[axis];
        dilations[i] = window->dilation[axis];
    }
    void *sliding = PART(CONVOLUTION, {CONVOLUTION_RANK, IS_INT64, 1, &axes},
                         {CONVOLUTION_SUMS, IS_DTYPE, 1, &(int){OF_FLOAT32}},
                         {CONVOLUTION_MODE, IS_CONVOLUTION_MODE, 1, &(int){CROSS_CORRELATION}},
                         {CONVOLUTION_STRIDES, IS_INT64, axes, strides},
                         {CONVOLUTION_DILATIONS, IS_INT64, axes, dilations},
                         {CONVOLUTION_PADDING_BEFORE, IS_INT64, axes, padding},
                         {CONVOLUTION_PADDING_AFTER, IS_INT64, axes, padding});
    operations[0] =
        PART(kinds[primitive].kind, {first, IS_FLOAT, 1, &(float){1}},
             {first + 1, IS_FLOAT, 1, &(float){0}}, {first + 2, IS_DESCRIPTOR, 1, &sliding},
             {first + 3, IS_DESCRIPTOR, 1, &tensors[order[0]]},
             {first + 4, IS_DESCRIPTOR, 1, &tensors[order[1]]},
             {first + 5, IS_DESCRIPTOR, 1, &tensors[order[2]]});
    return 1;
}

static const struct graph_kind convolution = {describe, false};

static bool are_dense(const struct layout layouts[OPERANDS], int innermost) {
    for (int i = 0; i < OPERANDS; i++) {
        struct layout dense = layout_dense_along(&layouts[i], innermost);
        dense.offset = layouts[i].offset;
        if (!layout_equal(&dense, &layouts[i]))
            return false;
    }
    return true;
}

/* Tensor cores take channels last. Given planes, the library would copy them into more workspace
 * than it has, unless the convolution is pointwise. */
static bool pose(const struct operation *operation, const struct layout layouts[OPERANDS],
                 struct problem *problem) {
    bool channels_last = are_dense(layouts, VOLUME_CHANNEL);
    bool fits = channels_last ||
                (is_pointwise(&operation->window) && has_runs_of_positions(&layouts[1], OCTET) &&
                 are_dense(layouts, VOLUME_X));
    *problem = (struct problem){.operation = {.primitive = operation->primitive,
                                              .dtype = operation->dtype,
                                              .window = operation->window}};
    for (int i = 0; i < OPERANDS; i++) {
        struct layout dense =
            layout_dense_along(&layouts[i], channels_last ? VOLUME_CHANNEL : VOLUME_X);
        if (is_flat(&operation->window, layouts))
            layout_remove_dimension(&dense, VOLUME_Z);
        fits &= problem_add(problem, &dense);
    }
    return fits;
}

static bool claims(const struct gpu *gpu, const struct operation *operation,
                   const struct summation *summation, const struct layout *operands) {
    struct cuda *cuda = (struct cuda *)gpu;
    const int64_t *weight =
        operands[operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT ? 2 : 0].sizes;
    bool has_cores = operation->dtype == AG_FLOAT16 ||
                     ((operation->dtype == AG_BFLOAT16 || operation->features & CONTRACTION_TF32) &&
                      cuda->nvrtc.architecture >= AMPERE);
    struct problem problem;
    return has_cores &&
           count_multiplications(summation) >= gpu->backend.profile.library_conv_multiplications &&
           weight[0] / operation->groups % OCTET == 0 && weight[1] % OCTET == 0 &&
           pose(operation, operands, &problem) && cudnn_has_plan(cuda, &convolution, &problem);
}

static void *prepare(struct gpu *gpu, const struct group *group) {
    struct problem problem;
    return pose(&group->operation, group->anchor_inputs, &problem)
               ? cudnn_take_plan((struct cuda *)gpu, &convolution, &problem)
               : NULL;
}

static ag_status launch(struct gpu *gpu, void *plan, const struct binding *operands,
                        const union scalar *scalars) {
    (void)scalars;
    return cudnn_run((struct cuda *)gpu, plan, operands, NULL, 0);
}

const struct gpu_library cudnn_convolutions = {claims, prepare, cudnn_give_back_plan, launch};
