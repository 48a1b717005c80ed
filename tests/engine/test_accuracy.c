/* The elementary functions against libm in double precision, in units in the last place. */
#include "support/arrays.h"

#include <float.h>

enum { SAMPLES = 20000 };

static double reciprocal(double x) { return 1 / x; }
static double reciprocal_root(double x) { return 1 / sqrt(x); }
static double logistic(double x) { return 1 / (1 + exp(-x)); }
static double negative(double x) { return -x; }
static double quotient(double x, double y) { return x / y; }
static double sum(double x, double y) { return x + y; }
static double difference(double x, double y) { return x - y; }
static double product(double x, double y) { return x * y; }

/* Correct rounding is 0.5. A quotient or a root may miss it only beside a tie. */
#define ROUNDED 0.501

static const struct function {
    const char *name;
    ag_tensor *(*apply)(ag_tensor *);
    double (*reference)(double);
    double units;
} functions[] = {
    {"neg", ag_neg, negative, 0},
    {"abs", ag_abs, fabs, 0},
    {"floor", ag_floor, floor, 0},
    {"ceil", ag_ceil, ceil, 0},
    {"round", ag_round, rint, 0},
    {"reciprocal", ag_reciprocal, reciprocal, ROUNDED},
    {"sqrt", ag_sqrt, sqrt, ROUNDED},
    {"rsqrt", ag_rsqrt, reciprocal_root, 1.51},
    {"exp", ag_exp, exp, 2},
    {"log", ag_log, log, 2},
    {"log1p", ag_log1p, log1p, 4},
    {"sin", ag_sin, sin, 3},
    {"cos", ag_cos, cos, 3},
    {"tanh", ag_tanh, tanh, 4},
    {"sigmoid", ag_sigmoid, logistic, 4},
};

static const double special[] = {0,
                                 -0.0,
                                 INFINITY,
                                 -INFINITY,
                                 NAN,
                                 1,
                                 -1,
                                 0.5,
                                 -0.5,
                                 1.5,
                                 -2.5,
                                 2,
                                 -2,
                                 3,
                                 -3,
                                 0.25,
                                 88.5,
                                 89,
                                 -87,
                                 -104,
                                 100,
                                 -0.25,
                                 8192,
                                 0x1p23,
                                 0x1p24,
                                 -0x1p24,
                                 0x1p100,
                                 -0x1p100,
                                 0x1p-100,
                                 -0x1p-100,
                                 0x1.fffffep-2,
                                 0x1.fffffep22,
                                 FLT_MAX,
                                 0x1p127,
                                 FLT_MIN,
                                 0x1.8p-126};

/* A GPU may flush subnormal results to zero. */
static bool is_accurate(double actual, double exact, double units) {
    double rounded = (float)exact;
    if (isnan(exact))
        return isnan(actual);
    if (isinf(rounded) || exact == 0)
        return actual == rounded && !signbit(actual) == !signbit(rounded);
    if (fabs(exact) < FLT_MIN)
        return fabs(actual - exact) <= FLT_MIN;
    return fabs(actual - exact) <= units * ldexp(FLT_EPSILON, ilogb(exact));
}

static void check_function(const struct function *function, struct array x) {
    struct array y = download(function->apply(upload(x)));
    for (int64_t i = 0; i < x.count; i++) {
        double exact = function->reference(x.values[i]);
        CHECK(is_accurate(y.values[i], exact, function->units), "%s(%.9g) is %.9g, not %.9g",
              function->name, x.values[i], y.values[i], exact);
    }
}

static void check_functions(struct array x) {
    for (int i = 0; i < LENGTH(functions); i++)
        check_function(&functions[i], x);
}

static struct array of_magnitudes(double lowest_exponent, double highest_exponent) {
    struct array x = zeros(SHAPE(SAMPLES));
    for (int64_t i = 0; i < x.count; i++)
        x.values[i] =
            (float)(exp2(draw_between(lowest_exponent, highest_exponent)) * (i % 2 ? -1 : 1));
    return x;
}

TEST(special_values) { check_functions(vector_of(LENGTH(special), special)); }

TEST(ordinary_values) {
    check_functions(random_reals(SHAPE(SAMPLES), -2, 2));
    check_functions(random_reals(SHAPE(SAMPLES), -100, 100));
}

TEST(every_magnitude) { check_functions(of_magnitudes(-125, 125)); }

/* Near a zero of the sine or the cosine, all the digits come from the reduction of the angle. */
TEST(angles_near_quarter_turns) {
    struct array x = zeros(SHAPE(SAMPLES));
    for (int64_t i = 0; i < x.count; i++)
        x.values[i] = (float)((double)i * M_PI_2);
    check_functions(x);
}

static void check_pairs(const char *name, ag_tensor *(*apply)(ag_tensor *, ag_tensor *),
                        double (*reference)(double, double), double units, struct array x,
                        struct array y) {
    struct array z = download(apply(upload(x), upload(y)));
    for (int64_t i = 0; i < z.count; i++) {
        double left = x.values[broadcast_position(x.shape, z.shape, i)];
        double right = y.values[broadcast_position(y.shape, z.shape, i)];
        CHECK(is_accurate(z.values[i], reference(left, right), units),
              "%s(%.9g, %.9g) is %.9g, not %.9g", name, left, right, z.values[i],
              reference(left, right));
    }
}

static void check_arithmetic(struct array x, struct array y) {
    check_pairs("add", ag_add, sum, 0.5, x, y);
    check_pairs("sub", ag_sub, difference, 0.5, x, y);
    check_pairs("mul", ag_mul, product, 0.5, x, y);
    check_pairs("div", ag_div, quotient, ROUNDED, x, y);
}

TEST(arithmetic) { check_arithmetic(of_magnitudes(-30, 30), of_magnitudes(-30, 30)); }

TEST(quotients_of_every_magnitude) {
    static const double ranges[][2] = {{-126, 127.9}, {-126, -100}, {120, 127.9}};
    for (int i = 0; i < LENGTH(ranges); i++)
        check_pairs("div", ag_div, quotient, ROUNDED, of_magnitudes(ranges[i][0], ranges[i][1]),
                    of_magnitudes(ranges[i][0], ranges[i][1]));
}

/* Programs truncate these. */
TEST(whole_quotients_are_exact) {
    struct array divisors = random_integers(SHAPE(SAMPLES), 1, 4096),
                 dividends = random_integers(SHAPE(SAMPLES), 1, 4096);
    for (int64_t i = 0; i < SAMPLES; i++)
        dividends.values[i] *= divisors.values[i];
    check_pairs("div", ag_div, quotient, 0, dividends, divisors);
}

TEST(special_pairs) {
    struct array row = vector_of(LENGTH(special), special), column = row;
    column.shape = SHAPE(row.count, 1);
    check_arithmetic(column, row);
    check_pairs("pow", ag_pow, pow, 4, column, row);
}

TEST(powers) {
    struct shape shape = SHAPE(SAMPLES);
    check_pairs("pow", ag_pow, pow, 4, of_magnitudes(-20, 20), random_reals(shape, -4, 4));
    check_pairs("pow", ag_pow, pow, 4, random_reals(shape, -3, 3), random_integers(shape, -40, 40));
    /* The decay of a moving average after many steps */
    check_pairs("pow", ag_pow, pow, 4, random_reals(shape, 0.99, 1),
                random_integers(shape, 1, 5000));
}

SUITE(CASE(special_values), CASE(ordinary_values), CASE(every_magnitude),
      CASE(angles_near_quarter_turns), CASE(arithmetic), CASE(quotients_of_every_magnitude),
      CASE(whole_quotients_are_exact), CASE(special_pairs), CASE(powers))
