/* The self-test's checks of matrix products and attention. */
#include "routes/self_test.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/views.h"
#include "ops/math/matmul.h"
#include "ops/math/packed.h"
#include "ops/nn/attention.h"
#include "stream/stream.h"

#include <stdlib.h>

struct product {
    ag_dtype dtype;
    int side;
    bool left_by_columns, right_by_columns;
    float scale; /* of the left factor */
};

static const struct view *factor_of(struct frame *frame, struct stream *stream,
                                    const struct product *product, const float *values,
                                    bool by_columns) {
    const struct view *factor =
        op_from_host(frame, stream, AG_FLOAT32, SIZES(product->side, product->side), values);
    factor = op_cast(frame, factor, product->dtype);
    return by_columns ? op_transpose(frame, factor, 0, 1) : factor;
}

/* Row i of the left factor starts with i ones, and column j of the right with 7 j modulo the side,
 * so their product is the smaller count. Around those are two large terms that cancel, which only
 * sums in float32 survive. */
static bool check_product(struct frame *frame, struct stream *stream, struct product product) {
    const int side = product.side, count = side * side;
    const float large = 4096, right_scale = product.scale < 1 ? large : 1;
    float *left = malloc(3 * (size_t)count * sizeof *left);
    if (!left) {
        frame_check(frame, FAIL_HOST_MEMORY(), NULL);
        return false;
    }
    float *right = left + count, *expected = right + count;
    for (int i = 0; i < side; i++) {
        for (int k = 0; k < side; k++) {
            bool is_end = k == 0 || k == side - 1;
            left[product.left_by_columns ? k * side + i : i * side + k] =
                product.scale * (is_end ? (k ? -large : large) : (float)(k <= i));
            right[product.right_by_columns ? i * side + k : k * side + i] =
                right_scale * (float)(is_end || k <= 7 * i % side);
            expected[i * side + k] =
                product.scale * right_scale * (float)smaller(smaller(i, 7 * k % side), side - 2);
        }
    }
    const struct view *result =
        op_matmul(frame, factor_of(frame, stream, &product, left, product.left_by_columns),
                  factor_of(frame, stream, &product, right, product.right_by_columns));
    bool is_right = has_bytes(frame, op_cast(frame, result, AG_FLOAT32), expected,
                              (size_t)count * sizeof *left);
    free(left);
    return is_right;
}

/* Tries the first of the listed tiles, which is the largest, with each factor in each layout. A
 * tile that is wrong, or that the compiler refuses, is switched off. */
static void check_largest_tile(struct frame *frame, struct stream *stream, struct product product,
                               enum method method) {
    struct profile profile = stream_backend(stream)->profile, forcing = profile;
    struct form_name form = {
        PRIMITIVE_MATMUL, (int16_t)product.dtype, method,
        *(method == BY_MATRIX_UNITS ? profile.matrix_unit_tiles : profile.baseline_tiles)};
    if (weight_of(&profile, &form) == SWITCHED_OFF || !profile_weigh(&forcing, &form, FORCED))
        return;
    frame_check(frame, stream_set_profile(stream, &forcing), NULL);
    product.side = 136; /* which leaves a ragged edge */
    for (int by_columns = 0; by_columns < 2; by_columns++) {
        product.left_by_columns = product.right_by_columns = by_columns;
        struct frame trial;
        frame_open(&trial, frame->name);
        bool is_right = check_product(&trial, stream, product);
        if (frame_close(&trial) != AG_OK || !is_right)
            profile_weigh(&profile, &form, SWITCHED_OFF);
    }
    frame_check(frame, stream_set_profile(stream, &profile), NULL);
}

static bool check_method(struct frame *frame, struct stream *stream, ag_dtype dtype,
                         enum method method) {
    /* Dot products may flush subnormal factors, so they get some. */
    struct product product = {dtype, method == BY_BLOCKS ? 37 : 72, false, true,
                              method == BY_DOTS ? 0x1p-24f : 1};
    if (!check_product(frame, stream, product))
        return false;
    check_largest_tile(frame, stream, product, method);
    return true;
}

bool check_baseline_products(struct frame *frame, struct stream *stream) {
    return check_method(frame, stream, AG_FLOAT32, BY_BLOCKS);
}

bool check_float16_dots(struct frame *frame, struct stream *stream) {
    return check_method(frame, stream, AG_FLOAT16, BY_DOTS);
}

bool check_float32_tiles(struct frame *frame, struct stream *stream) {
    return check_method(frame, stream, AG_FLOAT32, BY_MATRIX_UNITS);
}

bool check_float16_tiles(struct frame *frame, struct stream *stream) {
    return check_method(frame, stream, AG_FLOAT16, BY_MATRIX_UNITS);
}

bool check_bfloat16_tiles(struct frame *frame, struct stream *stream) {
    return check_method(frame, stream, AG_BFLOAT16, BY_MATRIX_UNITS);
}

/* Each query picks out one key by far, and so gets that key's value. */
static bool check_attention(struct frame *frame, struct stream *stream, ag_dtype dtype) {
    enum { SIDE = 16 };
    float operands[3][SIDE][SIDE] = {0}, expected[SIDE][SIDE];
    for (int i = 0; i < SIDE; i++) {
        int picked = (5 * i + 3) % SIDE;
        operands[0][i][picked] = operands[1][i][i] = 16;
        for (int j = 0; j < SIDE; j++)
            expected[i][j] = operands[2][picked][j] = (float)(1 + SIDE * picked + j);
    }
    const struct view *all =
        op_cast(frame,
                op_from_host(frame, stream, AG_FLOAT32,
                             &(struct layout){5, 0, {3, 1, 1, SIDE, SIDE}, {0}}, operands),
                dtype);
    struct attention attention = {op_slice(frame, all, (struct slice){0, 0}),
                                  op_slice(frame, all, (struct slice){0, 1}),
                                  op_slice(frame, all, (struct slice){0, 2}), .scale = 1};
    op_attention(frame, &attention);
    return EQUALS(op_cast(frame, attention.result, AG_FLOAT32), expected);
}

/* Each row picks out one of the weight's columns. */
static bool check_packed(struct frame *frame, struct stream *stream, ag_dtype dtype) {
    enum { SIDE = 16, DEPTH = 128 };
    float rows[SIDE][DEPTH] = {0}, expected[SIDE][SIDE];
    int8_t codes[SIDE][DEPTH];
    for (int i = 0; i < SIDE * DEPTH; i++)
        codes[i / DEPTH][i % DEPTH] = (int8_t)(i % 251 - 125);
    for (int i = 0; i < SIDE; i++) {
        int picked = 9 * i % DEPTH;
        rows[i][picked] = 1;
        for (int j = 0; j < SIDE; j++)
            expected[i][j] = codes[j][picked];
    }
    const struct layout *shape = SIZES(SIDE, DEPTH);
    struct packed weight = {FORMAT_INT8, SIDE, DEPTH,
                            op_from_host(frame, stream, AG_UINT8, shape, codes)};
    const struct view *input =
        op_cast(frame, op_from_host(frame, stream, AG_FLOAT32, shape, rows), dtype);
    return EQUALS(op_cast(frame, op_packed_linear(frame, input, &weight, NULL), AG_FLOAT32),
                  expected);
}

static bool check_on_units(struct frame *frame, struct stream *stream,
                           bool (*check)(struct frame *, struct stream *, ag_dtype)) {
    capability_set units = stream_backend(stream)->capabilities & MATRIX_UNITS;
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (units & dtypes[dtype].matrix_units && !check(frame, stream, dtype))
            return false;
    return units != 0;
}

bool check_tile_items(struct frame *frame, struct stream *stream) {
    return check_on_units(frame, stream, check_attention);
}

bool check_factor_items(struct frame *frame, struct stream *stream) {
    return check_on_units(frame, stream, check_packed);
}

bool check_library(struct frame *frame, struct stream *stream) {
    const struct profile *profile = &stream_backend(stream)->profile;
    return (!profile->library_float32 ||
            check_product(frame, stream, (struct product){AG_FLOAT32, 768, false, true, 1})) &&
           (!profile->library_16_bits ||
            check_product(frame, stream, (struct product){AG_FLOAT16, 768, true, false, 1}));
}
