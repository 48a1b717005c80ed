/* Pointwise operators over dtypes, layouts and shapes. test_accuracy.c has the last digits. */
#include "support/arrays.h"

static const ag_dtype every_dtype[] = {AG_BOOL, AG_UINT8, AG_INT32, AG_INT64, AG_FLOAT32};

enum result { SAME_DTYPE, SAME_BUT_NOT_BOOL, ALWAYS_FLOAT, ALWAYS_BOOL };

#define UNARY_OPERATORS(X)                                                                         \
    X(neg, SAME_BUT_NOT_BOOL, -x)                                                                  \
    X(abs, SAME_DTYPE, fabs(x))                                                                    \
    X(sign, SAME_DTYPE, (x > 0) - (x < 0))                                                         \
    X(floor, SAME_DTYPE, floor(x))                                                                 \
    X(ceil, SAME_DTYPE, ceil(x))                                                                   \
    X(round, SAME_DTYPE, rint(x))                                                                  \
    X(relu, SAME_DTYPE, x < 0 ? 0 : x)                                                             \
    X(reciprocal, ALWAYS_FLOAT, 1 / x)                                                             \
    X(sqrt, ALWAYS_FLOAT, sqrt(x))                                                                 \
    X(rsqrt, ALWAYS_FLOAT, 1 / sqrt(x))                                                            \
    X(exp, ALWAYS_FLOAT, exp(x))                                                                   \
    X(log, ALWAYS_FLOAT, log(x))                                                                   \
    X(log1p, ALWAYS_FLOAT, log1p(x))                                                               \
    X(sin, ALWAYS_FLOAT, sin(x))                                                                   \
    X(cos, ALWAYS_FLOAT, cos(x))                                                                   \
    X(tanh, ALWAYS_FLOAT, tanh(x))                                                                 \
    X(sigmoid, ALWAYS_FLOAT, 1 / (1 + exp(-x)))                                                    \
    X(logical_not, ALWAYS_BOOL, x == 0)

#define BINARY_OPERATORS(X)                                                                        \
    X(add, SAME_DTYPE, x + y)                                                                      \
    X(sub, SAME_BUT_NOT_BOOL, x - y)                                                               \
    X(mul, SAME_DTYPE, (x * y))                                                                    \
    X(div, ALWAYS_FLOAT, x / y)                                                                    \
    X(pow, SAME_DTYPE, pow(x, y))                                                                  \
    X(maximum, SAME_DTYPE, isnan(x) || isnan(y) ? NAN : fmax(x, y))                                \
    X(minimum, SAME_DTYPE, isnan(x) || isnan(y) ? NAN : fmin(x, y))                                \
    X(eq, ALWAYS_BOOL, x == y)                                                                     \
    X(ne, ALWAYS_BOOL, x != y)                                                                     \
    X(lt, ALWAYS_BOOL, x < y)                                                                      \
    X(le, ALWAYS_BOOL, x <= y)                                                                     \
    X(gt, ALWAYS_BOOL, x > y)                                                                      \
    X(ge, ALWAYS_BOOL, x >= y)                                                                     \
    X(logical_and, ALWAYS_BOOL, x != 0 && y != 0)                                                  \
    X(logical_or, ALWAYS_BOOL, x != 0 || y != 0)

#define DEFINE_REFERENCE(name, result, expression)                                                 \
    static double reference_##name(double x, double y) { return (void)y, (expression); }
UNARY_OPERATORS(DEFINE_REFERENCE)
BINARY_OPERATORS(DEFINE_REFERENCE)

#define UNARY_ROW(name, result, expression) {#name, result, reference_##name, .unary = ag_##name},
#define BINARY_ROW(name, result, expression) {#name, result, reference_##name, .binary = ag_##name},
static const struct row {
    const char *name;
    enum result result;
    double (*reference)(double, double);
    ag_tensor *(*unary)(ag_tensor *);
    ag_tensor *(*binary)(ag_tensor *, ag_tensor *);
} rows[] = {UNARY_OPERATORS(UNARY_ROW) BINARY_OPERATORS(BINARY_ROW)};

static double stored_as(ag_dtype dtype, double value) {
    if (dtype == AG_FLOAT32)
        return (float)value;
    if (dtype == AG_BOOL)
        return value != 0;
    /* An integer to a negative power is what is left of the fraction: 0, unless the base is 1 or
     * -1. */
    int64_t whole = isinf(value) ? 0 : (int64_t)value;
    return (double)(dtype == AG_UINT8 ? (uint8_t)whole : whole);
}

static struct array values_for(ag_dtype dtype) {
    if (dtype == AG_FLOAT32)
        return VECTOR(0, 1, -1, 0.5, -2.5, 3.25, NAN, INFINITY, -INFINITY);
    if (dtype == AG_BOOL)
        return VECTOR(0, 1, 1, 0, 1);
    return dtype == AG_UINT8 ? VECTOR(0, 1, 2, 7, 12) : VECTOR(0, 1, -1, -4, 7);
}

static struct array expected_of(double (*reference)(double, double), ag_dtype dtype, struct array x,
                                struct array y) {
    struct array expected = zeros(broadcast_of(x.shape, y.shape));
    for (int64_t i = 0; i < expected.count; i++)
        expected.values[i] =
            stored_as(dtype, reference(x.values[broadcast_position(x.shape, expected.shape, i)],
                                       y.values[broadcast_position(y.shape, expected.shape, i)]));
    return expected;
}

/* Every result is queued before any is read, so that few kernels need compiling. */
static void check_operators(ag_dtype dtype) {
    struct array x = values_for(dtype), y = x;
    x.shape = SHAPE(x.count, 1);
    ag_tensor *left = place(x, dtype, STRIDED), *right = place(y, dtype, OFFSET);
    ag_tensor *results[LENGTH(rows)] = {0};
    for (int i = 0; i < LENGTH(rows); i++) {
        const struct row *row = &rows[i];
        if (row->result == SAME_BUT_NOT_BOOL && dtype == AG_BOOL)
            assert_rejected(row->unary ? row->unary(left) : row->binary(left, right), "bool");
        else
            results[i] = row->unary ? row->unary(left) : row->binary(left, right);
    }
    for (int i = 0; i < LENGTH(rows); i++) {
        const struct row *row = &rows[i];
        if (row->result == SAME_BUT_NOT_BOOL && dtype == AG_BOOL)
            continue;
        name_case("%s of dtype %d", row->name, dtype);
        ag_dtype result = row->result == ALWAYS_FLOAT  ? AG_FLOAT32
                          : row->result == ALWAYS_BOOL ? AG_BOOL
                                                       : dtype;
        assert_close(results[i], expected_of(row->reference, result, x, row->unary ? x : y),
                     result == AG_FLOAT32 ? 1e-6 : 0);
        assert_int_equal(ag_dtype_of(results[i]), result);
    }
}

TEST(every_operator_on_every_dtype) {
    for (int i = 0; i < LENGTH(every_dtype); i++)
        check_operators(every_dtype[i]);
}

static void check_difference(struct shape left_shape, enum placement left_placement,
                             struct shape right_shape, enum placement right_placement,
                             ag_dtype dtype) {
    struct array x = random_integers(left_shape, 0, 90), y = random_integers(right_shape, 0, 90);
    ag_tensor *result = ag_sub(place(x, dtype, left_placement), place(y, dtype, right_placement));
    assert_exact(result, expected_of(reference_sub, dtype, x, y));
}

TEST(every_pair_of_placements) {
    for (int left = 0; left < PLACEMENT_COUNT; left++) {
        for (int right = 0; right < PLACEMENT_COUNT; right++) {
            name_case("%s - %s", placement_names[left], placement_names[right]);
            check_difference(SHAPE(4, 3, 8), left, SHAPE(4, 3, 8), right, AG_FLOAT32);
        }
    }
}

TEST(shapes_broadcast) {
    static const struct shape pairs[][2] = {
        {{0}, {0}},
        {{0}, {2, {3, 5}}},
        {{1, {1}}, {0}},
        {{2, {0, 4}}, {1, {4}}},
        {{3, {2, 1, 3}}, {2, {0, 1}}},
        {{3, {5, 1, 7}}, {2, {6, 1}}},
        {{6, {2, 1, 2, 1, 2, 1}}, {5, {3, 1, 3, 1, 4}}},
        {{1, {70001}}, {1, {70001}}},
        {{2, {37, 1028}}, {1, {1028}}},
        {{2, {9001, 3}}, {2, {9001, 1}}},
    };
    for (int i = 0; i < LENGTH(pairs); i++) {
        for (int dtype = 1; dtype < LENGTH(every_dtype); dtype++) {
            name_case("pair %d of dtype %d", i, every_dtype[dtype]);
            enum placement placement = (i + dtype) % 2 ? CONTIGUOUS : (i + dtype) % PLACEMENT_COUNT;
            check_difference(pairs[i][0], placement, pairs[i][1], CONTIGUOUS, every_dtype[dtype]);
        }
    }
}

TEST(sixteen_dimensions_that_cannot_be_merged) {
    int64_t sizes[16], order[16];
    for (int d = 0; d < 16; d++) {
        sizes[d] = 2;
        order[d] = 15 - d;
    }
    struct array expected = zeros(SHAPE(1 << 16));
    for (int i = 0; i < expected.count; i++) {
        expected.values[i] = i;
        for (int bit = 0; bit < 16; bit++)
            expected.values[i] += (i >> bit & 1) << (15 - bit);
    }
    ag_tensor *x = ag_view(ag_arange(device, AG_INT32, 1 << 16), (ag_dims){16, sizes});
    assert_exact(ag_reshape(ag_add(x, ag_permute(x, (ag_dims){16, order})), AG_DIMS(-1)), expected);
}

TEST(promotion_follows_pytorch) {
    /* Among tensors of equal standing, the later of every_dtype wins. */
    for (int i = 0; i < LENGTH(every_dtype); i++) {
        for (int j = 0; j < LENGTH(every_dtype); j++) {
            name_case("dtypes %d and %d", i, j);
            ag_dtype first = every_dtype[i], second = every_dtype[j],
                     wider = every_dtype[larger(i, j)];
            ag_tensor *vector = TENSOR_OF(first, 1, 0),
                      *scalar = ag_ones(device, second, AG_SCALAR);
            assert_int_equal(ag_dtype_of(ag_mul(vector, TENSOR_OF(second, 1))), wider);
            assert_int_equal(ag_dtype_of(ag_mul(ag_select(vector, 0, 0), scalar)), wider);
            bool higher_category = j > i && (first == AG_BOOL || second == AG_FLOAT32);
            assert_int_equal(ag_dtype_of(ag_mul(vector, scalar)), higher_category ? second : first);
            assert_int_equal(ag_dtype_of(ag_mul(scalar, vector)), higher_category ? second : first);
        }
        ag_tensor *vector = TENSOR_OF(every_dtype[i], 1, 0);
        assert_int_equal(ag_dtype_of(ag_add(vector, ag_number(1))), AG_FLOAT32);
        assert_int_equal(ag_dtype_of(ag_add(ag_integer(1), vector)), i ? every_dtype[i] : AG_INT64);
    }
}

TEST(mixed_dtypes_compute_in_the_promoted_one) {
    ag_tensor *bytes = TENSOR_OF(AG_UINT8, 200, 3), *truths = TENSOR_OF(AG_BOOL, 1, 0);
    assert_values(ag_add(bytes, ag_integer(100)), 44, 103);
    assert_values(ag_gt(ag_add(bytes, bytes), ag_integer(150)), 0, 0);
    assert_values(ag_add(bytes, TENSOR_OF(AG_INT32, 100, -5)), 300, -2);
    assert_values(ag_mul(bytes, ag_number(0.5)), 100, 1.5);
    assert_values(ag_add(ag_add(truths, truths), ag_integer(1)), 2, 1);
    assert_values(ag_lt(bytes, ag_number(3.5)), 0, 1);
    assert_values(ag_sub(ag_integer(1), bytes), 57, 254);
    assert_values(ag_add(TENSOR_OF(AG_INT32, INT32_MAX), ag_integer(1)), INT32_MIN);
    assert_values(ag_lt(TENSOR_OF(AG_INT32, 5), ag_integer((int64_t)1 << 32)), 1);
}

static void check_int64(ag_tensor *tensor, int64_t first, int64_t second) {
    int64_t values[2];
    assert_ok(ag_read(tensor, values, sizeof values));
    assert_int_equal(values[0], first);
    assert_int_equal(values[1], second);
}

TEST(int64_never_passes_through_a_float) {
    const int64_t large = ((int64_t)1 << 60) + 1;
    ag_tensor *x = ag_from_data(device, AG_INT64, AG_DIMS(2), (int64_t[]){large, -large});
    check_int64(ag_add(x, ag_integer(2)), large + 2, 2 - large);
    check_int64(ag_mul(x, ag_integer(3)), 3 * large, -3 * large);
    check_int64(ag_abs(ag_round(x)), large, large);
    check_int64(ag_maximum(x, ag_integer(large - 1)), large, large - 1);
    check_int64(ag_clamp(x, ag_integer(1 - large), ag_integer(large - 1)), large - 1, 1 - large);
    check_int64(ag_where(ag_gt(x, ag_integer(large - 1)), ag_integer(INT64_MIN), x), INT64_MIN,
                -large);
    check_int64(ag_pow(TENSOR_OF(AG_INT64, 3, -3), ag_integer(39)), 4052555153018976267,
                -4052555153018976267);
    assert_values(ag_cast(ag_sub(x, ag_integer(1)), AG_BOOL), 1, 1); /* the low word is zero */
    assert_values(ag_cast(x, AG_INT32), 1, -1);
}

TEST(casts_between_every_pair_of_dtypes) {
    for (int i = 0; i < LENGTH(every_dtype); i++) {
        for (int j = 0; j < LENGTH(every_dtype); j++) {
            name_case("dtype %d to %d", i, j);
            struct array x = VECTOR(0, 1, 0.75, 255.5, 256, -2.75, -300, 16777216),
                         expected = zeros(x.shape);
            for (int k = 0; k < x.count; k++) {
                x.values[k] = stored_as(every_dtype[i], x.values[k]);
                expected.values[k] = stored_as(every_dtype[j], x.values[k]);
            }
            assert_exact(ag_cast(place(x, every_dtype[i], CONTIGUOUS), every_dtype[j]), expected);
        }
    }
    assert_values(ag_cast(TENSOR(NAN, -0.0, INFINITY), AG_BOOL), 1, 0, 1);
}

/* Compilers narrow a comparison of a widened integer with a constant, and some get it wrong. */
TEST(a_float_that_does_not_fit_becomes_the_lowest_integer) {
    ag_tensor *floats = TENSOR(3e9, -1e19, INFINITY, NAN, -7.5);
    assert_values(ag_cast(floats, AG_INT32), INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN, -7);
    assert_values(ag_cast(floats, AG_INT64), 3e9, -0x1p63, -0x1p63, -0x1p63, -7);
}

TEST(widened_integers_keep_their_sign) {
    static const struct {
        ag_tensor *(*apply)(ag_tensor *);
        double expected[3];
    } cases[] = {{ag_abs, {5, 0, 7}},
                 {ag_sign, {-1, 0, 1}},
                 {ag_relu, {0, 0, 7}},
                 {ag_logical_not, {0, 1, 0}}};
    ag_tensor *x = TENSOR_OF(AG_INT32, -5, 0, 7);
    for (int i = 0; i < LENGTH(cases); i++) {
        name_case("case %d", i);
        assert_exact(cases[i].apply(ag_cast(x, AG_INT64)), vector_of(3, cases[i].expected));
    }
}

TEST(where_and_clamp) {
    ag_tensor *x = TENSOR(-2, 0.5, NAN, INFINITY), *mask = TENSOR_OF(AG_BOOL, 1, 0, 0, 1);
    assert_values(ag_where(mask, x, ag_number(7)), -2, 7, 7, INFINITY);
    assert_values(ag_where(mask, ag_integer(1), x), 1, 0.5, NAN, 1);
    assert_values(ag_where(mask, ag_number(1.5), ag_integer(2)), 1.5, 2, 2, 1.5);
    assert_values(ag_where(ag_view(mask, AG_DIMS(2, 2)), TENSOR_OF(AG_UINT8, 8, 9), TENSOR(0.5)), 8,
                  0.5, 0.5, 9);
    assert_values(ag_clamp(x, ag_number(-1), ag_number(1)), -1, 0.5, NAN, 1);
    assert_values(ag_clamp(x, ag_number(3), ag_number(1)), 1, 1, NAN, 1);
    assert_values(ag_clamp(x, TENSOR(NAN, 1, 0, 0), TENSOR(0, 2, 0, NAN)), NAN, 1, NAN, NAN);
    assert_values(ag_clamp(TENSOR_OF(AG_INT32, -5, 2, 9), ag_integer(0), ag_integer(4)), 0, 2, 4);
}

TEST(factories) {
    for (int i = 1; i < LENGTH(every_dtype); i++) {
        assert_values(ag_zeros(device, every_dtype[i], AG_DIMS(1, 2)), 0, 0);
        assert_values(ag_ones(device, every_dtype[i], AG_SCALAR), 1);
        assert_values(ag_full(device, every_dtype[i], AG_DIMS(3), 200), 200, 200, 200);
        assert_values(ag_arange(device, every_dtype[i], 5), 0, 1, 2, 3, 4);
    }
    assert_values(ag_full(device, AG_BOOL, AG_DIMS(2), 0.25), 1, 1);
    assert_values(ag_from_data(device, AG_BOOL, AG_DIMS(2), (uint8_t[]){0, 7}), 0, 1);
    assert_exact(ag_arange(device, AG_INT64, 0), zeros(SHAPE(0)));
}

SUITE(CASE(every_operator_on_every_dtype), CASE(every_pair_of_placements), CASE(shapes_broadcast),
      CASE(sixteen_dimensions_that_cannot_be_merged), CASE(promotion_follows_pytorch),
      CASE(mixed_dtypes_compute_in_the_promoted_one), CASE(int64_never_passes_through_a_float),
      CASE(casts_between_every_pair_of_dtypes), CASE(widened_integers_keep_their_sign),
      CASE(a_float_that_does_not_fit_becomes_the_lowest_integer), CASE(where_and_clamp),
      CASE(factories))
