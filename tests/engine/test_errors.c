/* A bad call gives one line that names its cause, and scopes carry the failure. */
#include "support/arrays.h"

#include "autograd/tensor.h"
#include "ops/vision/pooling.h"

#include <string.h>

#define ZEROS(...) ag_zeros(device, AG_FLOAT32, AG_DIMS(__VA_ARGS__))
#define INTEGERS(...) ag_zeros(device, AG_INT64, AG_DIMS(__VA_ARGS__))

TEST(shapes_that_do_not_fit) {
    assert_rejected(ag_add(ZEROS(2, 3), ZEROS(4)), "add: the shapes [2, 3] and [4]");
    assert_rejected(ag_add_(ZEROS(3), ZEROS(2, 3)),
                    "[2, 3] cannot be written to a tensor of shape [3]");
    assert_rejected(ag_copy_(ZEROS(3), ZEROS(2)), "[2] cannot be written");
    assert_rejected(ag_matmul(ZEROS(2, 3), ZEROS(4, 5)), "matmul: the shapes [2, 3] and [4, 5]");
    assert_rejected(ag_matmul(ZEROS(2, 1, 1), ZEROS(3, 1, 1)), "[2] and [3]");
    assert_rejected(ag_matmul(ag_select(ZEROS(1), 0, 0), ZEROS(1)), "[] and [1]");
    assert_rejected(ag_linear(ZEROS(2, 3), ZEROS(3, 2), NULL), "weight of shape [3, 2]");
    assert_rejected(ag_linear(ZEROS(2, 3), ZEROS(4, 3), ZEROS(3)), "bias of shape [3]");
    assert_rejected(ag_view(ZEROS(2, 3), AG_DIMS(4, -1)), "[4, -1]");
    assert_rejected(ag_reshape(ZEROS(2, 3), AG_DIMS(-1, -1)), "[-1, -1]");
    assert_rejected(ag_view(ag_transpose(ZEROS(2, 3), 0, 1), AG_DIMS(6)), "use reshape");
    assert_rejected(ag_expand(ZEROS(2, 3), AG_DIMS(3)), "[2, 3] cannot be broadcast to [3]");
    assert_rejected(ag_add_(ag_expand(ZEROS(1), AG_DIMS(3)), ZEROS(3)), "share memory");
    assert_rejected(ag_mse_loss(ZEROS(3, 1), ZEROS(3), AG_MEAN), "target of shape [3]");
    assert_rejected(ag_nll_loss(ZEROS(4, 3), INTEGERS(3), AG_MEAN), "target of shape [3]");
    assert_rejected(ag_index_select(ag_select(ZEROS(1), 0, 0), 0, INTEGERS(3)), "does not fit");
    assert_rejected(ag_item(ZEROS(2)), "[2]");
    assert_rejected(ag_read(ZEROS(2), (float[3]){0}, 12), "8 bytes, not 12");
}

TEST(windows_that_do_not_fit) {
    ag_tensor *image = ZEROS(1, 4, 5, 5), *weight = ZEROS(2, 4, 3, 3);
    assert_rejected(ag_conv2d(ZEROS(5, 5), weight, NULL, NULL), "not [5, 5]");
    assert_rejected(ag_conv2d(image, ZEROS(2, 3, 3, 3), NULL, NULL),
                    "weight of shape [2, 3, 3, 3]");
    assert_rejected(ag_conv2d(image, ZEROS(2), NULL, NULL), "weight of shape [2]");
    assert_rejected(ag_conv2d(image, weight, ZEROS(3), NULL), "bias of shape [3]");
    assert_rejected(ag_conv2d(image, ZEROS(2, 4, 6, 3), NULL, NULL),
                    "size 6, stride 1, padding 0 and dilation 1 does not fit 5");
    assert_rejected(ag_conv2d(image, weight, NULL, &(ag_conv2d_options){.groups = 3}), "3 groups");
    assert_rejected(ag_conv2d(image, weight, NULL, &(ag_conv2d_options){.stride = {-1, 1}}),
                    "stride -1");
    assert_rejected(ag_conv2d(image, weight, NULL, &(ag_conv2d_options){.padding = {0, INT32_MAX}}),
                    "padding 2147483647");
    assert_rejected(ag_max_pool2d(image, AG_DIMS(0), NULL), "size 0");
    assert_rejected(ag_max_pool2d(image, AG_DIMS(1, 2, 3), NULL), "one size or two");
    assert_rejected(ag_max_pool2d(image, AG_DIMS(2), &(ag_pool2d_options){.padding = {2, 0}}),
                    "half of the window");
    assert_rejected(ag_avg_pool2d(image, AG_DIMS(2), &(ag_pool2d_options){.dilation = {2, 2}}),
                    "no dilation");
    assert_rejected(ag_dropout2d(ZEROS(3), 0.5, true), "not [3]");
}

TEST(dimensions_and_positions_out_of_range) {
    ag_tensor *x = ZEROS(2, 3);
    assert_rejected(ag_sum(x, AG_DIMS(2), false), "dimension 2 is outside the range -2 to 1");
    assert_rejected(ag_sum(x, AG_DIMS((int64_t)1 << 32), false), "outside the range");
    assert_rejected(ag_amax(x, AG_DIMS(1, -1), false), "dimension 1 is listed twice");
    assert_rejected(ag_softmax(x, -3), "dimension -3");
    assert_rejected(ag_transpose(x, 0, INT32_MIN), "outside the range");
    assert_rejected(ag_permute(x, AG_DIMS(0)), "lists 1 dimensions");
    assert_rejected(ag_permute(x, AG_DIMS(0, 0)), "twice");
    assert_rejected(ag_unsqueeze(x, 3), "dimension 3");
    assert_rejected(ag_squeeze(x, 2), "dimension 2");
    assert_rejected(ag_size(x, 2), "dimension 2");
    assert_rejected(ag_select(x, 1, 3), "position 3 is outside a dimension of size 3");
    assert_rejected(ag_slice(x, 0, 0, 1, 0), "step");
}

TEST(dtypes_and_values_that_do_not_fit) {
    assert_rejected(ag_matmul(ZEROS(2), INTEGERS(2)), "float32 and int64");
    assert_rejected(ag_add_(INTEGERS(2), ag_number(0.5)),
                    "float32 result cannot be written to a tensor of int64");
    assert_rejected(ag_sub(ZEROS(2), TENSOR_OF(AG_BOOL, 1, 0)), "bool");
    assert_rejected(ag_mean(INTEGERS(2), AG_ALL, false), "int64");
    assert_rejected(ag_softmax(INTEGERS(2), 0), "int64");
    assert_rejected(ag_max_pool2d(INTEGERS(1, 1, 2, 2), AG_DIMS(2), NULL), "int64");
    assert_rejected(ag_where(ZEROS(2), ZEROS(2), ZEROS(2)), "must be bool");
    assert_rejected(ag_cross_entropy(ZEROS(2, 3), ZEROS(2), AG_MEAN), "class numbers");
    assert_rejected(ag_zeros(device, (ag_dtype)99, AG_DIMS(1)), "99 is not a dtype");
    assert_rejected(ag_cast(ZEROS(1), (ag_dtype)99), "99 is not a dtype");
    assert_rejected(ag_arange(device, (ag_dtype)99, 1), "99 is not a dtype");
    assert_rejected(ag_autocast((ag_dtype)99), "must be float16, bfloat16 or float32");
    assert_rejected(ag_l1_loss(ZEROS(1), ZEROS(1), (ag_reduction)3), "3 is not a reduction");
    assert_rejected(ag_full(device, AG_UINT8, AG_DIMS(1), 256), "does not fit uint8");
    assert_rejected(ag_fill_(INTEGERS(1), NAN), "does not fit int64");
    assert_rejected(ag_dropout(ZEROS(1), 1.5, true), "1.5");
    assert_rejected(ag_randint(device, AG_DIMS(1), 3, 3), "[3, 3)");
    assert_rejected(ag_add(ag_number(1), ag_number(2)), "must be a tensor");
    assert_rejected(ag_sum(ag_number(1), AG_ALL, false), "given a number");
    assert_rejected(ag_device_statistic(device, (ag_statistic)99), "99");
}

TEST(spatial_settings_that_do_not_fit) {
    ag_tensor *line = ZEROS(1, 4, 5), *image = ZEROS(1, 4, 5, 5), *grid = ZEROS(1, 2, 2, 2);
    const ag_conv_options padded = {.stride = {2}, .output_padding = {2}};
    assert_rejected(ag_conv1d(image, ZEROS(2, 4, 3), NULL, NULL), "[batch, channels, length]");
    assert_rejected(ag_conv1d(line, ZEROS(2, 4, 3), NULL, &padded), "only a transposed");
    assert_rejected(ag_conv3d(ZEROS(1, 4, 2, 5, 5), ZEROS(2, 3, 1, 1, 1), NULL, NULL),
                    "[1, 4, 2, 5, 5] does not fit a weight of shape [2, 3, 1, 1, 1]");
    assert_rejected(ag_conv3d(ZEROS(1, 4, 2, 5, 5), ZEROS(2, 4, 3, 1, 1), NULL, NULL),
                    "does not fit 2 elements");
    assert_rejected(ag_conv_transpose1d(line, ZEROS(2, 4, 3), NULL, NULL),
                    "weight of shape [2, 4, 3]");
    assert_rejected(ag_conv_transpose1d(line, ZEROS(4, 2, 3), ZEROS(4), NULL), "bias of shape [4]");
    assert_rejected(ag_conv_transpose1d(line, ZEROS(4, 2, 3), NULL, &padded), "from 0 to 1, not 2");
    assert_rejected(
        ag_conv_transpose1d(line, ZEROS(4, 2, 3), NULL, &(ag_conv_options){.padding = {4}}),
        "leaves no output");
    assert_rejected(ag_max_pool1d(line, AG_DIMS(6), NULL), "does not fit 5 elements");
    assert_rejected(ag_avg_pool3d(image, AG_DIMS(2), NULL), "depth, height, width");
    assert_rejected(ag_adaptive_avg_pool2d(image, AG_DIMS(1, 2, 3)), "one size or two");
    assert_rejected(ag_adaptive_max_pool2d(image, AG_DIMS(0)), "cannot be pooled");
    assert_rejected(ag_interpolate(ZEROS(5, 5), AG_DIMS(2), NULL), "3 to 5 dimensions");
    assert_rejected(ag_interpolate(image, AG_DIMS(0, 2), NULL), "to [1, 4, 0, 2]");
    assert_rejected(ag_interpolate(image, AG_DIMS(2), &(ag_interpolate_options){.antialias = true}),
                    "need AG_LINEAR");
    assert_rejected(ag_interpolate(image, AG_DIMS(2), &(ag_interpolate_options){9}),
                    "9 is not a mode");
    assert_rejected(ag_grid_sample(image, line, AG_LINEAR, AG_GRID_ZEROS, false),
                    "grid of shape [1, 4, 5]");
    assert_rejected(ag_grid_sample(image, grid, AG_NEAREST_EXACT, AG_GRID_ZEROS, false),
                    "only for ag_interpolate");
    assert_rejected(ag_grid_sample(image, grid, AG_LINEAR, 3, false), "3 is not");
}

TEST(reorderings_that_do_not_fit) {
    ag_tensor *x = ZEROS(2, 3);
    assert_rejected(ag_pad(x, AG_DIMS(1, 1, 1), AG_PAD_CONSTANT, 0), "must be pairs");
    assert_rejected(ag_pad(x, AG_DIMS(1, 1, 1, 1, 1, 1), AG_PAD_CONSTANT, 0), "4 numbers at most");
    assert_rejected(ag_pad(x, AG_DIMS(-2, -2), AG_PAD_CONSTANT, 0), "by -2 and -2");
    assert_rejected(ag_pad(x, AG_DIMS(INT64_MAX, 1), AG_PAD_CONSTANT, 0), "cannot be padded");
    assert_rejected(ag_pad(x, AG_DIMS(3, 0), AG_PAD_REFLECT, 0), "by 3 and 0");
    assert_rejected(ag_pad(x, AG_DIMS(0, 4), AG_PAD_CIRCULAR, 0), "by 0 and 4");
    assert_rejected(ag_pad(x, AG_DIMS(1, 1), 4, 0), "4 is not a mode");
    assert_rejected(ag_topk(x, 4, 1, true).indices, "k must be from 0 to 3, not 4");
    assert_rejected(ag_kthvalue(x, 0, 1, false).values, "k must be from 1 to 3, not 0");
    assert_rejected(ag_median(ZEROS(0), 0, false).values, "has no elements");
    assert_rejected(ag_sort(x, 2, false).values, "dimension 2 is outside");
    assert_rejected(ag_cummax(ag_sum(x, AG_ALL, false), 0).values, "must have a dimension");
    assert_rejected(ag_logcumsumexp(INTEGERS(3), 0), "not int64");
    assert_rejected(ag_scatter(x, 1, INTEGERS(2, 2), x), "the shape [2, 2], not [2, 3]");
    assert_rejected(ag_scatter(x, 1, INTEGERS(3, 2), ag_number(1)), "index of shape [3, 2]");
    assert_rejected(ag_scatter_add(x, 1, x, x), "an index cannot be float32");
    assert_rejected(ag_scatter_add(x, 1, ag_integer(0), x), "only the source may be a number");
    assert_rejected(ag_index_add(x, 0, INTEGERS(1), x), "the shape [1, 3], not [2, 3]");
    assert_rejected(ag_stack(AG_TENSORS(x, ZEROS(2, 4)), 0), "part 1 does not fit");
    assert_rejected(ag_roll(x, 1, -3), "dimension -3 is outside");
    assert_rejected(ag_tril(ZEROS(3), 0), "two dimensions or more");
    assert_rejected(ag_glu(x, 1), "must be even");
    assert_rejected(ag_prelu(x, ZEROS(2)), "weight of shape [2]");
    assert_rejected(ag_softshrink(x, -1), "0 or more");
    assert_rejected(ag_remainder(INTEGERS(2), ag_integer(0)), "divided by zero");
}

TEST(huge_and_malformed_shapes) {
    const int64_t huge = (int64_t)1 << 40;
    ag_tensor *column = ag_expand(ZEROS(1, 1), AG_DIMS(huge, 1)), *row = ag_transpose(column, 0, 1);
    assert_rejected(ZEROS(2, -1), "-1 is not a valid size");
    assert_rejected(ZEROS(huge, huge), "too many elements");
    assert_rejected(ZEROS(0, huge, huge), "too many elements");
    assert_rejected(ag_expand(column, AG_DIMS(-1, huge)), "cannot be broadcast");
    assert_rejected(ag_zeros(device, AG_FLOAT32, (ag_dims){17, (int64_t[17]){0}}), "not 17");
    assert_rejected(ag_zeros(device, AG_FLOAT32, (ag_dims){-1, NULL}), "not -1");
    assert_fails(ZEROS(huge, 1024), AG_OUT_OF_MEMORY, "[1099511627776, 1024]");
    assert_rejected(ag_add(column, row), "1099511627776, 1099511627776] has too many elements");
    assert_rejected(ag_matmul(column, row), "1099511627776, 1099511627776] has too many elements");
    ag_tensor *weights = ag_full(device, AG_FLOAT32, AG_DIMS(2, 3), 1);
    assert_rejected(ag_multinomial(weights, INT64_MAX, true), "too many elements");
}

/* Only PyTorch can ask for these: the C API's settings are ints. */
TEST(windows_whose_arithmetic_would_overflow) {
    const struct view *input = &ZEROS(1, 9)->view, *samples = &ZEROS(1)->view, *positions;
    const struct pooling poolings[] = {
        {WINDOWS_SLIDE, 1, {{.size = 3, .stride = 1, .padding = INT64_MIN, .dilation = 1}}},
        {WINDOWS_FRACTIONAL, 1, {{.size = INT64_MIN, .outputs = 2, .samples = samples}}},
    };
    for (int i = 0; i < LENGTH(poolings); i++) {
        struct frame frame;
        frame_open(&frame, "pool");
        op_max_pool(&frame, input, &poolings[i], &positions);
        check_failure(frame_close(&frame), AG_INVALID_ARGUMENT, "not fit 9 elements", __FILE__,
                      __LINE__);
    }
}

TEST(null_arguments) {
    assert_rejected(ag_add(ZEROS(1), NULL), "NULL was passed to add");
    assert_rejected(ag_zeros(NULL, AG_FLOAT32, AG_SCALAR), "as the device");
    assert_rejected(ag_from_data(device, AG_FLOAT32, AG_DIMS(1), NULL), "data is NULL");
    assert_rejected(ag_read(ZEROS(1), NULL, 4), "destination is NULL");
    assert_rejected(ag_print(ZEROS(1), NULL), "as the file");
    assert_rejected(ag_to(ZEROS(1), NULL), "as the device");
    assert_rejected(ag_rank(NULL), "NULL was passed to rank");
    assert_rejected(ag_backward(NULL), "NULL was passed to backward");
    assert_rejected(ag_forward(NULL, ZEROS(1)), "as the layer");
    assert_rejected(ag_step(NULL), "as the optimizer");
    assert_rejected(ag_wait(NULL), "as the device");
    assert_rejected(ag_device_open(NULL), "as the name");
    assert_int_equal(ag_doctor(false, NULL), AG_INVALID_ARGUMENT);
}

TEST(devices_that_do_not_exist) {
    assert_rejected(ag_device_open("tpu"), "'tpu' is not a device");
    assert_rejected(ag_device_open("vulkan:"), "'vulkan:' is not a device");
    assert_rejected(ag_device_open("cpu,cpu"), "'cpu,cpu' is not a device");
    assert_rejected(ag_device_open("cpu:-1"), "'cpu:-1' is not a device");
    assert_fails(ag_device_open("cpu:1"), AG_UNAVAILABLE, "cpu:1");
    assert_ptr_equal(ag_device_open(ag_device_name(device)), device);
}

TEST(tensors_on_different_devices) {
    if (on_cpu())
        skip(); /* there is no second device to be sure of */
    ag_tensor *here = ZEROS(1, 1, 1, 1), *there = ag_to(here, ag_device_open("cpu"));
    char both[64];
    snprintf(both, sizeof both, "different devices, %s and cpu", ag_device_name(device));
    assert_rejected(ag_add(here, there), both);
    assert_rejected(ag_mul_(here, there), both);
    assert_rejected(ag_matmul(here, there), both);
    assert_rejected(ag_conv2d(here, there, NULL, NULL), both);
    assert_rejected(ag_linear(ZEROS(1), ZEROS(1, 1), ag_view(there, AG_DIMS(1))), both);
    assert_rejected(ag_mse_loss(here, there, AG_SUM), both);
    assert_rejected(ag_nll_loss(here, ag_cast(ag_select(there, 0, 0), AG_INT64), AG_SUM), both);
}

TEST(the_default_device_can_be_changed_but_not_to_null) {
    ag_device *cpu = ag_device_open("cpu");
    assert_ok(ag_set_default_device(cpu));
    assert_rejected(ag_set_default_device(NULL), "the device");
    assert_ptr_equal(ag_default_device(), cpu);
    assert_ok(ag_set_default_device(device));
    assert_ptr_equal(ag_default_device(), device);
}

TEST(the_first_failure_sticks_to_its_scope) {
    ag_tensor *x = TENSOR(1, 2);
    ag_scope_begin();
    assert_null(ag_add(x, ZEROS(3)));
    assert_null(ag_softmax(x, 5));
    assert_int_equal(ag_fill_(x, 0), AG_INVALID_ARGUMENT);
    assert_true(isnan(ag_item(x)));
    assert_rejected(ag_neg(x), "[2] and [3]"); /* an inner scope starts out failed */
    assert_int_equal(ag_scope_end(), AG_INVALID_ARGUMENT);
    assert_non_null(strstr(ag_error_message(), "[2] and [3]"));
    assert_values(x, 1, 2);
}

TEST(scopes_nested_too_deeply_fail_and_unwind) {
    enum { DEPTH = 100 };
    for (int i = 0; i < DEPTH; i++)
        ag_scope_begin();
    assert_rejected(ZEROS(1), "64 deep");
    for (int i = 0; i < DEPTH; i++)
        ag_scope_end();
    assert_values(TENSOR(1), 1);
}

TEST(outside_a_scope_null_carries_the_earlier_message) {
    assert_ok(ag_scope_end());
    ag_tensor *x = TENSOR(1, 2);
    assert_null(ag_relu(ag_neg(ag_softmax(x, 5))));
    assert_non_null(strstr(ag_error_message(), "softmax: dimension 5"));
    assert_exact(x, VECTOR(1, 2));
    ag_release(x);
    assert_int_equal(ag_no_grad(), AG_INVALID_ARGUMENT);
    assert_int_equal(ag_scope_end(), AG_INVALID_ARGUMENT);
    ag_scope_begin();
}

SUITE(CASE(shapes_that_do_not_fit), CASE(windows_that_do_not_fit),
      CASE(spatial_settings_that_do_not_fit), CASE(reorderings_that_do_not_fit),
      CASE(dimensions_and_positions_out_of_range), CASE(dtypes_and_values_that_do_not_fit),
      CASE(huge_and_malformed_shapes), CASE(windows_whose_arithmetic_would_overflow),
      CASE(null_arguments), CASE(devices_that_do_not_exist), CASE(tensors_on_different_devices),
      CASE(the_default_device_can_be_changed_but_not_to_null),
      CASE(the_first_failure_sticks_to_its_scope), CASE(scopes_nested_too_deeply_fail_and_unwind),
      CASE(outside_a_scope_null_carries_the_earlier_message))
