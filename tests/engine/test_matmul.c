/* Factors are small integers, so that any order of summation must give the exact result. */
#include "support/arrays.h"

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

SUITE(CASE(vectors_batches_and_empty_operands), CASE(integers), CASE(placements_and_odd_sizes),
      CASE(depths_that_are_split), CASE(single_rows), CASE(large_products), CASE(narrow_floats),
      CASE(factors_keep_all_their_digits), CASE(infinity_and_nan_stay_in_their_lines),
      CASE(linear_adds_its_bias))
