/* Random numbers and dropout. Statistical bounds are five standard errors. */
#include "support/arrays.h"

#include <string.h>

enum { SAMPLES = 200000 };

/* Philox 4x32-10, from Salmon and others (2011). */
static void philox(uint32_t words[4], uint32_t key_low, uint32_t key_high) {
    for (int round = 0; round < 10; round++, key_low += 0x9e3779b9, key_high += 0xbb67ae85) {
        uint64_t first = (uint64_t)words[0] * 0xd2511f53, second = (uint64_t)words[2] * 0xcd9e8d57;
        uint32_t next[] = {(uint32_t)(second >> 32) ^ words[1] ^ key_low, (uint32_t)second,
                           (uint32_t)(first >> 32) ^ words[3] ^ key_high, (uint32_t)first};
        memcpy(words, next, sizeof next);
    }
}

/* The engine has no use for the upper half of the counter, so Random123's vectors vouch for the
 * reference, and the reference for the engine. */
TEST(the_reference_gives_the_published_answers) {
    static const struct {
        uint32_t counter[4], key[2], answer[4];
    } vectors[] = {
        {{0}, {0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {{~0u, ~0u, ~0u, ~0u}, {~0u, ~0u}, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
         {0xa4093822, 0x299f31d0},
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    for (int i = 0; i < LENGTH(vectors); i++) {
        uint32_t words[4];
        memcpy(words, vectors[i].counter, sizeof words);
        philox(words, vectors[i].key[0], vectors[i].key[1]);
        assert_memory_equal(words, vectors[i].answer, sizeof words);
    }
}

TEST(numbers_are_philox_of_the_seed_and_a_running_count) {
    enum { COUNT = 1001 };
    static const uint64_t seeds[] = {0, 1, UINT64_MAX, 0x299f31d0a4093822};
    for (int i = 0; i < LENGTH(seeds); i++) {
        ag_seed(seeds[i]);
        ag_tensor *integers = ag_randint(device, AG_DIMS(COUNT), 0, (int64_t)1 << 52);
        ag_tensor *reals = ag_rand(device, AG_DIMS(COUNT));
        struct array expected[] = {zeros(SHAPE(COUNT)), zeros(SHAPE(COUNT))};
        for (uint32_t count = 0; count < 2 * COUNT; count++) {
            uint32_t words[4] = {count};
            philox(words, (uint32_t)seeds[i], (uint32_t)(seeds[i] >> 32));
            expected[count / COUNT].values[count % COUNT] =
                count < COUNT ? ldexp(words[1] & 0xfffff, 32) + words[0]
                              : ldexp(words[0] >> 8, -24);
        }
        assert_exact(reals, expected[1]);
        assert_exact(integers, expected[0]);
    }
}

static void check_moment(struct array x, int power, double expected, double variance) {
    double mean = 0;
    for (int64_t i = 0; i < x.count; i++)
        mean += pow(x.values[i], power) / (double)x.count;
    CHECK(fabs(mean - expected) < 5 * sqrt(variance / (double)x.count), "moment %d is %g, not %g",
          power, mean, expected);
}

TEST(distributions_have_their_moments) {
    struct array uniform = download(ag_rand(device, AG_DIMS(SAMPLES)));
    check_moment(uniform, 1, 1.0 / 2, 1.0 / 12);
    check_moment(uniform, 2, 1.0 / 3, 4.0 / 45);
    struct array normal = download(ag_randn(device, AG_DIMS(SAMPLES)));
    check_moment(normal, 1, 0, 1);
    check_moment(normal, 2, 1, 2);
    check_moment(normal, 3, 0, 15);
    check_moment(normal, 4, 3, 96);
    ag_tensor *integers = ag_randint(device, AG_DIMS(SAMPLES), -3, 4);
    check_moment(download(integers), 2, 4, 12);
    assert_values(ag_amin(integers, AG_ALL, false), -3);
    assert_values(ag_amax(integers, AG_ALL, false), 3);
    ag_tensor *widest = ag_randint(device, AG_DIMS(SAMPLES), INT64_MIN, INT64_MAX);
    check_moment(download(ag_lt(widest, ag_integer(0))), 1, 0.5, 0.25);
}

TEST(a_seed_repeats_on_every_device) {
    ag_seed(7);
    struct array first = download(ag_randn(device, AG_DIMS(3, 50)));
    assert_true(download(ag_randn(device, AG_DIMS(3, 50))).values[0] != first.values[0]);
    ag_seed(7);
    assert_exact(ag_randn(device, AG_DIMS(3, 50)), first);
    ag_seed(7);
    assert_close(ag_randn(ag_device_open("cpu"), AG_DIMS(3, 50)), first, 1e-6);
}

TEST(dropout_scales_what_it_keeps_and_its_gradient_follows) {
    struct array x = random_integers(SHAPE(SAMPLES / 4, 4), 1, 9), kept = zeros(x.shape);
    ag_tensor *input = ag_require_grad(place(x, AG_FLOAT32, TRANSPOSED));
    ag_tensor *output = ag_dropout(input, 0.75, true);
    ag_backward(ag_sum(output, AG_ALL, false));
    struct array y = download(output);
    for (int64_t i = 0; i < x.count; i++) {
        kept.values[i] = y.values[i] == 0 ? 0 : 4;
        x.values[i] *= kept.values[i];
    }
    assert_exact(output, x);
    assert_exact(ag_grad(input), kept);
    check_moment(kept, 1, 1, 3);
}

/* Masks are not Philox's, so their independence is checked: along a tensor, and between two. */
TEST(dropout_masks_are_uncorrelated) {
    static const int lags[] = {1, 2, 3, 8, 64, 768, 65536, SAMPLES};
    ag_tensor *ones = ag_ones(device, AG_FLOAT32, AG_DIMS(SAMPLES));
    struct array masks[] = {download(ag_dropout(ones, 0.5, true)),
                            download(ag_dropout(ones, 0.5, true))};
    struct array products = zeros(SHAPE(SAMPLES));
    for (int i = 0; i < LENGTH(lags); i++) {
        name_case("lag %d", lags[i]);
        for (int first = 0, second = lags[i]; first < SAMPLES; first++, second++)
            products.values[first] = (masks[0].values[first] - 1) *
                                     (masks[second / SAMPLES].values[second % SAMPLES] - 1);
        check_moment(products, 1, 0, 1);
    }
}

TEST(dropout2d_drops_whole_channels) {
    ag_tensor *output = ag_dropout2d(ag_ones(device, AG_FLOAT32, AG_DIMS(50, 40, 2, 3)), 0.5, true);
    struct array least = download(ag_amin(output, AG_DIMS(2, 3), false));
    assert_exact(ag_amax(output, AG_DIMS(2, 3), false), least);
    check_moment(least, 1, 1, 1);
}

TEST(dropout_at_its_limits) {
    assert_values(ag_dropout(TENSOR(1, 2, 3), 0.9, false), 1, 2, 3);
    assert_values(ag_dropout(TENSOR(1, 2, 3), 0, true), 1, 2, 3);
    assert_values(ag_dropout(TENSOR(1, 2, 3), 1, true), 0, 0, 0);
    assert_exact(ag_dropout(upload(zeros(SHAPE(0, 2))), 0.5, true), zeros(SHAPE(0, 2)));
}

/* A seed must keep giving the masks that it gave in the first release. */
TEST(dropout_masks_are_the_released_ones) {
    ag_seed(0x299f31d0a4093822);
    ag_rand(device, AG_DIMS(7));
    float kept[32];
    assert_ok(ag_read(ag_dropout(ag_ones(device, AG_FLOAT32, AG_DIMS(32)), 0.5, true), kept,
                      sizeof kept));
    for (int i = 0; i < LENGTH(kept); i++)
        assert_int_equal(kept[i] > 0, 0xba8687f7 >> i & 1);
}

SUITE(CASE(dropout_masks_are_the_released_ones), CASE(the_reference_gives_the_published_answers),
      CASE(numbers_are_philox_of_the_seed_and_a_running_count),
      CASE(distributions_have_their_moments), CASE(a_seed_repeats_on_every_device),
      CASE(dropout_scales_what_it_keeps_and_its_gradient_follows),
      CASE(dropout_masks_are_uncorrelated), CASE(dropout2d_drops_whole_channels),
      CASE(dropout_at_its_limits))
