/* Large matrix products, in MPSMatrixMultiplication. Metal Performance Shaders end the process over
 * an argument that they do not expect, so this keeps to what Apple documents: single matrices that
 * all have one dtype, float32 or float16. */
#include "backends/metal/metal.h"

#include <stdlib.h>

enum { TYPE_FLOAT = 0x10000000 }; /* an MPSDataType is this, plus its bits */
enum { LEFT, RIGHT, RESULT, MATRIX_COUNT };

struct product {
    id kernel, layouts[MATRIX_COUNT];
    int64_t row_bytes, result_bytes; /* the first is 0 unless there is a row to add */
};

static bool claims(const struct gpu *gpu, const struct operation *operation,
                   const struct summation *sizes, const struct layout *operands) {
    return (operation->dtype == AG_FLOAT32 || operation->dtype == AG_FLOAT16) &&
           sizes->batches == 1 && sizes->rows * sizes->columns <= INT32_MAX / (int)sizeof(float) &&
           gpu_repays_library(gpu, sizes) && matrix_lines_of(&operands[LEFT]).is_valid &&
           matrix_lines_of(&operands[RIGHT]).is_valid;
}

static id new_layout(const struct layout *matrices, int element_bytes) {
    struct matrix_lines lines = matrix_lines_of(matrices);
    id layout =
        SEND(objc.class_named("MPSMatrixDescriptor"), matrix_layout, (NSUInteger)lines.count,
             (NSUInteger)lines.length, (NSUInteger)(lines.pitch * element_bytes),
             (uint32_t)(TYPE_FLOAT | 8 * element_bytes));
    return SEND(layout, retain);
}

static void discard(struct gpu *gpu, void *prepared) {
    (void)gpu;
    struct product *product = prepared;
    AUTORELEASE_POOL;
    SEND(product->kernel, release);
    for (int i = 0; i < MATRIX_COUNT; i++)
        SEND(product->layouts[i], release);
    free(product);
}

static bool suits(const struct group *group) {
    for (int i = 0; i < group->operand_count; i++)
        if (group->operands[i].dtype != group->operands[0].dtype ||
            operand_alignment(&group->operands[i]) < RUN_BYTES)
            return false;
    return true;
}

static void *prepare(struct gpu *gpu, const struct group *group) {
    struct product *product =
        suits(group) && objc_load_shaders() ? calloc(1, sizeof *product) : NULL;
    if (!product)
        return NULL;
    AUTORELEASE_POOL;
    const struct layout *factors = group->anchor_inputs, *result = group->anchor_result;
    int element_bytes = dtypes[group->operation.dtype].size;
    bool adds_row = group->operation.input_count == 3;
    product->row_bytes = adds_row ? result->sizes[3] * element_bytes : 0;
    product->result_bytes = layout_count(result) * element_bytes;
    for (int i = 0; i < MATRIX_COUNT; i++)
        product->layouts[i] = new_layout(i == RESULT ? result : &factors[i], element_bytes);
    product->kernel =
        SEND(SEND(objc.class_named("MPSMatrixMultiplication"), alloc), init_product,
             ((struct metal *)gpu)->device, matrix_lines_of(&factors[LEFT]).is_transposed,
             matrix_lines_of(&factors[RIGHT]).is_transposed, (NSUInteger)result->sizes[2],
             (NSUInteger)result->sizes[3], (NSUInteger)factors[LEFT].sizes[3], 1, adds_row);
    if (product->kernel)
        return product;
    discard(gpu, product);
    return NULL;
}

/* The library adds its product to what the result holds, so a row is first repeated into that. */
static ag_status launch(struct gpu *gpu, void *prepared, const struct binding *operands,
                        const union scalar *scalars) {
    (void)scalars;
    struct metal *metal = (struct metal *)gpu;
    const struct product *product = prepared;
    AUTORELEASE_POOL;
    struct binding places[] = {operands[LEFT], operands[RIGHT],
                               operands[product->row_bytes ? 3 : 2]};
    if (product->row_bytes)
        TRY(metal_repeat(metal, places[RESULT], product->result_bytes, operands[2],
                         product->row_bytes));
    metal_end_encoder(metal); /* the library makes its own */
    id matrices[MATRIX_COUNT];
    for (int i = 0; i < MATRIX_COUNT; i++)
        matrices[i] = SEND(SEND(objc.class_named("MPSMatrix"), alloc), init_matrix,
                           buffer_of(places[i]), (NSUInteger)places[i].offset, product->layouts[i]);
    bool are_made = matrices[LEFT] && matrices[RIGHT] && matrices[RESULT];
    if (are_made)
        SEND(product->kernel, encode_product, metal->command_buffers[gpu->current], matrices[LEFT],
             matrices[RIGHT], matrices[RESULT]);
    for (int i = 0; i < MATRIX_COUNT; i++)
        SEND(matrices[i], release);
    return are_made ? AG_OK : FAIL(AG_DEVICE_FAILURE, "Metal Performance Shaders refused a matrix");
}

const struct gpu_library mps_library = {claims, prepare, discard, launch};
