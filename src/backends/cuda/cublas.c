/* Large matrix products, in cuBLASLt. Its matrices are column-major, so it is asked for the
 * transposed result: the transposed right operand times the transposed left. */
#include "backends/cuda/cuda.h"

#include "base/arithmetic.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>

/* From the library's interface. */
enum {
    TYPE_FLOAT32 = 0,
    TYPE_FLOAT64 = 1,
    TYPE_FLOAT16 = 2,
    TYPE_BFLOAT16 = 14,
    COMPUTE_FLOAT32 = 68, /* without TF32 */
    COMPUTE_FLOAT64 = 70,
    COMPUTE_TF32 = 77,
    LAYOUT_BATCHES = 5,
    LAYOUT_BATCH_STRIDE = 6,
    PRODUCT_TRANSPOSE_FIRST = 3,
    PRODUCT_EPILOGUE = 7,
    PRODUCT_BIAS = 8,
    EPILOGUE_BIAS = 4,
    PREFER_WORKSPACE_BYTES = 1,
    PREFER_REDUCTIONS = 3,
    PREFER_FIRST_ALIGNMENT = 5,
    /* Both add split sums in a fixed order. */
    REDUCTION_IN_RESULT = 1,
    REDUCTION_IN_FLOAT32 = 2,
};

struct choice {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int status, unused[5];
};

#define CUBLAS_FUNCTIONS(X)                                                                        \
    X(cublasLtCreate, "", void **handle)                                                           \
    X(cublasLtDestroy, "", void *handle)                                                           \
    X(cublasLtMatmul, "", void *handle, void *description, const void *scale, uint64_t first,      \
      void *first_layout, uint64_t second, void *second_layout, const void *kept, uint64_t addend, \
      void *addend_layout, uint64_t result, void *result_layout, const void *algorithm,            \
      uint64_t workspace, size_t workspace_bytes, void *stream)                                    \
    X(cublasLtMatmulAlgoGetHeuristic, "", void *handle, void *description, void *first,            \
      void *second, void *addend, void *result, void *preference, int wanted,                      \
      struct choice *choices, int *found)                                                          \
    X(cublasLtMatmulDescCreate, "", void **description, int computation, int scale_type)           \
    X(cublasLtMatmulDescDestroy, "", void *description)                                            \
    X(cublasLtMatmulDescSetAttribute, "", void *, int attribute, const void *value, size_t bytes)  \
    X(cublasLtMatmulPreferenceCreate, "", void **preference)                                       \
    X(cublasLtMatmulPreferenceDestroy, "", void *preference)                                       \
    X(cublasLtMatmulPreferenceSetAttribute, "", void *, int, const void *value, size_t bytes)      \
    X(cublasLtMatrixLayoutCreate, "", void **layout, int type, uint64_t rows, uint64_t columns,    \
      int64_t pitch)                                                                               \
    X(cublasLtMatrixLayoutDestroy, "", void *layout)                                               \
    X(cublasLtMatrixLayoutSetAttribute, "", void *, int attribute, const void *value, size_t bytes)

/* Each yields true on success. */
#define SET(kind, object, attribute, type, value)                                                  \
    (cublas->cublasLt##kind##SetAttribute(object, attribute, &(type){value}, sizeof(type)) == 0)

/* TF32 gains from more workspace, but 16-bit products would choose a slower algorithm with it. */
enum { WORKSPACE_BYTES = 32 << 20, USUAL_WORKSPACE_BYTES = 8 << 20 };
enum { FIRST, SECOND, RESULT, MATRIX_COUNT };

struct cublas {
    CUBLAS_FUNCTIONS(DECLARE_CUDA_FUNCTION)
    void *handle;
    uint64_t workspace;
};

struct product {
    void *description, *layouts[MATRIX_COUNT];
    bool adds_row, is_double;
    struct choice choice;
};

/* ---- Which products */

static bool can_describe(const struct layout *matrices) {
    const int64_t *sizes = matrices->sizes, *strides = matrices->strides;
    return matrix_lines_of(matrices).is_valid &&
           (sizes[0] == 1 || sizes[1] == 1 || strides[0] == strides[1] * sizes[1]);
}

static bool claims(const struct gpu *gpu, const struct operation *operation,
                   const struct summation *summation, const struct layout *operands) {
    (void)operation;
    return gpu_repays_library(gpu, summation) && summation->batches <= INT16_MAX &&
           can_describe(&operands[0]) && can_describe(&operands[1]);
}

/* ---- Preparing and launching */

static bool describe_matrices(const struct cublas *cublas, const struct layout *matrices,
                              ag_dtype dtype, void **layout) {
    const int64_t *sizes = matrices->sizes;
    struct matrix_lines lines = matrix_lines_of(matrices);
    int type = dtype == AG_FLOAT16    ? TYPE_FLOAT16
               : dtype == AG_BFLOAT16 ? TYPE_BFLOAT16
               : dtype == AG_FLOAT64  ? TYPE_FLOAT64
                                      : TYPE_FLOAT32;
    return cublas->cublasLtMatrixLayoutCreate(layout, type, (uint64_t)lines.length,
                                              (uint64_t)lines.count, lines.pitch) == 0 &&
           SET(MatrixLayout, *layout, LAYOUT_BATCHES, int32_t, (int32_t)(sizes[0] * sizes[1])) &&
           SET(MatrixLayout, *layout, LAYOUT_BATCH_STRIDE, int64_t,
               matrices->strides[sizes[1] > 1]);
}

static bool is_wide(const struct group *group) {
    return dtype_is_float(
        group->operands[group->operand_count - 1].dtype); /* narrow ones are bits */
}

static bool describe(const struct cublas *cublas, const struct group *group,
                     struct product *product) {
    ag_dtype dtype = group->operation.dtype;
    product->is_double = dtype == AG_FLOAT64;
    int computation = product->is_double                             ? COMPUTE_FLOAT64
                      : group->operation.features & CONTRACTION_TF32 ? COMPUTE_TF32
                                                                     : COMPUTE_FLOAT32;
    bool described =
        cublas->cublasLtMatmulDescCreate(&product->description, computation,
                                         product->is_double ? TYPE_FLOAT64 : TYPE_FLOAT32) == 0 &&
        describe_matrices(cublas, group->anchor_result,
                          is_wide(group) && !product->is_double ? AG_FLOAT32 : dtype,
                          &product->layouts[RESULT]);
    for (int side = FIRST; side <= SECOND && described; side++) {
        const struct layout *matrices = &group->anchor_inputs[SECOND - side];
        described = describe_matrices(cublas, matrices, dtype, &product->layouts[side]) &&
                    SET(MatmulDesc, product->description, PRODUCT_TRANSPOSE_FIRST + side, int32_t,
                        matrix_lines_of(matrices).is_transposed);
    }
    product->adds_row = group->operation.input_count == 3;
    if (!described || !product->adds_row)
        return described;
    /* The library cannot be told of the row's alignment, and takes it for granted. */
    return operand_alignment(&group->operands[2]) >= LIBRARY_ROW_ALIGNMENT &&
           SET(MatmulDesc, product->description, PRODUCT_EPILOGUE, uint32_t, EPILOGUE_BIAS);
}

static bool choose(const struct cublas *cublas, const struct group *group,
                   struct product *product) {
    void *preference, **layouts = product->layouts;
    if (cublas->cublasLtMatmulPreferenceCreate(&preference) != 0)
        return false;
    const struct operand *operands = group->operands;
    uint32_t of_result = operand_alignment(&operands[2 + product->adds_row]);
    uint32_t alignments[] = {operand_alignment(&operands[1]), operand_alignment(&operands[0]),
                             of_result, of_result};
    bool chosen = SET(MatmulPreference, preference, PREFER_WORKSPACE_BYTES, uint64_t,
                      group->operation.features & CONTRACTION_TF32 ? WORKSPACE_BYTES
                                                                   : USUAL_WORKSPACE_BYTES) &&
                  SET(MatmulPreference, preference, PREFER_REDUCTIONS, uint32_t,
                      REDUCTION_IN_FLOAT32 | (is_wide(group) ? REDUCTION_IN_RESULT : 0));
    for (int i = 0; i < LENGTH(alignments); i++)
        chosen &=
            SET(MatmulPreference, preference, PREFER_FIRST_ALIGNMENT + i, uint32_t, alignments[i]);
    int found = 0;
    chosen &= cublas->cublasLtMatmulAlgoGetHeuristic(
                  cublas->handle, product->description, layouts[FIRST], layouts[SECOND],
                  layouts[RESULT], layouts[RESULT], preference, 1, &product->choice, &found) == 0;
    cublas->cublasLtMatmulPreferenceDestroy(preference);
    return chosen && found;
}

static void discard(struct gpu *gpu, void *prepared) {
    const struct cublas *cublas = ((struct cuda *)gpu)->cublas;
    struct product *product = prepared;
    if (product->description)
        cublas->cublasLtMatmulDescDestroy(product->description);
    for (int i = 0; i < MATRIX_COUNT; i++)
        if (product->layouts[i])
            cublas->cublasLtMatrixLayoutDestroy(product->layouts[i]);
    free(product);
}

static void *prepare(struct gpu *gpu, const struct group *group) {
    struct cuda *cuda = (struct cuda *)gpu;
    struct product *product = calloc(1, sizeof *product);
    if (!product)
        return NULL;
    if (describe(cuda->cublas, group, product) &&
        IN_CONTEXT(cuda, choose(cuda->cublas, group, product)))
        return product;
    discard(gpu, product);
    return NULL;
}

static ag_status launch(struct gpu *gpu, void *prepared, const struct binding *operands,
                        const union scalar *scalars) {
    (void)scalars;
    struct cuda *cuda = (struct cuda *)gpu;
    const struct cublas *cublas = cuda->cublas;
    struct product *product = prepared;
    void **layouts = product->layouts;
    uint64_t result = binding_address(operands[2 + product->adds_row]);
    if (product->adds_row && !SET(MatmulDesc, product->description, PRODUCT_BIAS, uint64_t,
                                  binding_address(operands[2])))
        return FAIL(AG_DEVICE_FAILURE, "cuBLASLt refused a bias");
    const void *one = product->is_double ? (void *)&(double){1} : (void *)&(float){1};
    TRY(cuda_launch_held_kernels(cuda));
    int error =
        IN_CONTEXT(cuda, cublas->cublasLtMatmul(cublas->handle, product->description, one,
                                                binding_address(operands[1]), layouts[FIRST],
                                                binding_address(operands[0]), layouts[SECOND],
                                                &(double){0}, result, layouts[RESULT], result,
                                                layouts[RESULT], product->choice.algorithm,
                                                cublas->workspace, WORKSPACE_BYTES, cuda->stream));
    return error ? FAIL(AG_DEVICE_FAILURE, "cublasLtMatmul failed with error %d", error) : AG_OK;
}

/* ---- Opening */

static bool take_library(void *library, void *context) {
    struct cuda *cuda = context;
    struct cublas *table = cuda->cublas;
    bool complete = true;
    CUBLAS_FUNCTIONS(LOAD_CUDA_FUNCTION)
    void *handle = NULL;
    table->handle =
        complete && IN_CONTEXT(cuda, table->cublasLtCreate(&handle)) == 0 ? handle : NULL;
    return table->handle != NULL;
}

void cublas_open(struct cuda *cuda) {
    static const struct gpu_library library = {claims, prepare, discard, launch};
    struct backend *backend = &cuda->gpu.backend;
    cuda->cublas = calloc(1, sizeof *cuda->cublas);
    /* A newer one than the compiler may have dropped this GPU too. */
    if (cuda->cublas && cuda_find_library("cublasLt", cuda->nvrtc.major, take_library, cuda) &&
        CUDA_CALL(cuda, cuMemAlloc, &cuda->cublas->workspace, WORKSPACE_BYTES) == AG_OK) {
        cuda->gpu.libraries[KIND_MATMUL] = &library;
        backend->capabilities |= CAN(LIBRARY);
        backend->workspace_bytes += WORKSPACE_BYTES;
    } else {
        snprintf(backend->notes, sizeof backend->notes,
                 "large products are faster with cuBLASLt, which PyTorch's CUDA builds bring");
    }
}

void cublas_close(struct cuda *cuda) {
    if (cuda->cublas && cuda->cublas->workspace)
        CUDA_CLEAN_UP(cuda, cuMemFree, cuda->cublas->workspace);
    if (cuda->cublas && cuda->cublas->handle)
        cuda->cublas->cublasLtDestroy(cuda->cublas->handle);
    free(cuda->cublas);
}
