/* Scattering, sorting and scanning, against plain loops. */
#include "support/arrays.h"

#include "autograd/tensor.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/sorting.h"
#include "ops/math/scans.h"

static const struct view *view_of(struct array array, ag_dtype dtype, enum placement placement) {
    return &place(array, dtype, placement)->view;
}

static void assert_holds(struct frame *frame, const struct view *view, struct array expected) {
    int64_t *actual = scratch(expected.count, sizeof *actual);
    op_to_host(frame, actual, op_cast(frame, view, AG_INT64));
    assert_ok(frame->status);
    for (int64_t i = 0; i < expected.count; i++)
        CHECK((double)actual[i] == expected.values[i], "element %d is %g, not %g", (int)i,
              (double)actual[i], expected.values[i]);
}

static double combined(enum function function, double first, double second) {
    return function == FUNCTION_copy  ? second
           : function == FUNCTION_add ? first + second
                                      : fmax(first, second);
}

static void check_scatter(enum function function, ag_dtype dtype, enum placement placement) {
    enum { ROWS = 7, TERMS = 50, COLUMNS = 12 };
    name_case("%s of %s, with a %s index", functions[function].name, dtypes[dtype].name,
              placement_names[placement]);
    struct array table = random_integers(SHAPE(COLUMNS, ROWS), -2, 2),
                 terms = random_integers(SHAPE(COLUMNS, TERMS), -2, 2);
    struct array index = random_integers(terms.shape, 0, ROWS - 2);
    const struct view *target = view_of(table, dtype, STRIDED);
    struct frame frame;
    frame_open(&frame, "scatter");
    op_scatter(&frame, function, target, 1, view_of(index, AG_INT64, placement),
               view_of(terms, dtype, TRANSPOSED));
    for (int64_t i = 0; i < terms.count; i++) {
        double *element = &table.values[i / TERMS * ROWS + (int64_t)index.values[i]];
        *element = combined(function, *element, terms.values[i]);
    }
    assert_holds(&frame, target, table);
    assert_ok(frame_close(&frame));
}

TEST(scatters_combine_in_order) {
    static const enum function combiners[] = {FUNCTION_copy, FUNCTION_add, FUNCTION_maximum};
    static const ag_dtype kinds[] = {AG_FLOAT16, AG_INT64};
    for (int f = 0; f < LENGTH(combiners); f++) {
        for (int k = 0; k < LENGTH(kinds); k++) {
            check_scatter(combiners[f], kinds[k], CONTIGUOUS);
            check_scatter(combiners[f], kinds[k], BROADCAST);
        }
    }
}

/* A scatter may write anywhere in its target, so no access to that may share its kernel. */
TEST(a_scatter_keeps_its_place_among_other_accesses) {
    const struct view *target = view_of(VECTOR(1, 2, 3, 4), AG_INT32, CONTIGUOUS);
    const struct view *index = view_of(VECTOR(3, -1, 0, 1), AG_INT64, CONTIGUOUS);
    struct frame frame;
    frame_open(&frame, "scatter");
    OP_INTO(&frame, target, mul, target, INTEGER(10));
    op_place(&frame, target, 0, index, OP(&frame, add, target, INTEGER(1)));
    op_place(&frame, target, 0, index, target);
    assert_holds(&frame, OP(&frame, neg, target), VECTOR(-30, -11, -30, -31));
    assert_ok(frame_close(&frame));
}

TEST(sorting_is_stable_in_every_row) {
    static const struct shape shapes[] = {{2, {1, 3001}}, {2, {37, 19}}};
    for (int s = 0; s < LENGTH(shapes); s++) {
        int64_t length = shapes[s].sizes[1];
        struct array keys = random_integers(shapes[s], -9, 9), order = zeros(shapes[s]);
        for (int64_t i = 0; i < keys.count; i++) {
            int64_t first = i - i % length, rank = 0;
            for (int64_t j = first; j < first + length; j++)
                rank +=
                    keys.values[j] > keys.values[i] || (keys.values[j] == keys.values[i] && j < i);
            order.values[first + rank] = (double)(i - first);
        }
        struct frame frame;
        frame_open(&frame, "sort");
        assert_holds(&frame, op_argsort(&frame, view_of(keys, AG_FLOAT32, TRANSPOSED), 1, true),
                     order);
        assert_holds(&frame, op_argsort(&frame, view_of(keys, AG_INT64, OFFSET), 1, true), order);
        assert_ok(frame_close(&frame));
    }
}

TEST(scans_of_odd_lengths) {
    enum { LENGTH_SCANNED = 1499, COLUMNS = 3 };
    struct array terms = random_integers(SHAPE(LENGTH_SCANNED, COLUMNS), -9, 9);
    const struct view *input = view_of(terms, AG_FLOAT32, STRIDED);
    for (int64_t i = COLUMNS; i < terms.count; i++)
        terms.values[i] += terms.values[i - COLUMNS];
    struct frame frame;
    frame_open(&frame, "scan");
    assert_holds(&frame, op_scan(&frame, FUNCTION_add, input, 0), terms);
    assert_ok(frame_close(&frame));
}

/* Whichever compiler the route has must take the special functions' text, in both precisions. */
TEST(special_functions_compile) {
    struct array points = VECTOR(0.5, 3, 20), expected = zeros(points.shape);
    for (int64_t i = 0; i < points.count; i++)
        expected.values[i] = round(1e3 * (lgamma(points.values[i]) + atan(points.values[i])));
    static const ag_dtype kinds[] = {AG_FLOAT32, AG_FLOAT64};
    for (int k = 0; k < LENGTH(kinds); k++) {
        struct frame frame;
        frame_open(&frame, "special");
        const struct view *x = op_cast(&frame, view_of(points, AG_FLOAT32, CONTIGUOUS), kinds[k]);
        const struct view *sum = OP(&frame, add, OP(&frame, lgamma, x), OP(&frame, atan, x));
        assert_holds(&frame, OP(&frame, round, OP(&frame, mul, sum, REAL(1e3))), expected);
        assert_ok(frame_close(&frame));
    }
}

SUITE(CASE(scatters_combine_in_order), CASE(a_scatter_keeps_its_place_among_other_accesses),
      CASE(sorting_is_stable_in_every_row), CASE(scans_of_odd_lengths),
      CASE(special_functions_compile))
