/* The gradient of every differentiable operator, against central differences. */
#include "support/arrays.h"

enum { INPUTS = 3 };

static const double step = 1.0 / 256;

#define OF(...)                                                                                    \
    {                                                                                              \
        COUNT_OF(int64_t, __VA_ARGS__), { __VA_ARGS__ }                                            \
    }

static ag_tensor *written(ag_status (*write)(ag_tensor *, ag_tensor *), ag_tensor *target,
                          ag_tensor *source) {
    target = ag_clone(target);
    write(target, source ? source : target);
    return target;
}

static ag_status rectify(ag_tensor *target, ag_tensor *unused) {
    return (void)unused, ag_relu_(target);
}

static const ag_conv2d_options conv = {{2, 1}, {1, 2}, {1, 2}, 2};
static const ag_pool2d_options pool = {{2, 1}, {1, 0}, .ceil_mode = true};

/* X(name, expression of x, y and z, the shapes of those that it uses) */
#define POINTWISE(X)                                                                               \
    X(neg, ag_neg(x), OF(6))                                                                       \
    X(abs, ag_abs(x), OF(6))                                                                       \
    X(steps, ag_add(ag_add(ag_sign(x), ag_floor(x)), ag_add(ag_ceil(x), ag_round(x))), OF(6))      \
    X(reciprocal, ag_reciprocal(x), OF(6))                                                         \
    X(sqrt, ag_sqrt(ag_abs(x)), OF(6))                                                             \
    X(rsqrt, ag_rsqrt(ag_abs(x)), OF(6))                                                           \
    X(exp, ag_exp(x), OF(6))                                                                       \
    X(log, ag_log(ag_abs(x)), OF(6))                                                               \
    X(log1p, ag_log1p(x), OF(6))                                                                   \
    X(sin, ag_sin(x), OF(6))                                                                       \
    X(cos, ag_cos(x), OF(6))                                                                       \
    X(tanh, ag_tanh(x), OF(6))                                                                     \
    X(sigmoid, ag_sigmoid(x), OF(6))                                                               \
    X(relu, ag_relu(x), OF(6))                                                                     \
    X(add, ag_add(x, y), OF(2, 3), OF(3))                                                          \
    X(sub, ag_sub(x, y), OF(2, 1), OF(1, 3))                                                       \
    X(mul, ag_mul(x, ag_select(y, 0, 0)), OF(2, 3), OF(1))                                         \
    X(div, ag_div(x, y), OF(3), OF(2, 3))                                                          \
    X(pow, ag_pow(ag_abs(x), y), OF(6), OF(6))                                                     \
    X(numbers, ag_add(ag_pow(x, ag_integer(3)), ag_pow(ag_number(2), x)), OF(6))                   \
    X(maximum, ag_maximum(x, y), OF(6), OF(6))                                                     \
    X(minimum, ag_minimum(x, y), OF(6), OF(6))                                                     \
    X(where, ag_where(ag_gt(x, ag_number(0)), x, y), OF(2, 3), OF(3))                              \
    X(clamp, ag_clamp(x, y, z), OF(24), OF(24), OF(24))                                            \
    X(copy_in_place, ag_add(written(ag_copy_, x, y), x), OF(2, 3), OF(3))                          \
    X(add_in_place, written(ag_add_, x, y), OF(2, 3), OF(3))                                       \
    X(sub_in_place, written(ag_sub_, x, y), OF(2, 3), OF(3))                                       \
    X(mul_in_place, written(ag_mul_, x, y), OF(2, 3), OF(3))                                       \
    X(div_in_place, written(ag_div_, x, y), OF(2, 3), OF(3))                                       \
    X(square_in_place, written(ag_mul_, x, NULL), OF(6))                                           \
    X(relu_in_place, written(rectify, x, NULL), OF(6))

#define VIEWS(X)                                                                                   \
    X(view, ag_squeeze(ag_unsqueeze(ag_view(ag_contiguous(x), AG_DIMS(3, 2)), 1), 1), OF(2, 3))    \
    X(reshape, ag_reshape(ag_transpose(x, 0, 1), AG_DIMS(-1)), OF(2, 3))                           \
    X(permute, ag_permute(x, AG_DIMS(1, 2, 0)), OF(2, 3, 4))                                       \
    X(slice, ag_mul(ag_slice(x, 1, 1, 5, 2), ag_slice(x, 1, 2, 4, 1)), OF(2, 5))                   \
    X(select, ag_select(x, -1, 1), OF(2, 3))                                                       \
    X(expand, ag_expand(x, AG_DIMS(2, 3, 4)), OF(3, 1))                                            \
    X(move, ag_to(ag_exp(ag_to(x, ag_device_open("cpu"))), device), OF(6))

#define REDUCTIONS(X)                                                                              \
    X(sum, ag_sum(x, AG_DIMS(0, 2), false), OF(2, 3, 2))                                           \
    X(mean, ag_mean(x, AG_DIMS(1), true), OF(2, 3, 2))                                             \
    X(prod, ag_prod(x, AG_DIMS(1), false), OF(2, 3))                                               \
    X(var, ag_var(x, AG_DIMS(0), false), OF(4, 2))                                                 \
    X(amax, ag_amax(x, AG_DIMS(-1), false), OF(2, 3))                                              \
    X(amin, ag_amin(x, AG_ALL, false), OF(2, 3))                                                   \
    X(softmax, ag_softmax(x, 0), OF(3, 2))                                                         \
    X(log_softmax, ag_log_softmax(x, -1), OF(2, 3))

#define PRODUCTS(X)                                                                                \
    X(matrices, ag_matmul(x, y), OF(2, 3), OF(3, 5))                                               \
    X(vectors, ag_matmul(x, y), OF(3), OF(3))                                                      \
    X(vector_by_batch, ag_matmul(x, y), OF(3), OF(2, 3, 2))                                        \
    X(batch_by_vector, ag_matmul(x, y), OF(2, 2, 3), OF(3))                                        \
    X(matrix_by_batch, ag_matmul(x, y), OF(2, 3), OF(2, 3, 2))                                     \
    X(broadcast_batches, ag_matmul(x, y), OF(2, 1, 2, 3), OF(2, 3, 2))                             \
    X(linear, ag_linear(x, y, z), OF(2, 2, 3), OF(5, 3), OF(5))                                    \
    X(linear_of_vector, ag_linear(x, y, z), OF(3), OF(5, 3), OF(5))                                \
    X(conv2d, ag_conv2d(x, y, z, &conv), OF(2, 2, 3, 3), OF(4, 1, 2, 2), OF(4))                    \
    X(max_pool2d, ag_max_pool2d(x, AG_DIMS(3, 2), &pool), OF(1, 2, 4, 3))                          \
    X(avg_pool2d, ag_avg_pool2d(x, AG_DIMS(3, 2), &pool), OF(1, 2, 4, 3))

#define LABELS TENSOR_OF(AG_INT64, 2, 0, 2, 1)
#define LOSSES(X)                                                                                  \
    X(nll_loss, ag_nll_loss(x, LABELS, AG_MEAN), OF(4, 3))                                         \
    X(nll_losses, ag_nll_loss(x, ag_view(LABELS, AG_DIMS(2, 2)), AG_NO_REDUCTION), OF(2, 3, 2))    \
    X(cross_entropy, ag_cross_entropy(x, LABELS, AG_SUM), OF(4, 3))                                \
    X(one_cross_entropy, ag_cross_entropy(x, ag_select(LABELS, 0, 0), AG_NO_REDUCTION), OF(3))     \
    X(mse_loss, ag_mse_loss(x, y, AG_MEAN), OF(2, 3), OF(2, 3))                                    \
    X(l1_loss, ag_l1_loss(x, y, AG_SUM), OF(2, 3), OF(2, 3))                                       \
    X(logistic_loss, ag_binary_cross_entropy_with_logits(x, y, AG_NO_REDUCTION), OF(6), OF(6))

#define DEFINE(name, expression, ...)                                                              \
    static ag_tensor *evaluate_##name(ag_tensor *x, ag_tensor *y, ag_tensor *z) {                  \
        return (void)y, (void)z, expression;                                                       \
    }
POINTWISE(DEFINE)
VIEWS(DEFINE)
REDUCTIONS(DEFINE)
PRODUCTS(DEFINE)
LOSSES(DEFINE)

struct function {
    const char *name;
    ag_tensor *(*evaluate)(ag_tensor *, ag_tensor *, ag_tensor *);
    struct shape shapes[INPUTS]; /* of rank 0 where there is no input */
};

/* Magnitudes all differ and lie between multiples of 1/32, so that no step crosses a kink. */
static void draw_inputs(const struct function *function, struct array inputs[INPUTS]) {
    int64_t count = 0;
    for (int i = 0; i < INPUTS; i++) {
        inputs[i] = zeros(function->shapes[i]);
        count += inputs[i].count;
    }
    bool *taken = scratch(count, sizeof *taken);
    for (int i = 0; i < INPUTS; i++) {
        for (int64_t k = 0; k < inputs[i].count; k++) {
            int64_t level = draw_below(count);
            while (taken[level])
                level = (level + 1) % count;
            taken[level] = true;
            inputs[i].values[k] = (12.5 + (double)level) / (level % 2 ? -32 : 32);
        }
    }
}

static double weighted_total(const struct function *function, struct array inputs[INPUTS],
                             struct array weights) {
    ag_scope_begin();
    ag_tensor *output =
        ag_keep(function->evaluate(upload(inputs[0]), upload(inputs[1]), upload(inputs[2])));
    assert_ok(ag_scope_end());
    struct array values = download(output);
    ag_release(output);
    double total = 0;
    for (int64_t i = 0; i < values.count; i++)
        total += values.values[i] * weights.values[i];
    return total;
}

static struct array differences(const struct function *function, struct array inputs[INPUTS],
                                int input, struct array weights) {
    struct array slopes = zeros(inputs[input].shape);
    for (int64_t i = 0; i < slopes.count; i++) {
        inputs[input].values[i] += step;
        double above = weighted_total(function, inputs, weights);
        inputs[input].values[i] -= 2 * step;
        slopes.values[i] = (above - weighted_total(function, inputs, weights)) / (2 * step);
        inputs[input].values[i] += step;
    }
    return slopes;
}

static void check_gradients(const struct function *function) {
    name_case("%s", function->name);
    struct array inputs[INPUTS];
    ag_tensor *leaves[INPUTS];
    draw_inputs(function, inputs);
    for (int i = 0; i < INPUTS; i++)
        leaves[i] = ag_require_grad(place(inputs[i], AG_FLOAT32, draw_below(BROADCAST)));

    ag_tensor *output = function->evaluate(leaves[0], leaves[1], leaves[2]);
    struct array weights = random_reals(download(output).shape, 0.5, 1.5);
    assert_ok(ag_backward(ag_sum(ag_mul(output, upload(weights)), AG_ALL, false)));
    for (int i = 0; i < INPUTS && function->shapes[i].rank > 0; i++) {
        name_case("%s, input %d", function->name, i);
        assert_close(ag_grad(leaves[i]), differences(function, inputs, i, weights), 1e-3);
    }
}

#define ROW(name, expression, ...) {#name, evaluate_##name, {__VA_ARGS__}},
#define GRADIENT_TEST(name, LIST)                                                                  \
    TEST(name) {                                                                                   \
        const struct function functions[] = {LIST(ROW)};                                           \
        for (int i = 0; i < LENGTH(functions); i++)                                                \
            check_gradients(&functions[i]);                                                        \
    }
GRADIENT_TEST(pointwise, POINTWISE)
GRADIENT_TEST(views, VIEWS)
GRADIENT_TEST(reductions, REDUCTIONS)
GRADIENT_TEST(products, PRODUCTS)
GRADIENT_TEST(losses, LOSSES)

static ag_tensor *gradient_of(ag_tensor *output, ag_tensor *leaf) {
    ag_clear_grad(leaf);
    ag_backward(ag_sum(output, AG_ALL, false));
    return ag_grad(leaf);
}

/* Differences say nothing at a kink, so these are PyTorch's values. */
TEST(kinks_and_ties) {
    ag_tensor *x = ag_require_grad(TENSOR(0, 2, 2, -1)), *zero = ag_number(0), *two = ag_number(2);
    assert_values(gradient_of(ag_relu(x), x), 0, 1, 1, 0);
    assert_values(gradient_of(ag_abs(x), x), 0, 1, 1, -1);
    assert_values(gradient_of(ag_maximum(x, zero), x), 0.5, 1, 1, 0);
    assert_values(gradient_of(ag_clamp(x, zero, two), x), 1, 1, 1, 0);
    assert_values(gradient_of(ag_amax(x, AG_ALL, false), x), 0, 0.5, 0.5, 0);
    assert_values(gradient_of(ag_prod(x, AG_ALL, false), x), -4, 0, 0, 0);
    assert_values(gradient_of(ag_pow(x, zero), x), 0, 0, 0, 0);
    assert_values(gradient_of(ag_pow(x, two), x), 0, 4, 4, -2);
}

TEST(empty_operands) {
    ag_tensor *none = ag_require_grad(upload(zeros(SHAPE(0, 3)))),
              *row = ag_require_grad(TENSOR(1, 2, 3));
    assert_exact(gradient_of(ag_softmax(none, 0), none), zeros(SHAPE(0, 3)));
    assert_exact(gradient_of(ag_var(none, AG_DIMS(1), false), none), zeros(SHAPE(0, 3)));
    assert_values(gradient_of(ag_mul(none, row), row), 0, 0, 0);
    assert_values(gradient_of(ag_matmul(none, row), row), 0, 0, 0);
    assert_values(gradient_of(ag_slice(row, 0, 1, 1, 1), row), 0, 0, 0);
}

SUITE(CASE(pointwise), CASE(views), CASE(reductions), CASE(products), CASE(losses),
      CASE(kinks_and_ties), CASE(empty_operands))
