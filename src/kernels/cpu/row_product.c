/* Products of one row, as in generating text. The right operand is used once, so all that matters
 * is to read it in order, in enough streams to keep memory busy. */
#include "kernels/cpu/simd.h"

enum { STREAMS = 8 };

/* Adds `terms` rows of the right operand, each times its factor. */
ALWAYS_INLINE void add_rows(int terms, const struct product *product, int64_t first) {
    int64_t stride = product->right.row_stride, column = 0;
    const float *rows = product->right.data + first * stride;
    float *result = product->result, factors[STREAMS];
    vector spread[STREAMS];
    UNROLL
    for (int term = 0; term < terms; term++) {
        factors[term] = product->left.data[(first + term) * product->left.column_stride];
        spread[term] = vector_splat(factors[term]);
    }
    for (; column + LANES <= product->columns; column += LANES) {
        vector sum = vector_splat(0);
        UNROLL
        for (int term = 0; term < terms; term++)
            sum =
                vector_multiply_add(spread[term], vector_load(rows + term * stride + column), sum);
        vector_store(result + column, vector_add(vector_load(result + column), sum));
    }
    for (; column < product->columns; column++)
        for (int term = 0; term < terms; term++)
            result[column] += factors[term] * rows[term * stride + column];
}

/* Adds the left operand's products with `columns` columns, `spacing` apart. */
ALWAYS_INLINE void add_dots(int columns, const struct product *product, int64_t first,
                            int64_t spacing) {
    int64_t stride = spacing * product->right.column_stride, term = 0;
    const float *left = product->left.data;
    const float *right = product->right.data + first * product->right.column_stride;
    vector sums[STREAMS];
    UNROLL
    for (int column = 0; column < columns; column++)
        sums[column] = vector_splat(0);
    for (; term + LANES <= product->depth; term += LANES) {
        vector factors = vector_load(left + term);
        UNROLL
        for (int column = 0; column < columns; column++)
            sums[column] = vector_multiply_add(factors, vector_load(right + column * stride + term),
                                               sums[column]);
    }
    UNROLL
    for (int column = 0; column < columns; column++) {
        float lanes[LANES], total = 0;
        vector_store(lanes, sums[column]);
        for (int lane = 0; lane < LANES; lane++)
            total += lanes[lane];
        for (int64_t rest = term; rest < product->depth; rest++)
            total += left[rest] * right[column * stride + rest];
        product->result[first + column * spacing] += total;
    }
}

void VARIANT(multiply_row)(const struct product *product) {
    for (int64_t column = 0; !product->accumulate && column < product->columns; column++)
        product->result[column] = 0;
    if (product->right.column_stride == 1) {
        int64_t term = 0;
        for (; term + STREAMS <= product->depth; term += STREAMS)
            add_rows(STREAMS, product, term);
        for (; term < product->depth; term++)
            add_rows(1, product, term);
        return;
    }
    /* Each stream goes on from one column into the next. */
    int64_t spacing = product->columns / STREAMS;
    for (int64_t column = 0; column < spacing; column++)
        add_dots(STREAMS, product, column, spacing);
    for (int64_t column = spacing * STREAMS; column < product->columns; column++)
        add_dots(1, product, column, 0);
}
