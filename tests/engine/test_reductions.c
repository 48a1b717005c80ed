#include "support/arrays.h"

static double sum(const double *terms, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += terms[i];
    return total;
}

static double product(const double *terms, int64_t count) {
    double total = 1;
    for (int64_t i = 0; i < count; i++)
        total *= terms[i];
    return total;
}

static double mean(const double *terms, int64_t count) { return sum(terms, count) / (double)count; }

static double variance(const double *terms, int64_t count) {
    double centre = mean(terms, count), total = 0;
    for (int64_t i = 0; i < count; i++)
        total += (terms[i] - centre) * (terms[i] - centre);
    return count < 2 ? NAN : total / (double)(count - 1);
}

/* NaN is beyond every number, in both directions. */
static int64_t first_extreme(const double *terms, int64_t count, double direction) {
    int64_t best = 0;
    for (int64_t i = 1; i < count && !isnan(terms[best]); i++)
        if (isnan(terms[i]) || direction * terms[i] > direction * terms[best])
            best = i;
    return best;
}

static double argmax(const double *terms, int64_t count) {
    return (double)first_extreme(terms, count, 1);
}
static double argmin(const double *terms, int64_t count) {
    return (double)first_extreme(terms, count, -1);
}
static double amax(const double *terms, int64_t count) {
    return terms[first_extreme(terms, count, 1)];
}
static double amin(const double *terms, int64_t count) {
    return terms[first_extreme(terms, count, -1)];
}

static int64_t count_zeros(const double *terms, int64_t count) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++)
        found += terms[i] == 0;
    return found;
}

static double any(const double *terms, int64_t count) { return count_zeros(terms, count) < count; }
static double all(const double *terms, int64_t count) { return count_zeros(terms, count) == 0; }

enum { SUM, PROD, AMAX, AMIN, ANY, ALL, ARGMAX, ARGMIN, MEAN, VAR, REDUCTION_COUNT };

static const struct reduction {
    const char *name;
    ag_tensor *(*apply)(ag_tensor *, ag_dims, bool);
    double (*reference)(const double *, int64_t);
    double tolerance; /* on small integers */
} reductions[] = {
    {"sum", ag_sum, sum},          {"prod", ag_prod, product},
    {"amax", ag_amax, amax},       {"amin", ag_amin, amin},
    {"any", ag_any, any},          {"all", ag_all, all},
    {"argmax", ag_argmax, argmax}, {"argmin", ag_argmin, argmin},
    {"mean", ag_mean, mean, 1e-6}, {"var", ag_var, variance, 1e-5},
};

/* `chosen` has a bit for each dimension to reduce. */
static struct array reference_of(int reduction, struct array x, unsigned chosen, bool keep) {
    struct shape kept = x.shape, dropped = {0}, reduced = x.shape;
    for (int d = 0; d < x.shape.rank; d++) {
        (chosen >> d & 1 ? &kept : &reduced)->sizes[d] = 1;
        if (!(chosen >> d & 1))
            dropped.sizes[dropped.rank++] = x.shape.sizes[d];
    }
    struct array result = zeros(keep ? kept : dropped);
    int64_t length = result.count ? x.count / result.count : 0;
    double *rows = scratch(x.count, sizeof *rows);
    for (int64_t i = 0; i < x.count; i++)
        rows[broadcast_position(kept, x.shape, i) * length +
             broadcast_position(reduced, x.shape, i)] = x.values[i];
    for (int64_t row = 0; row < result.count; row++)
        result.values[row] = reductions[reduction].reference(rows + row * length, length);
    return result;
}

static void check_reduction(int reduction, struct array x, ag_dtype dtype, enum placement placement,
                            unsigned chosen) {
    name_case("%s over dimensions 0x%x of %d elements, dtype %d, %s", reductions[reduction].name,
              chosen, (int)x.count, dtype, placement_names[placement]);
    struct shape dimensions = {0};
    for (int d = 0; d < x.shape.rank; d++)
        if (chosen >> d & 1)
            dimensions.sizes[dimensions.rank++] = d % 2 ? d - x.shape.rank : d;
    bool keep = draw_below(2);
    ag_tensor *result =
        reductions[reduction].apply(place(x, dtype, placement), DIMS_OF(dimensions), keep);
    assert_close(result, reference_of(reduction, x, chosen, keep), reductions[reduction].tolerance);
}

TEST(every_choice_of_dimensions) {
    for (unsigned chosen = 1; chosen < 16; chosen++) {
        struct array x = random_integers(SHAPE(3, 4, 2, 8), -9, 9);
        check_reduction(SUM, x, AG_FLOAT32, chosen % PLACEMENT_COUNT, chosen);
        check_reduction(ARGMAX, x, AG_FLOAT32, (chosen + 2) % PLACEMENT_COUNT, chosen);
    }
}

TEST(every_reduction_on_every_placement) {
    for (int reduction = 0; reduction < REDUCTION_COUNT; reduction++)
        for (int placement = 0; placement < PLACEMENT_COUNT; placement++)
            check_reduction(reduction, random_integers(SHAPE(5, 3, 4), -2, 2), AG_FLOAT32,
                            placement, 1 + (unsigned)(reduction + placement) % 6);
}

TEST(integers_and_bools) {
    static const struct {
        ag_dtype dtype;
        int low, high;
    } ranges[] = {{AG_BOOL, 0, 1}, {AG_UINT8, 0, 255}, {AG_INT32, -900, 900}, {AG_INT64, -900, -1}};
    for (int i = 0; i < LENGTH(ranges); i++) {
        struct array x = random_integers(SHAPE(9, 5), ranges[i].low, ranges[i].high);
        for (int reduction = 0; reduction < MEAN; reduction++)
            check_reduction(reduction, x, ranges[i].dtype, CONTIGUOUS, 2);
        ag_tensor *tensor = place(x, ranges[i].dtype, CONTIGUOUS);
        assert_int_equal(ag_dtype_of(ag_sum(tensor, AG_DIMS(1), false)), AG_INT64);
        assert_int_equal(ag_dtype_of(ag_amax(tensor, AG_DIMS(1), false)), ranges[i].dtype);
    }
    int64_t total, terms[] = {(int64_t)1 << 60, 1, 2};
    ag_tensor *large = ag_from_data(device, AG_INT64, AG_DIMS(3), terms);
    assert_ok(ag_read(ag_sum(large, AG_ALL, false), &total, sizeof total));
    assert_int_equal(total, terms[0] + 3);
}

/* Long sums are split, and neighbouring columns are summed together. */
TEST(long_rows_and_columns) {
    static const struct {
        struct shape shape;
        unsigned chosen;
    } cases[] = {
        {{1, {300007}}, 1},   {{2, {3, 70000}}, 2},        {{2, {70001, 3}}, 1},
        {{2, {700, 260}}, 1}, {{2, {5000, 33}}, 2},        {{2, {2, 9001}}, 1},
        {{2, {40, 1025}}, 2}, {{4, {64, 10, 12, 12}}, 13},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        struct array x = random_integers(cases[i].shape, -40, 40);
        check_reduction(SUM, x, AG_FLOAT32, CONTIGUOUS, cases[i].chosen);
        check_reduction(VAR, x, AG_FLOAT32, OFFSET, cases[i].chosen);
        x.values[x.count - 1] = -41;
        check_reduction(ARGMIN, x, AG_INT32, i % 2 ? TRANSPOSED : STRIDED, cases[i].chosen);
    }
}

TEST(long_sums_stay_accurate) {
    enum { COUNT = 20000000 }; /* a running float32 total of ones stops at 2^24 */
    ag_tensor *ones = ag_expand(TENSOR(1), AG_DIMS(COUNT));
    assert_values(ag_sum(ones, AG_ALL, false), COUNT);
    struct array x = random_reals(SHAPE(500000, 2), 0, 1);
    assert_close(ag_sum(upload(x), AG_ALL, false), reference_of(SUM, x, 3, false), 2e-6);
    assert_close(ag_sum(upload(x), AG_DIMS(0), false), reference_of(SUM, x, 1, false), 2e-6);
}

TEST(a_small_variance_survives_a_large_mean) {
    assert_close(ag_var(TENSOR(100001, 100002, 100003), AG_ALL, true), VECTOR(1), 1e-6);
}

TEST(ties_nan_and_infinity) {
    struct array x = VECTOR(1, 5, 5, 1, 2, NAN, 9, NAN, -INFINITY, -INFINITY, -INFINITY, -INFINITY,
                            INFINITY, 0, -INFINITY, INFINITY, 0, -0.0, 0, 0);
    x.shape = SHAPE(5, 4);
    for (int reduction = 0; reduction < REDUCTION_COUNT; reduction++)
        check_reduction(reduction, x, AG_FLOAT32, CONTIGUOUS, 2);
    struct array long_row = random_integers(SHAPE(100000), 0, 9);
    long_row.values[77777] = long_row.values[99999] = NAN;
    check_reduction(AMIN, long_row, AG_FLOAT32, CONTIGUOUS, 1);
    check_reduction(ARGMAX, long_row, AG_FLOAT32, CONTIGUOUS, 1);
}

TEST(empty_and_single_operands) {
    for (int reduction = 0; reduction < REDUCTION_COUNT; reduction++) {
        check_reduction(reduction, random_integers((struct shape){0}, 2, 9), AG_FLOAT32, OFFSET, 0);
        check_reduction(reduction, random_integers(SHAPE(3, 1), 0, 2), AG_FLOAT32, STRIDED, 2);
        check_reduction(reduction, zeros(SHAPE(0, 3)), AG_FLOAT32, CONTIGUOUS, 2);
        if (reduction == AMAX || reduction == AMIN || reduction == ARGMAX || reduction == ARGMIN)
            assert_rejected(
                reductions[reduction].apply(upload(zeros(SHAPE(0, 3))), AG_DIMS(0), false),
                "no elements");
        else
            check_reduction(reduction, zeros(SHAPE(0, 3)), AG_FLOAT32, CONTIGUOUS, 1);
    }
    assert_values(ag_sum(ag_full(device, AG_FLOAT32, AG_SCALAR, 4), AG_DIMS(-1), true), 4);
}

SUITE(CASE(every_choice_of_dimensions), CASE(every_reduction_on_every_placement),
      CASE(integers_and_bools), CASE(long_rows_and_columns), CASE(long_sums_stay_accurate),
      CASE(a_small_variance_survives_a_large_mean), CASE(ties_nan_and_infinity),
      CASE(empty_and_single_operands))
