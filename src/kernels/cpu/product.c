/* Matrix products that are too small for a BLAS to pay, and all of them where there is none. */
#include "kernels/cpu/simd.h"

#include "base/arithmetic.h"

/* A block's sums and their operands fill the registers. A panel of the right operand stays in the
 * first-level cache while the left operand's rows go by. */
#ifdef ANYGPU_AVX512
enum { MAX_SUMS = 24, MAX_VECTORS = 4, USUAL_VECTORS = 4, PANEL_DEPTH = 128 };
#else
enum { MAX_SUMS = 12, MAX_VECTORS = 3, USUAL_VECTORS = 2, PANEL_DEPTH = 256 };
#endif
enum { MAX_ROWS = 6, ROWS_WORTH_PACKING = 48 };

struct panel {
    const float *data;
    int64_t stride, depth;
    int vectors;
    bool accumulate;
};

ALWAYS_INLINE void multiply_block(int rows, int vectors, const struct matrix *left,
                                  const struct panel *panel, float *result, int64_t pitch) {
    vector sums[MAX_ROWS][MAX_VECTORS];
    UNROLL
    for (int row = 0; row < rows; row++) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            sums[row][v] = vector_splat(0);
    }

    const float *factors = left->data, *line = panel->data;
    for (int64_t term = 0; term < panel->depth; term++) {
        vector right[MAX_VECTORS];
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            right[v] = vector_load(line + v * LANES);
        UNROLL
        for (int row = 0; row < rows; row++) {
            vector factor = vector_splat(factors[row * left->row_stride]);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[row][v] = vector_multiply_add(factor, right[v], sums[row][v]);
        }
        factors += left->column_stride;
        line += panel->stride;
    }

    bool accumulate = panel->accumulate;
    UNROLL
    for (int row = 0; row < rows; row++) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            float *to = result + row * pitch + v * LANES;
            vector_store(to, accumulate ? vector_add(vector_load(to), sums[row][v]) : sums[row][v]);
        }
    }
}

static void multiply_rows(int rows, const struct matrix *left, const struct panel *panel,
                          float *result, int64_t pitch) {
#define SHAPE(rows, vectors) ((rows) * (MAX_VECTORS + 1) + (vectors))
#define CASE(rows, vectors)                                                                        \
    case SHAPE(rows, vectors):                                                                     \
        multiply_block(rows, vectors, left, panel, result, pitch);                                 \
        break;
#define CASES_TO_FOUR(vectors) CASE(1, vectors) CASE(2, vectors) CASE(3, vectors) CASE(4, vectors)
#define CASES_TO_SIX(vectors) CASES_TO_FOUR(vectors) CASE(5, vectors) CASE(6, vectors)
    switch (SHAPE(rows, panel->vectors)) {
        CASES_TO_SIX(1)
        CASES_TO_SIX(2)
#ifdef ANYGPU_AVX512
        CASES_TO_SIX(3)
        CASES_TO_SIX(4)
#else
        CASES_TO_FOUR(3)
#endif
    default:
        break;
    }
}

/* Blocks are of nearly equal height: ten rows go faster as 5 + 5 than as 6 + 4. */
static void multiply_panel(const struct product *product, struct matrix left,
                           const struct panel *panel, float *result) {
    int64_t blocks = divide_up(product->rows, smaller(MAX_SUMS / panel->vectors, MAX_ROWS));
    int64_t height = product->rows / blocks, taller = product->rows % blocks;
    for (int64_t block = 0; block < blocks; block++) {
        int rows = (int)(height + (block < taller));
        multiply_rows(rows, &left, panel, result, product->pitch);
        left.data += rows * left.row_stride;
        result += rows * product->pitch;
    }
}

static void pack(float *packed, struct panel *panel, const struct matrix *right, int64_t columns) {
    int64_t width = (int64_t)panel->vectors * LANES;
    for (int64_t term = 0; term < panel->depth; term++) {
        const float *from = panel->data + term * right->row_stride;
        float *to = packed + term * width;
        if (right->column_stride == 1 && columns == width) {
            for (int64_t column = 0; column < width; column += LANES)
                vector_store(to + column, vector_load(from + column));
        } else {
            vector_store(to + width - LANES, vector_splat(0));
            for (int64_t column = 0; column < columns; column++)
                to[column] = from[column * right->column_stride];
        }
    }
    panel->data = packed;
    panel->stride = width;
}

void VARIANT(multiply)(const struct product *product) {
    _Alignas(64) float packed[PANEL_DEPTH * MAX_VECTORS * LANES];
    const struct matrix *right = &product->right;
    for (int64_t term = 0; term < product->depth; term += PANEL_DEPTH) {
        struct matrix left = product->left;
        left.data += term * left.column_stride;
        for (int64_t column = 0, columns; column < product->columns; column += columns) {
            int64_t remaining = divide_up(product->columns - column, LANES);
            struct panel panel = {
                .data = right->data + term * right->row_stride + column * right->column_stride,
                .stride = right->row_stride,
                .depth = smaller(product->depth - term, PANEL_DEPTH),
                .vectors = remaining <= MAX_VECTORS ? (int)remaining : USUAL_VECTORS,
                .accumulate = product->accumulate || term > 0};
            columns = smaller(product->columns - column, (int64_t)panel.vectors * LANES);
            if (right->column_stride != 1 || columns % LANES != 0 ||
                (product->rows >= ROWS_WORTH_PACKING && panel.depth >= ROWS_WORTH_PACKING))
                pack(packed, &panel, right, columns);
            multiply_panel(product, left, &panel, product->result + column);
        }
    }
}
