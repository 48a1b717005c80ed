/* Factors are small integers, so that any order of summation must give the exact result. */
#include "support/arrays.h"
#include "support/tiles.h"

#include "autograd/tensor.h"
#include "ops/core/creation.h"
#include "ops/math/matmul.h"
#include "routes/routes.h"

struct product {
    struct shape left, right;
    enum placement left_placement, right_placement;
};

static void check_products(const struct product *products, int count, ag_dtype dtype) {
    for (int i = 0; i < count; i++) {
        name_case("product %d", i);
        struct array left = random_integers(products[i].left, -4, 4);
        struct array right = random_integers(products[i].right, -4, 4);
        ag_tensor *result = ag_matmul(place(left, dtype, products[i].left_placement),
                                      place(right, dtype, products[i].right_placement));
        assert_exact(result, rounded_to(dtype, reference_product(left, right)));
        assert_int_equal(ag_dtype_of(result), dtype);
    }
}

static const struct product ranks[] = {
    {{1, {7}}, {1, {7}}, STRIDED, OFFSET},
    {{2, {5, 7}}, {1, {7}}},
    {{1, {7}}, {2, {7, 5}}},
    {{1, {3}}, {3, {2, 3, 5}}},
    {{3, {3, 5, 7}}, {2, {7, 6}}},
    {{3, {3, 5, 7}}, {3, {3, 7, 6}}, TRANSPOSED},
    {{4, {2, 1, 5, 7}}, {3, {3, 7, 6}}},
    {{5, {2, 3, 2, 5, 7}}, {5, {2, 1, 2, 7, 6}}, STRIDED, BROADCAST},
    {{2, {5, 1}}, {2, {1, 6}}},
    {{2, {5, 0}}, {2, {0, 6}}},
    {{2, {0, 7}}, {2, {7, 6}}},
    {{3, {0, 5, 7}}, {3, {1, 7, 6}}},
    {{1, {0}}, {1, {0}}},
};

TEST(vectors_batches_and_empty_operands) { check_products(ranks, LENGTH(ranks), AG_FLOAT32); }

TEST(integers) {
    check_products(ranks, LENGTH(ranks), AG_INT32);
    int64_t result;
    ag_tensor *large = TENSOR_OF(AG_INT64, 2000000001, 1);
    assert_ok(ag_read(ag_matmul(large, large), &result, sizeof result));
    assert_int_equal(result, 4000000004000000002);
    assert_values(ag_matmul(TENSOR_OF(AG_UINT8, 200, 3), TENSOR_OF(AG_UINT8, 2, 1)), 147);
}

TEST(placements_and_odd_sizes) {
    static const struct product products[] = {
        {{2, {20, 36}}, {2, {36, 24}}},
        {{2, {20, 36}}, {2, {36, 24}}, TRANSPOSED, TRANSPOSED},
        {{2, {20, 36}}, {2, {36, 24}}, OFFSET, STRIDED},
        {{2, {20, 36}}, {2, {36, 24}}, BROADCAST, BROADCAST},
        {{2, {67, 259}}, {2, {259, 35}}, STRIDED, TRANSPOSED},
        {{2, {1031, 3}}, {2, {3, 17}}},
        {{2, {13, 5}}, {2, {5, 1033}}},
    };
    check_products(products, LENGTH(products), AG_FLOAT32);
}

TEST(depths_that_are_split) {
    static const struct product products[] = {
        {{2, {9, 5003}}, {2, {5003, 7}}},
        {{3, {2, 8, 2048}}, {3, {2, 2048, 12}}},
        {{1, {100003}}, {1, {100003}}},
    };
    check_products(products, LENGTH(products), AG_FLOAT32);
}

TEST(single_rows) {
    static const struct product products[] = {
        {{2, {1, 800}}, {2, {800, 40}}},
        {{2, {3, 132}}, {2, {132, 17}}, STRIDED, TRANSPOSED},
        {{3, {2, 1, 9001}}, {3, {2, 9001, 19}}, OFFSET, OFFSET},
        {{2, {1, 130}}, {2, {130, 8200}}, CONTIGUOUS, TRANSPOSED},
    };
    check_products(products, LENGTH(products), AG_FLOAT32);
    check_products(products + 1, 1, AG_FLOAT16);
}

/* These reach the BLAS on the CPU, and the larger tiles on a GPU. */
TEST(large_products) {
    static const struct product products[] = {
        {{2, {256, 260}}, {2, {260, 384}}},
        {{2, {301, 255}}, {2, {255, 259}}, TRANSPOSED, TRANSPOSED},
        {{2, {301, 255}}, {2, {255, 259}}, BROADCAST, STRIDED},
        {{2, {1400, 48}}, {2, {48, 1500}}, CONTIGUOUS, TRANSPOSED},
    };
    check_products(products, LENGTH(products), AG_FLOAT32);
}

/* These reach matrix units, with and without vector loads. The last is split. */
TEST(narrow_floats) {
    static const struct product products[] = {
        {{2, {72, 40}}, {2, {40, 136}}},
        {{2, {72, 40}}, {2, {40, 136}}, TRANSPOSED, TRANSPOSED},
        {{3, {3, 67, 35}}, {3, {3, 35, 19}}, OFFSET, TRANSPOSED},
        {{2, {1, 64}}, {2, {64, 200}}},
        {{2, {16, 2048}}, {2, {2048, 24}}, CONTIGUOUS, STRIDED},
    };
    check_products(products, LENGTH(products), AG_FLOAT16);
    check_products(products + 1, 2, AG_BFLOAT16);
}

TEST(factors_keep_all_their_digits) {
    struct array left = random_reals(SHAPE(20, 36), -1, 1),
                 right = random_reals(SHAPE(36, 24), -1, 1);
    assert_close(ag_matmul(upload(left), upload(right)), reference_product(left, right), 2e-6);
}

/* A tile that hangs over an edge must not multiply its filling by an infinity. */
TEST(infinity_and_nan_stay_in_their_lines) {
    struct array left = random_integers(SHAPE(5, 7), 1, 4),
                 right = random_integers(SHAPE(7, 6), 1, 4);
    left.values[left.count - 1] = right.values[right.count - 1] = INFINITY;
    left.values[7] = NAN;
    assert_exact(ag_matmul(upload(left), upload(right)), reference_product(left, right));
}

TEST(linear_adds_its_bias) {
    ag_tensor *weight = ag_view(TENSOR(1, 2, 3, 4, 5, 6), AG_DIMS(2, 3));
    ag_tensor *input = ag_view(TENSOR(1, 0, -1, 2, 1, 0), AG_DIMS(2, 1, 3));
    assert_values(ag_linear(input, weight, TENSOR(10, 20)), 8, 18, 14, 33);
    assert_values(ag_linear(TENSOR(1, 1, 1), weight, NULL), 6, 15);
}

/* Both factors run along the depth and across it, over several rounds and a ragged last one. */
static const struct product ragged[] = {
    {{2, {136, 280}}, {2, {280, 72}}},
    {{2, {40, 139}}, {2, {139, 264}}, TRANSPOSED, TRANSPOSED},
};

static void check_float32(void) { check_products(ragged, LENGTH(ragged), AG_FLOAT32); }
static void check_float64(void) { check_products(ragged, LENGTH(ragged), AG_FLOAT64); }
static void check_float16(void) { check_products(ragged, LENGTH(ragged), AG_FLOAT16); }

TEST(baseline_tiles) { with_each_tile(baseline_tiles, BY_BLOCKS, check_float32); }
TEST(float64_tiles) {
    if (stream_backend(device->stream)->capabilities & CAN(FLOAT64))
        with_each_tile(float64_tiles, BY_BLOCKS, check_float64);
    else
        check_float64(); /* on the CPU back end */
}
TEST(dot_product_tiles) { with_each_tile(baseline_tiles, BY_DOTS, check_float16); }
TEST(matrix_unit_tiles) { with_each_tile(matrix_unit_tiles, BY_MATRIX_UNITS, check_float16); }

TEST(float32_takes_matrix_units_where_they_have_it) {
    changeable_profile();
    check_products(&(struct product){{2, {256, 128}}, {2, {128, 512}}}, 1, AG_FLOAT32);
    if (!(stream_backend(device->stream)->capabilities & CAN(FLOAT32_TILES)))
        return;
    assert_method_was_used(PRIMITIVE_MATMUL, BY_MATRIX_UNITS);
    with_each_tile(matrix_unit_tiles, BY_MATRIX_UNITS, check_float32);
}

/* Few rows, and few columns. */
static void check_vectors_along_depth(void) {
    static const struct product products[] = {
        {{2, {7, 4200}}, {2, {4200, 37}}, CONTIGUOUS, TRANSPOSED},
        {{3, {2, 50, 300}}, {3, {2, 300, 2}}},
    };
    check_products(products, 1, AG_BFLOAT16);
    check_products(products + 1, 1, AG_FLOAT32);
}

static void check_vectors_across(void) {
    static const struct product products[] = {{{2, {3, 1100}}, {2, {1100, 136}}}};
    check_products(products, 1, AG_FLOAT16);
    check_products(products, 1, AG_FLOAT64);
}

TEST(vector_tiles) {
    with_each_tile(vector_tiles, BY_VECTORS, check_vectors_along_depth);
    with_each_tile(crosswise_vector_tiles, BY_VECTORS, check_vectors_across);
}

TEST(batches_of_small_matrices) {
    static const struct product products[] = {{{3, {7000, 3, 4}}, {3, {7000, 4, 3}}, TRANSPOSED}};
    changeable_profile();
    check_products(products, 1, AG_FLOAT32);
    assert_method_was_used(PRIMITIVE_MATMUL, BY_ELEMENTS);
}

/* A load may pass the end of a line, into values that are not the product's. */
TEST(nan_past_the_last_term_is_not_summed) {
    for (int64_t rows = 2; rows <= 24; rows += 22) {
        struct array left = random_integers(SHAPE(rows, 144), -4, 4),
                     right = random_integers(SHAPE(144, 24), -4, 4);
        for (int64_t i = 0; i < left.count; i++)
            left.values[i] = i % 144 < 141 ? left.values[i] : 0;
        struct array expected = reference_product(left, right);
        for (int64_t i = 0; i < left.count; i++)
            left.values[i] = i % 144 < 141 ? left.values[i] : NAN;
        for (int64_t i = (int64_t)141 * 24; i < right.count; i++)
            right.values[i] = NAN;
        assert_exact(ag_matmul(ag_slice(place(left, AG_FLOAT16, CONTIGUOUS), 1, 0, 141, 1),
                               ag_slice(place(right, AG_FLOAT16, TRANSPOSED), 0, 0, 141, 1)),
                     expected);
    }
}

/* Factors rounded to TF32 would be off by 2e-3. The range stays float32's, and infinity itself. */
TEST(tf32_when_asked) {
    changeable_profile()->parts_side = 16;
    struct array left = random_reals(SHAPE(24, 100), -1, 1),
                 right = random_reals(SHAPE(100, 40), -1, 1);
    for (int64_t i = 0; i < 100; i++)
        left.values[100 + i] = i == 7 ? 0x1.fffffep127 : 0;
    left.values[203] = INFINITY;
    right.values[3 * 40 + 5] = 0.5; /* whose low part is zero */
    ag_tensor *result = upload(zeros(SHAPE(24, 40)));
    struct frame frame;
    frame_open(&frame, "matmul");
    frame.allows_tf32 = true;
    op_copy_into(&frame, &result->view,
                 op_matmul(&frame, &upload(left)->view, &upload(right)->view));
    assert_ok(frame_close(&frame));
    assert_close(result, reference_product(left, right), 1e-4);
    if (stream_backend(device->stream)->capabilities & CAN(BFLOAT16_TILES))
        assert_method_was_used(PRIMITIVE_MATMUL, BY_MATRIX_UNITS);
}

SUITE(CASE(vectors_batches_and_empty_operands), CASE(integers), CASE(placements_and_odd_sizes),
      CASE(depths_that_are_split), CASE(single_rows), CASE(large_products), CASE(narrow_floats),
      CASE(factors_keep_all_their_digits), CASE(infinity_and_nan_stay_in_their_lines),
      CASE(linear_adds_its_bias), CASE(baseline_tiles), CASE(float64_tiles),
      CASE(dot_product_tiles), CASE(matrix_unit_tiles),
      CASE(float32_takes_matrix_units_where_they_have_it), CASE(vector_tiles),
      CASE(batches_of_small_matrices), CASE(nan_past_the_last_term_is_not_summed),
      CASE(tf32_when_asked))
