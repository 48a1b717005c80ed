/* Softmax and the losses. */
#include "support/arrays.h"

static const double tolerance = 3e-6;

static struct array log_softmax_of(struct array x, int dimension) {
    int64_t length = x.shape.sizes[dimension], stride = 1;
    for (int d = dimension + 1; d < x.shape.rank; d++)
        stride *= x.shape.sizes[d];
    struct array result = zeros(x.shape);
    for (int64_t row = 0; row * length < x.count; row++) {
        int64_t first = row / stride * stride * length + row % stride;
        double total = 0;
        for (int64_t i = 0; i < length; i++)
            total += exp(x.values[first + i * stride]);
        for (int64_t i = 0; i < length; i++)
            result.values[first + i * stride] = x.values[first + i * stride] - log(total);
    }
    return result;
}

TEST(softmax_along_any_dimension) {
    static const struct {
        struct shape shape;
        int dimension;
        enum placement placement;
    } cases[] = {
        {{2, {64, 10}}, 1},
        {{3, {3, 5, 4}}, 0, STRIDED},
        {{3, {3, 5, 4}}, 1, TRANSPOSED},
        {{3, {3, 5, 4}}, 2, BROADCAST},
        {{2, {2, 50257}}, 1, OFFSET},
        {{2, {3000, 8}}, 0},
        {{2, {4, 1}}, 1},
        {{2, {0, 3}}, 0},
        {{2, {0, 3}}, 1},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        name_case("case %d", i);
        struct array x = random_reals(cases[i].shape, -5, 5);
        ag_tensor *input = place(x, AG_FLOAT32, cases[i].placement);
        struct array expected = log_softmax_of(x, cases[i].dimension);
        assert_close(ag_log_softmax(input, cases[i].dimension - x.shape.rank), expected, tolerance);
        /* Through a logarithm, so that small probabilities are held to their own size. */
        assert_close(ag_log(ag_softmax(input, cases[i].dimension)), expected, tolerance);
    }
    assert_values(ag_softmax(ag_select(TENSOR(5), 0, 0), 0), 1);
}

TEST(softmax_of_extreme_scores) {
    ag_tensor *x = ag_view(TENSOR(1e4, 1e4, -1e4, 0, -INFINITY, 3, -INFINITY, -INFINITY, NAN, 1),
                           AG_DIMS(5, 2));
    assert_values(ag_softmax(x, 1), 0.5, 0.5, 0, 1, 0, 1, NAN, NAN, NAN, NAN);
    assert_values(ag_log_softmax(ag_slice(x, 0, 1, 3, 1), 1), -1e4, 0, -INFINITY, 0);
}

typedef ag_tensor *loss_function(ag_tensor *, ag_tensor *, ag_reduction);

static void check_loss(loss_function *loss, ag_tensor *input, ag_tensor *target,
                       struct array losses) {
    struct array total = zeros((struct shape){0});
    for (int64_t i = 0; i < losses.count; i++)
        total.values[0] += losses.values[i];
    assert_close(loss(input, target, AG_NO_REDUCTION), losses, tolerance);
    assert_close(loss(input, target, AG_SUM), total, tolerance);
    total.values[0] /= (double)losses.count;
    assert_close(loss(input, target, AG_MEAN), total, tolerance);
}

TEST(class_losses) {
    enum { CLASSES = 7 };
    static const struct {
        struct shape input, target;
        ag_dtype dtype;
        enum placement placement;
    } cases[] = {
        {{2, {33, CLASSES}}, {1, {33}}, AG_INT64},
        {{1, {CLASSES}}, {0}, AG_INT32, STRIDED},
        {{4, {2, CLASSES, 3, 4}}, {3, {2, 3, 4}}, AG_UINT8, TRANSPOSED},
        {{2, {5, CLASSES}}, {1, {5}}, AG_INT64, BROADCAST},
        {{2, {0, CLASSES}}, {1, {0}}, AG_INT64},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        name_case("case %d", i);
        struct array x = random_reals(cases[i].input, -4, 4);
        struct array labels = random_integers(cases[i].target, 0, CLASSES - 1);
        ag_tensor *input = place(x, AG_FLOAT32, cases[i].placement);
        ag_tensor *target = place(labels, cases[i].dtype, cases[i].placement);
        struct array logarithms = log_softmax_of(x, x.shape.rank > 1);
        struct array picked = zeros(labels.shape), entropies = zeros(labels.shape);
        int64_t area = x.shape.rank == 4 ? x.shape.sizes[2] * x.shape.sizes[3] : 1;
        for (int64_t k = 0; k < labels.count; k++) {
            int64_t position = (k / area * CLASSES + (int64_t)labels.values[k]) * area + k % area;
            picked.values[k] = -x.values[position];
            entropies.values[k] = -logarithms.values[position];
        }
        check_loss(ag_nll_loss, input, target, picked);
        check_loss(ag_cross_entropy, input, target, entropies);
    }
}

TEST(a_masked_class_does_not_spoil_the_loss) {
    ag_tensor *scores = ag_require_grad(TENSOR(-INFINITY, 2));
    ag_tensor *loss = ag_cross_entropy(scores, ag_ones(device, AG_INT64, AG_SCALAR), AG_MEAN);
    ag_backward(loss);
    assert_values(loss, 0);
    assert_values(ag_grad(scores), 0, 0);
}

TEST(distance_losses) {
    static const struct shape shapes[] = {{2, {6, 5}}, {0}, {2, {0, 2}}, {2, {3, 4}}};
    for (int i = 0; i < LENGTH(shapes); i++) {
        name_case("shape %d", i);
        struct array x = random_reals(shapes[i], -6, 6), y = random_reals(shapes[i], 0, 1);
        ag_tensor *input = place(x, AG_FLOAT32, i), *target = place(y, AG_FLOAT32, i + 1);
        struct array squares = zeros(x.shape), distances = zeros(x.shape),
                     entropies = zeros(x.shape);
        for (int64_t k = 0; k < x.count; k++) {
            double probability = 1 / (1 + exp(-x.values[k]));
            distances.values[k] = fabs(x.values[k] - y.values[k]);
            squares.values[k] = pow(distances.values[k], 2);
            entropies.values[k] =
                -y.values[k] * log(probability) - (1 - y.values[k]) * log(1 - probability);
        }
        check_loss(ag_mse_loss, input, target, squares);
        check_loss(ag_l1_loss, input, target, distances);
        check_loss(ag_binary_cross_entropy_with_logits, input, target, entropies);
    }
    assert_values(ag_binary_cross_entropy_with_logits(TENSOR(500, -500, 500), TENSOR(0, 1, 1),
                                                      AG_NO_REDUCTION),
                  500, 500, 0);
}

SUITE(CASE(softmax_along_any_dimension), CASE(softmax_of_extreme_scores), CASE(class_losses),
      CASE(a_masked_class_does_not_spoil_the_loss), CASE(distance_losses))
