/* float64 keeps its digits, on the GPU or, where that has none, on the CPU back end. */
#include "support/arrays.h"

enum { COUNT = 9 };

static const double inputs[COUNT] = {1e-9, 0.1, 0.7, 1 + 0x1p-40, 2.5, 31, 31, 3.25, 17.125};

static ag_tensor *uploaded(void) {
    return ag_from_data(device, AG_FLOAT64, AG_DIMS(COUNT), inputs);
}

static void check_each(ag_tensor *tensor, const double *expected, int count) {
    double actual[COUNT];
    assert_ok(ag_read(tensor, actual, (size_t)count * sizeof *actual));
    for (int i = 0; i < count; i++)
        CHECK(fabs(actual[i] - expected[i]) <= 2e-15 * fabs(expected[i]),
              "element %d is %.17g, not %.17g", i, actual[i], expected[i]);
}

TEST(functions) {
    static const struct {
        ag_tensor *(*ours)(ag_tensor *);
        double (*reference)(double);
    } rows[] = {{ag_exp, exp}, {ag_log, log}, {ag_sin, sin}, {ag_sqrt, sqrt}, {ag_tanh, tanh}};
    for (int row = 0; row < LENGTH(rows); row++) {
        name_case("function %d", row);
        double expected[COUNT];
        for (int i = 0; i < COUNT; i++)
            expected[i] = rows[row].reference(inputs[i]);
        check_each(rows[row].ours(uploaded()), expected, COUNT);
    }
}

TEST(a_sum) {
    double sum = 0;
    for (int i = 0; i < COUNT; i++)
        sum += inputs[i];
    check_each(ag_sum(uploaded(), AG_ALL, false), &sum, 1);
}

/* One kernel with two reductions, which once kept NVRTC busy for ever. */
TEST(ties_share_the_gradient_of_a_maximum) {
    ag_tensor *x = ag_require_grad(uploaded());
    ag_scope_begin();
    ag_backward(ag_amax(x, AG_ALL, false));
    assert_ok(ag_scope_end());
    check_each(ag_grad(x), (double[COUNT]){[5] = 0.5, [6] = 0.5}, COUNT);
}

SUITE(CASE(functions), CASE(a_sum), CASE(ties_share_the_gradient_of_a_maximum))
