/* Large attention, in cuDNN, on the GPUs whose newest matrix instructions only it can reach. It is
 * given the plain formula as a graph, which it recognises and compiles as one kernel. The gradients
 * stay with our own kernels, since the library's fast ones do not repeat their results. */
#include "backends/cuda/cudnn.h"

#include "base/arithmetic.h"
#include "ir/attention.h"

#include <math.h>
#include <stdlib.h>

/* From the library's interface. */
// clang-format off
enum { FUNCTION = 0, POINTWISE = 13, PRODUCT = 18, MATMUL, REDUCER = 21, REDUCTION };
enum { FUNCTION_MODE = 0, FUNCTION_TYPE, FUNCTION_AXIS = 9, POINTWISE_FUNCTION = 750, POINTWISE_FIRST,
       POINTWISE_SECOND, POINTWISE_RESULT, POINTWISE_THIRD = 758, PRODUCT_TYPE = 1500,
       MATMUL_LEFT = 1520, MATMUL_RIGHT, MATMUL_RESULT, MATMUL_PRODUCT, REDUCER_MODE = 1600,
       REDUCER_TYPE, REDUCTION_INPUT = 1610, REDUCTION_RESULT, REDUCTION_REDUCER };
enum { ADD = 0, MULTIPLY, HIGHEST = 3, DIVIDE = 6, SUBTRACT = 9, EXPONENTIAL = 13, LOGARITHM = 15,
       AT_LEAST = 303, POSITION = 501, SELECT = 601 };
// clang-format on

enum { STATISTICS = VALUE + 1, RESULT, OPERANDS, RANK = 4, ROWS = 2, COLUMNS = 3, OCTET = 8 };

/* ---- The graph */

struct graph {
    struct plan *plan;
    const struct problem *problem;
    void **operations;
    int count;
};

/* A tensor with a value for each score, or else for each query. */
static void *intermediate(struct graph *graph, int type, bool of_scores) {
    const int64_t *queries = graph->problem->sizes[QUERY];
    int64_t keys = of_scores ? graph->problem->sizes[VALUE][ROWS] : 1, head = queries[ROWS] * keys;
    return describe_tensor(graph->plan, VIRTUAL, type,
                           (int64_t[]){queries[0], queries[1], queries[ROWS], keys},
                           (int64_t[]){queries[1] * head, head, keys, 1});
}

static void *multiply(struct graph *graph, void *left, void *right, void *result) {
    struct plan *plan = graph->plan;
    void *product = PART(PRODUCT, {PRODUCT_TYPE, IS_DTYPE, 1, &(int){OF_FLOAT32}});
    graph->operations[graph->count++] = PART(
        MATMUL, {MATMUL_LEFT, IS_DESCRIPTOR, 1, &left}, {MATMUL_RIGHT, IS_DESCRIPTOR, 1, &right},
        {MATMUL_RESULT, IS_DESCRIPTOR, 1, &result}, {MATMUL_PRODUCT, IS_DESCRIPTOR, 1, &product});
    return result;
}

static void *reduce_keys(struct graph *graph, int mode, void *scores) {
    struct plan *plan = graph->plan;
    void *result = intermediate(graph, OF_FLOAT32, false);
    void *reducer = PART(REDUCER, {REDUCER_MODE, IS_REDUCER, 1, &mode},
                         {REDUCER_TYPE, IS_DTYPE, 1, &(int){OF_FLOAT32}});
    graph->operations[graph->count++] =
        PART(REDUCTION, {REDUCTION_INPUT, IS_DESCRIPTOR, 1, &scores},
             {REDUCTION_RESULT, IS_DESCRIPTOR, 1, &result},
             {REDUCTION_REDUCER, IS_DESCRIPTOR, 1, &reducer});
    return result;
}

struct pointwise {
    int mode, arity;
    void *arguments[3];
    int type;     /* in which it computes */
    int64_t axis; /* of a POSITION */
};

static void *apply(struct graph *graph, struct pointwise step, void *result) {
    struct plan *plan = graph->plan;
    void *function = PART(FUNCTION, {FUNCTION_MODE, IS_POINTWISE_MODE, 1, &step.mode},
                          {FUNCTION_TYPE, IS_DTYPE, 1, &step.type},
                          {FUNCTION_AXIS, IS_INT64, 1, step.mode == POSITION ? &step.axis : NULL});
    graph->operations[graph->count++] =
        PART(POINTWISE, {POINTWISE_FUNCTION, IS_DESCRIPTOR, 1, &function},
             {POINTWISE_RESULT, IS_DESCRIPTOR, 1, &result},
             {POINTWISE_FIRST, IS_DESCRIPTOR, 1, &step.arguments[0]},
             {POINTWISE_SECOND, IS_DESCRIPTOR, 1, step.arity > 1 ? &step.arguments[1] : NULL},
             {POINTWISE_THIRD, IS_DESCRIPTOR, 1, step.arity > 2 ? &step.arguments[2] : NULL});
    return result;
}

static void *apply_to_scores(struct graph *graph, struct pointwise step) {
    return apply(graph, step,
                 intermediate(graph, step.mode == POSITION ? OF_INT32 : step.type, true));
}

static void *scalar(struct graph *graph) {
    static const int64_t ones[RANK] = {1, 1, 1, 1};
    return describe_tensor(graph->plan, SCALAR, OF_FLOAT32, ones, ones);
}

static void *hide_later_keys(struct graph *graph, void *scores) {
    void *query = apply_to_scores(graph, (struct pointwise){POSITION, 1, {scores}, .axis = ROWS});
    void *key = apply_to_scores(graph, (struct pointwise){POSITION, 1, {scores}, .axis = COLUMNS});
    void *sees = apply_to_scores(graph, (struct pointwise){AT_LEAST, 2, {query, key}, OF_BOOL});
    return apply_to_scores(graph, (struct pointwise){SELECT, 3, {scores, scalar(graph), sees}});
}

static int describe(struct plan *plan, const struct problem *problem,
                    void *operations[MAX_PLAN_OPERATIONS]) {
    struct graph graph = {plan, problem, operations};
    const int narrow = tensor_type(problem->operation.dtype);
    void *operands[OPERANDS];
    for (int i = 0; i < OPERANDS; i++)
        operands[i] = describe_tensor(plan, IN_MEMORY, i == STATISTICS ? OF_FLOAT32 : narrow,
                                      problem->sizes[i], problem->strides[i]);

    void *scores =
        multiply(&graph, operands[QUERY], operands[KEY], intermediate(&graph, OF_FLOAT32, true));
    scores = apply_to_scores(&graph, (struct pointwise){MULTIPLY, 2, {scores, scalar(&graph)}});
    if (problem->operation.features & ATTENTION_CAUSAL)
        scores = hide_later_keys(&graph, scores);
    void *highest = reduce_keys(&graph, HIGHEST, scores);
    scores = apply_to_scores(&graph, (struct pointwise){SUBTRACT, 2, {scores, highest}});
    void *shares = apply_to_scores(&graph, (struct pointwise){EXPONENTIAL, 1, {scores}});
    void *total = reduce_keys(&graph, ADD, shares);
    void *logarithm = apply(&graph, (struct pointwise){LOGARITHM, 1, {total}},
                            intermediate(&graph, OF_FLOAT32, false));
    apply(&graph, (struct pointwise){ADD, 2, {highest, logarithm}}, operands[STATISTICS]);
    void *weights = apply(&graph, (struct pointwise){DIVIDE, 2, {shares, total}},
                          intermediate(&graph, narrow, true));
    multiply(&graph, weights, operands[VALUE], operands[RESULT]);
    return graph.count;
}

static const struct graph_kind attention = {describe, true};

/* ---- Claiming and launching */

/* The library writes the first plane of the statistics: each query's log-sum-exp. */
static bool pose(const struct operation *operation, const struct layout *operands,
                 struct problem *problem) {
    *problem = (struct problem){.operation = {.primitive = operation->primitive,
                                              .dtype = operation->dtype,
                                              .features = operation->features & ATTENTION_CAUSAL}};
    bool fits = true;
    for (int i = 0; i < OPERANDS; i++) {
        struct layout layout = operands[i];
        if (i == STATISTICS) {
            layout.sizes[COLUMNS] = 1;
            layout_make_contiguous(&layout);
        } else {
            fits &= layout.sizes[COLUMNS] % OCTET == 0 && !layout_repeats(&layout) &&
                    layout_has_aligned_runs(&layout, COLUMNS, OCTET);
            for (int d = ROWS - 1; d >= 0; d--) /* where a size of 1 has left a stride free */
                layout.strides[d] = layout.sizes[d] > 1
                                        ? layout.strides[d]
                                        : round_up(layout_span(&operands[i]), OCTET);
        }
        if (i == KEY) { /* it is given transposed */
            layout_insert_dimension(&layout, ROWS, layout.sizes[COLUMNS], 1);
            layout.rank = RANK;
        }
        fits &= problem_add(problem, &layout);
    }
    return fits;
}

static bool claims(const struct gpu *gpu, const struct operation *operation,
                   const struct summation *summation, const struct layout *operands) {
    struct cuda *cuda = (struct cuda *)gpu;
    const struct profile *profile = &gpu->backend.profile;
    /* Each new shape is compiled, which only one that comes again repays. Causal attention serves
     * text, whose length changes from call to call unless it is padded to a round one. */
    bool comes_again = !(operation->features & ATTENTION_CAUSAL) ||
                       summation->rows % profile->library_attention_round_length == 0;
    struct problem problem;
    return cuda->nvrtc.architecture >= HOPPER && is_narrow_float(operation->dtype) &&
           !(operation->features & ~ATTENTION_CAUSAL) && comes_again &&
           smaller(summation->rows, summation->columns) >= profile->library_attention_length &&
           count_multiplications(summation) >= profile->library_attention_multiplications &&
           pose(operation, operands, &problem) && cudnn_has_plan(cuda, &attention, &problem);
}

struct prepared {
    struct plan *plan;
    int64_t queries;
    bool is_causal;
};

static void *prepare(struct gpu *gpu, const struct group *group) {
    const struct layout *layouts = group->anchor_inputs;
    struct problem problem;
    struct prepared *prepared = malloc(sizeof *prepared);
    if (prepared && pose(&group->operation, layouts, &problem)) {
        *prepared = (struct prepared){cudnn_take_plan((struct cuda *)gpu, &attention, &problem),
                                      layout_count(&layouts[STATISTICS]) / 2,
                                      group->operation.features & ATTENTION_CAUSAL};
        if (prepared->plan)
            return prepared;
    }
    free(prepared);
    return NULL;
}

static void discard(struct gpu *gpu, void *prepared) {
    cudnn_give_back_plan(gpu, ((struct prepared *)prepared)->plan);
    free(prepared);
}

/* Scores that are lowered by their log-sum-exp have shares whose total is 1. */
static ag_status launch(struct gpu *gpu, void *context, const struct binding *operands,
                        const union scalar *scalars) {
    enum { BITS_OF_ONE = 0x3f800000 };
    struct cuda *cuda = (struct cuda *)gpu;
    const struct prepared *prepared = context;
    TRY(cudnn_run(cuda, prepared->plan, operands,
                  (float[]){scalars[ATTENTION_SCALE].f32, -INFINITY}, 1 + prepared->is_causal));
    return CUDA_CALL(cuda, cuMemsetD32Async,
                     binding_address(operands[STATISTICS]) +
                         (uint64_t)prepared->queries * sizeof(float),
                     BITS_OF_ONE, (size_t)prepared->queries, cuda->stream);
}

const struct gpu_library cudnn_attention = {claims, prepare, discard, launch};
