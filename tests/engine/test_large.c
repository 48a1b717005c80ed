/* Sizes that reach a vendor's library, the largest tiles, or the ends of an index. Factors are
 * small integers, so that any order of summation must give the exact result. */
#include "support/arrays.h"

TEST(linear_layers) {
    static const ag_dtype float_dtypes[] = {AG_FLOAT32, AG_FLOAT16, AG_BFLOAT16};
    static const enum placement placements[][3] = {{CONTIGUOUS, CONTIGUOUS, CONTIGUOUS},
                                                   {TRANSPOSED, TRANSPOSED, OFFSET},
                                                   {OFFSET, CONTIGUOUS, STRIDED}};
    struct array input = random_integers(SHAPE(1040, 264), -4, 4);
    struct array weight = random_integers(SHAPE(264, 1000), -4, 4);
    struct array bias = random_integers(SHAPE(1000), -4, 4), sum = reference_product(input, weight);
    for (int64_t i = 0; i < sum.count; i++)
        sum.values[i] += bias.values[i % bias.count];
    for (int i = 0; i < LENGTH(float_dtypes) * LENGTH(placements); i++) {
        ag_dtype dtype = float_dtypes[i / LENGTH(placements)];
        const enum placement *placed = placements[i % LENGTH(placements)];
        name_case("case %d", i);
        assert_exact(ag_linear(place(input, dtype, placed[0]),
                               ag_transpose(place(weight, dtype, placed[1]), 0, 1),
                               place(bias, dtype, placed[2])),
                     rounded_to(dtype, sum));
    }
}

static void check_transpositions(int64_t rows, int64_t depth, int64_t columns) {
    struct array left = random_integers(SHAPE(rows, depth), -4, 4),
                 right = random_integers(SHAPE(depth, columns), -4, 4);
    struct array product = rounded_to(AG_FLOAT16, reference_product(left, right));
    for (int i = 0; i < 4; i++) {
        name_case("case %d", i);
        assert_exact(ag_matmul(place(left, AG_FLOAT16, i & 1 ? TRANSPOSED : CONTIGUOUS),
                               place(right, AG_FLOAT16, i & 2 ? TRANSPOSED : CONTIGUOUS)),
                     product);
    }
}

TEST(odd_sizes_are_padded) { check_transpositions(1027, 261, 1003); }

/* On 132 cores, this is one round of tiles whose side is no power of two. */
TEST(tiles_of_192_columns) { check_transpositions(2048, 72, 1528); }

TEST(batches) {
    struct array left = random_integers(SHAPE(2, 3, 392, 328), -4, 4);
    struct array right = random_integers(SHAPE(2, 3, 328, 353), -4, 4);
    assert_exact(ag_matmul(place(left, AG_FLOAT16, CONTIGUOUS), place(right, AG_FLOAT16, OFFSET)),
                 rounded_to(AG_FLOAT16, reference_product(left, right)));
}

/* Padding must not let a bias of the padded size through. */
TEST(a_bias_that_does_not_fit_is_rejected) {
    ag_tensor *input = ag_zeros(device, AG_FLOAT16, AG_DIMS(1024, 512));
    ag_tensor *weight = ag_zeros(device, AG_FLOAT16, AG_DIMS(1001, 512));
    assert_rejected(ag_linear(input, weight, ag_zeros(device, AG_FLOAT16, AG_DIMS(1008))), "bias");
    if (!on_cpu())
        assert_rejected(ag_linear(input, ag_slice(weight, 0, 0, 1000, 1),
                                  ag_zeros(ag_device_open("cpu"), AG_FLOAT16, AG_DIMS(1000))),
                        "different devices");
}

/* The later turns of a transposing map lie 32 lines on, which here is past 2^32. */
TEST(a_few_very_long_lines_are_added_to_once) {
    const int64_t length = 19200001;
    ag_tensor *sums = ag_zeros(device, AG_UINT8, AG_DIMS(8, length));
    ag_tensor *ones = ag_full(device, AG_UINT8, AG_DIMS(length, 8), 1);
    assert_ok(ag_wait(device));
    ag_add_(sums, ag_transpose(ones, 0, 1));
    assert_ok(ag_wait(device));
    assert_values(ag_amax(sums, AG_ALL, false), 1);
}

SUITE(CASE(a_bias_that_does_not_fit_is_rejected), CASE(a_few_very_long_lines_are_added_to_once),
      CASE(linear_layers), CASE(odd_sizes_are_padded), CASE(tiles_of_192_columns), CASE(batches))
