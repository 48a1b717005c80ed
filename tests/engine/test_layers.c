/* Models, layers and optimizers. */
#include "support/arrays.h"

static void check_uniform_within(ag_tensor *parameter, double bound) {
    double least = ag_item(ag_amin(parameter, AG_ALL, false)),
           most = ag_item(ag_amax(parameter, AG_ALL, false));
    CHECK(least >= -bound && least < -0.9 * bound && most <= bound && most > 0.9 * bound,
          "values from %g to %g do not fill a bound of %g", least, most, bound);
}

TEST(parameters_start_as_in_pytorch) {
    ag_model *model = ag_model_create(device);
    ag_linear_layer(model, "dense", 64, 300);
    ag_conv2d_layer(model, "conv", 4, 200, AG_DIMS(4, 2), &(ag_conv2d_options){.groups = 2});
    assert_int_equal(ag_model_parameter_count(model), 4);
    assert_memory_equal(ag_shape(ag_model_parameter(model, 0)).values, ((int64_t[]){300, 64}),
                        2 * sizeof(int64_t));
    assert_memory_equal(ag_shape(ag_model_parameter(model, 2)).values, ((int64_t[]){200, 2, 4, 2}),
                        4 * sizeof(int64_t));
    for (int i = 0; i < 4; i++)
        check_uniform_within(ag_model_parameter(model, i), i < 2 ? 1.0 / 8 : 1.0 / 4);
    ag_model_free(model);
}

static void set_parameter(ag_model *model, int position, ag_tensor *values) {
    ag_tensor *parameter = ag_model_parameter(model, position);
    assert_ok(ag_copy_(ag_detach(parameter), ag_view(values, ag_shape(parameter))));
}

TEST(a_conv_layer_applies_its_options) {
    ag_model *model = ag_model_create(device);
    ag_layer *layer =
        ag_conv2d_layer(model, "layer", 1, 1, AG_DIMS(1, 2), &(ag_conv2d_options){{1, 2}, {0, 1}});
    set_parameter(model, 0, TENSOR(10, 1));
    set_parameter(model, 1, TENSOR(0.5));
    assert_values(ag_forward(layer, ag_view(TENSOR(1, 2, 3, 4), AG_DIMS(1, 1, 1, 4))), 1.5, 23.5,
                  40.5);
    ag_model_free(model);
}

/* Fits y = w x + b, with the derivatives and PyTorch's update written out in doubles. */
static void check_descent(double momentum) {
    struct array x = VECTOR(-1, 0.5, 2), y = VECTOR(-1, 2, 5);
    x.shape = y.shape = SHAPE(3, 1);
    double parameters[] = {0.25, -0.5}, velocities[] = {0, 0};
    ag_model *model = ag_model_create(device);
    ag_layer *layer = ag_linear_layer(model, "layer", 1, 1);
    ag_tensor *unused = ag_model_add_parameter(model, "unused", TENSOR(7));
    for (int i = 0; i < 2; i++)
        set_parameter(model, i, TENSOR(parameters[i]));
    ag_optimizer *optimizer = ag_sgd(model, 0.1, momentum);

    for (int step = 0; step < 12; step++) {
        double rate = step < 6 ? 0.1 : 0.03, gradients[] = {0, 0};
        ag_scope_begin();
        if (step == 6)
            ag_set_learning_rate(optimizer, rate);
        ag_zero_grad(optimizer);
        ag_backward(ag_mse_loss(ag_forward(layer, upload(x)), upload(y), AG_MEAN));
        ag_step(optimizer);
        assert_ok(ag_scope_end());

        for (int i = 0; i < x.count; i++) {
            double slope = 2 * (parameters[0] * x.values[i] + parameters[1] - y.values[i]) / 3;
            gradients[0] += slope * x.values[i];
            gradients[1] += slope;
        }
        for (int i = 0; i < 2; i++) {
            velocities[i] = momentum * velocities[i] + gradients[i];
            parameters[i] -= rate * velocities[i];
        }
    }
    for (int i = 0; i < 2; i++)
        assert_close(ag_view(ag_model_parameter(model, i), AG_DIMS(1)), VECTOR(parameters[i]),
                     1e-6);
    assert_values(unused, 7);
    ag_model_free(model);
    assert_ok(ag_step(optimizer)); /* it keeps the parameters alive */
    ag_optimizer_free(optimizer);
}

TEST(plain_descent) { check_descent(0); }
TEST(descent_with_momentum) { check_descent(0.9); }

TEST(bad_settings_are_named_and_add_nothing) {
    ag_model *model = ag_model_create(device);
    assert_rejected(ag_linear_layer(model, "dense", -1, 2), "negative");
    assert_rejected(
        ag_conv2d_layer(model, "conv", 3, 4, AG_DIMS(3), &(ag_conv2d_options){.groups = 2}),
        "groups");
    assert_rejected(ag_conv2d_layer(model, "conv", 3, 4, AG_DIMS(0), NULL), "window");
    assert_fails(ag_linear_layer(model, "dense", 1 << 24, 1 << 24), AG_OUT_OF_MEMORY,
                 "[16777216, 16777216]");
    assert_rejected(ag_model_add_parameter(model, "extra", TENSOR_OF(AG_INT32, 1)), "int32");
    assert_rejected(ag_model_parameter(model, 0), "no parameter 0 among 0");
    assert_rejected(ag_sgd(model, -1, 0), "learning rate");
    assert_rejected(ag_sgd(model, 1, NAN), "momentum");
    ag_model_free(model);
}

SUITE(CASE(parameters_start_as_in_pytorch), CASE(a_conv_layer_applies_its_options),
      CASE(plain_descent), CASE(descent_with_momentum),
      CASE(bad_settings_are_named_and_add_nothing))
