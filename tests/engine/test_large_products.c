/* Products of the size that reaches a vendor's library, or the largest tiles. Factors are small
 * integers, so that any order of summation must give the exact result. */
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

TEST(batches) {
    struct array left = random_integers(SHAPE(2, 3, 392, 328), -4, 4);
    struct array right = random_integers(SHAPE(2, 3, 328, 353), -4, 4);
    assert_exact(ag_matmul(place(left, AG_FLOAT16, CONTIGUOUS), place(right, AG_FLOAT16, OFFSET)),
                 rounded_to(AG_FLOAT16, reference_product(left, right)));
}

SUITE(CASE(linear_layers), CASE(batches))
