/* What makes the engine fast, shown by counting and never by timing. */
#include "support/arrays.h"

#include "autograd/tensor.h"
#include "ops/core/creation.h"
#include "ops/core/operand_packing.h"
#include "routes/routes.h"

enum { MEBIBYTE = 1 << 20 };

static ag_tensor *ones(int64_t rows, int64_t columns) {
    return ag_ones(device, AG_FLOAT32, AG_DIMS(rows, columns));
}

static ag_tensor *chain(ag_tensor *x) {
    ag_tensor *y = ag_relu(ag_add(ag_mul(x, ag_number(2)), ag_number(1)));
    return ag_abs(ag_sub(ag_mul(ag_tanh(ag_neg(y)), x), ag_number(3)));
}

static ag_tensor *summed_chain(ag_tensor *x) { return ag_sum(chain(x), AG_ALL, false); }

/* The peak only ever rises, so this comes first, with the largest tensor so far. */
TEST(a_chain_and_its_sum_write_no_temporary) {
    ag_tensor *x = ones(1024, 1024);
    assert_in_range(statistic(AG_PEAK_DEVICE_BYTES), 4 * MEBIBYTE, 5 * MEBIBYTE);
    assert_in_range(statistic_growth(AG_PEAK_DEVICE_BYTES, summed_chain, x), 1, MEBIBYTE / 16);
    assert_in_range(statistic_growth(AG_KERNELS, summed_chain, x), 1,
                    2); /* partial sums take a second */
    assert_int_equal(statistic_growth(AG_KERNELS, chain, x), 1);

    assert_ok(stream_set_fusion(device->stream, false));
    int64_t peak = statistic_growth(AG_PEAK_DEVICE_BYTES, summed_chain, x),
            kernels = statistic_growth(AG_KERNELS, chain, x);
    assert_ok(stream_set_fusion(device->stream, true));
    assert_true(peak >= (int64_t)4 * MEBIBYTE);
    assert_int_equal(kernels, 8);
}

static ag_tensor *wide_sum_of_product(ag_tensor *x) {
    return ag_sum(ag_cast(ag_matmul(x, ag_transpose(x, 0, 1)), AG_FLOAT32), AG_ALL, false);
}

TEST(a_product_is_not_stored_wider_for_its_sum) {
    ag_tensor *x = ag_ones(device, AG_FLOAT16, AG_DIMS(1024, 8));
    assert_ok(stream_set_memory_limit(device->stream, stream_memory_bytes(device->stream)));
    assert_in_range(statistic_growth(AG_PEAK_DEVICE_BYTES, wide_sum_of_product, x), 2 * MEBIBYTE,
                    3 * MEBIBYTE);
}

static ag_tensor *softmax(ag_tensor *x) { return ag_softmax(ag_mul(x, ag_number(0.125)), 1); }
static ag_tensor *dense(ag_tensor *x) { return ag_relu(ag_linear(x, x, ag_select(x, 0, 0))); }

static ag_tensor *convolved(ag_tensor *x) {
    ag_tensor *images = ag_view(x, AG_DIMS(4, 4, 8, 8));
    return ag_relu(ag_conv2d(images, images, ag_slice(ag_select(x, 0, 0), 0, 0, 4, 1),
                             &(ag_conv2d_options){.padding = {1, 1}}));
}

TEST(softmax_is_one_kernel) {
    assert_int_equal(statistic_growth(AG_KERNELS, softmax, ones(64, 100)), 1);
}

TEST(maps_after_a_product_cost_no_kernel) {
    assert_int_equal(statistic_growth(AG_KERNELS, dense, ones(32, 32)), 1);
    assert_int_equal(statistic_growth(AG_KERNELS, convolved, ones(32, 32)), 1);
}

static ag_tensor *unread_products(ag_tensor *x) {
    for (int i = 0; i < 100; i++)
        ag_matmul(x, x);
    return NULL;
}

TEST(an_unread_product_still_runs) {
    assert_int_equal(statistic_growth(AG_KERNELS, unread_products, ones(32, 32)), 100);
}

/* An optimizer's step, over tensors of different lengths. */
TEST(one_update_of_many_tensors_shares_kernels) {
    enum { TENSORS = 40 };
    ag_tensor *tensors[TENSORS], *sums[TENSORS];
    for (int i = 0; i < TENSORS; i++)
        tensors[i] = ones(1, 3 + 122 * i);
    int64_t before = statistic(AG_KERNELS);
    ag_scope_begin();
    for (int i = 0; i < TENSORS; i++) {
        ag_add_(tensors[i], ag_number(i));
        sums[i] = ag_keep(ag_sum(tensors[i], AG_ALL, false));
    }
    assert_ok(ag_scope_end());
    int64_t kernels = statistic(AG_KERNELS) - before;
    bool multi_tensor = stream_backend(device->stream)->capabilities & CAN(MULTI_TENSOR);
    assert_in_range(kernels, 1, multi_tensor ? TENSORS / 4 : TENSORS);
    for (int i = 0; i < TENSORS; i++) {
        assert_values(sums[i], (1 + i) * (3 + 122 * i));
        assert_values(ag_amin(tensors[i], AG_ALL, false), 1 + i);
        ag_release(sums[i]);
    }
}

static ag_tensor *summed_transposition(ag_tensor *x) {
    return ag_sum(ag_contiguous(ag_transpose(x, 0, 1)), AG_DIMS(1), false);
}

TEST(only_a_small_transposition_joins_a_sum) {
    assert_int_equal(statistic_growth(AG_KERNELS, summed_transposition, ones(64, 64)), 1);
    assert_int_equal(statistic_growth(AG_KERNELS, summed_transposition, ones(512, 512)), 2);
}

static ag_tensor *rotated(ag_tensor *x) {
    int64_t width = ag_size(x, 1);
    ag_tensor *turned = ag_cat(
        AG_TENSORS(ag_neg(ag_slice(x, 1, width / 2, width, 1)), ag_slice(x, 1, 0, width / 2, 1)),
        1);
    return ag_add(ag_mul(x, ag_number(10)), turned);
}

TEST(a_rotary_embedding_is_one_kernel) {
    assert_int_equal(statistic_growth(AG_KERNELS, rotated, ones(4096, 128)), 1);
    assert_values(rotated(ag_view(TENSOR(1, 2, 3, 4), AG_DIMS(1, 4))), 7, 16, 31, 42);
}

static ag_tensor *less_a_column(ag_tensor *x) { return ag_sub(x, ag_exp(ag_slice(x, 1, 0, 1, 1))); }
static ag_tensor *less_a_fill(ag_tensor *x) { return ag_sub(x, ones(1, 1)); }

TEST(a_broadcast_map_is_recomputed_only_where_that_is_cheap) {
    assert_int_equal(statistic_growth(AG_KERNELS, less_a_column, ones(32, 32)), 1);
    assert_int_equal(statistic_growth(AG_KERNELS, less_a_column, ones(1024, 1024)), 2);
    assert_int_equal(statistic_growth(AG_KERNELS, less_a_fill, ones(1024, 1024)), 1);
}

static ag_tensor *views(ag_tensor *x) {
    return ag_select(ag_transpose(ag_reshape(x, AG_DIMS(2, -1)), 0, 1), 0, 1);
}

TEST(views_cost_nothing) {
    assert_int_equal(statistic_growth(AG_KERNELS, views, ones(4, 4)), 0);
    assert_int_equal(statistic_growth(AG_ALLOCATED_BYTES, views, ones(4, 4)), 0);
}

struct network {
    ag_model *model;
    ag_layer *conv1, *conv2, *dense1, *dense2;
    ag_optimizer *optimizer;
    struct array images, labels;
};

static struct network mnist_network(void) {
    ag_seed(1);
    restart_draws();
    struct network network = {ag_model_create(device)};
    network.conv1 = ag_conv2d_layer(network.model, "conv1", 1, 10, AG_DIMS(5), NULL);
    network.conv2 = ag_conv2d_layer(network.model, "conv2", 10, 20, AG_DIMS(5), NULL);
    network.dense1 = ag_linear_layer(network.model, "dense1", 320, 50);
    network.dense2 = ag_linear_layer(network.model, "dense2", 50, 10);
    network.optimizer = ag_sgd(network.model, 0.01, 0.5);
    network.images = random_reals(SHAPE(64, 1, 28, 28), -1, 1);
    network.labels = random_integers(SHAPE(64), 0, 9);
    assert_ok(ag_wait(device));
    return network;
}

static void train(const struct network *network, int steps) {
    for (int step = 0; step < steps; step++) {
        ag_scope_begin();
        ag_zero_grad(network->optimizer);
        ag_tensor *x = ag_forward(network->conv1, upload(network->images));
        x = ag_relu(ag_max_pool2d(x, AG_DIMS(2), NULL));
        x = ag_dropout2d(ag_forward(network->conv2, x), 0.5, true);
        x = ag_view(ag_relu(ag_max_pool2d(x, AG_DIMS(2), NULL)), AG_DIMS(-1, 320));
        x = ag_dropout(ag_relu(ag_forward(network->dense1, x)), 0.5, true);
        x = ag_log_softmax(ag_forward(network->dense2, x), 1);
        ag_backward(ag_nll_loss(x, place(network->labels, AG_INT64, CONTIGUOUS), AG_MEAN));
        ag_step(network->optimizer);
        assert_ok(ag_scope_end());
    }
    assert_ok(ag_wait(device));
}

static void free_network(const struct network *network) {
    ag_optimizer_free(network->optimizer);
    ag_model_free(network->model);
}

TEST(training_settles_into_few_kernels_and_nothing_new) {
    enum { STEPS = 3 };
    static const ag_statistic steady[] = {AG_PLANS, AG_DRIVER_ALLOCATIONS, AG_ALLOCATED_BYTES};
    struct network network = mnist_network();
    train(&network, STEPS);
    train(&network, STEPS);
    int64_t before[LENGTH(steady)], kernels = statistic(AG_KERNELS);
    for (int i = 0; i < LENGTH(steady); i++)
        before[i] = statistic(steady[i]);
    train(&network, STEPS);
    for (int i = 0; i < LENGTH(steady); i++)
        CHECK(statistic(steady[i]) == before[i], "statistic %d went on growing", steady[i]);
    assert_in_range(statistic(AG_KERNELS) - kernels, STEPS, 30 * STEPS);
    free_network(&network);
}

TEST(training_repeats_bit_for_bit) {
    struct array weights[2];
    for (int run = 0; run < 2; run++) {
        struct network network = mnist_network();
        train(&network, 3);
        weights[run] = download(ag_model_parameter(network.model, 0));
        free_network(&network);
    }
    assert_memory_equal(weights[0].values, weights[1].values,
                        (size_t)weights[0].count * sizeof(double));
}

TEST(freed_memory_is_cached_until_the_cache_is_emptied) {
    const int64_t bytes = (int64_t)48 * MEBIBYTE;
    assert_ok(ag_empty_cache(device));
    assert_int_equal(statistic(AG_RESERVED_BYTES), 0);
    int64_t allocations = statistic(AG_DRIVER_ALLOCATIONS);
    for (int repeat = 0; repeat < 2; repeat++) {
        ag_scope_begin();
        ones(1, bytes / 4);
        assert_int_equal(ag_device_statistic(device, AG_ALLOCATED_BYTES), bytes);
        assert_ok(ag_wait(device));
        assert_ok(ag_scope_end());
        assert_int_equal(statistic(AG_ALLOCATED_BYTES), 0);
        assert_in_range(statistic(AG_RESERVED_BYTES), bytes, 2 * bytes);
        assert_int_equal(statistic(AG_DRIVER_ALLOCATIONS), allocations + 1);
    }
    ag_tensor *live = TENSOR(1, 2);
    assert_ok(ag_empty_cache(device));
    assert_in_range(statistic(AG_RESERVED_BYTES), 1, bytes - 1);
    assert_values(live, 1, 2);
}

static int64_t plans_for_counting_to(int64_t count) {
    int64_t before = statistic(AG_PLANS);
    ag_scope_begin();
    assert_true(ag_item(ag_select(ag_arange(device, AG_INT32, count), 0, -1)) ==
                (double)(count - 1));
    assert_ok(ag_scope_end());
    return statistic(AG_PLANS) - before;
}

TEST(old_plans_are_evicted_and_made_again) {
    assert_true(plans_for_counting_to(3) > 0);
    assert_int_equal(plans_for_counting_to(3), 0);
    for (int64_t count = 4; count < 1500; count++)
        plans_for_counting_to(count);
    assert_int_equal(plans_for_counting_to(1499), 0);
    assert_true(plans_for_counting_to(3) > 0);
}

/* A back end may replay a run of kernels that keeps coming back, but never with stale arguments:
 * the sizes change at first, and then only one scalar. */
TEST(repeated_work_takes_its_new_arguments) {
    for (int step = 0; step < 30; step++) {
        name_case("step %d", step);
        int64_t rows = 300 + smaller(step, 5) * 300;
        ag_scope_begin();
        ag_tensor *x = ag_full(device, AG_FLOAT32, AG_DIMS(rows, 4), step);
        for (int round = 0; round < 3; round++)
            x = ag_matmul(x, ag_ones(device, AG_FLOAT32, AG_DIMS(4, 4)));
        x = ag_keep(ag_sum(x, AG_ALL, false));
        assert_ok(ag_scope_end());
        assert_values(x, (double)(rows * 4 * 64 * step));
        ag_release(x);
    }
}

static int64_t kernels_of_stored_map_and_column_sum(int64_t rows) {
    ag_tensor *x = ag_ones(device, AG_BFLOAT16, AG_DIMS(rows, 1024)), *y = ag_clone(x);
    int64_t before = statistic(AG_KERNELS);
    ag_scope_begin();
    ag_tensor *product = ag_keep(ag_mul(x, y));
    ag_sum(product, AG_DIMS(0), false);
    assert_ok(ag_scope_end());
    int64_t kernels = statistic(AG_KERNELS) - before;
    ag_release(product);
    return kernels;
}

TEST(a_large_narrow_map_that_is_stored_stays_out_of_a_column_sum) {
    assert_int_equal(kernels_of_stored_map_and_column_sum(4096),
                     kernels_of_stored_map_and_column_sum(2048) + 1);
}

TEST(colours_are_packed_by_one_kernel) {
    struct array images = random_integers(SHAPE(2, 3, 5, 6), -9, 9);
    struct array padded = zeros(SHAPE(2, OCTET, 5, 6));
    for (int64_t i = 0, plane = (int64_t)5 * 6; i < images.count; i++)
        element(padded, i / (3 * plane), 0, 0, 0)[i % (3 * plane)] = images.values[i];
    ag_tensor *input = place(images, AG_FLOAT16, CONTIGUOUS);
    ag_tensor *result = place(zeros(padded.shape), AG_FLOAT16, CONTIGUOUS);
    struct layout octets = packed_layout(&result->view.layout, 1);
    int64_t before = statistic(AG_KERNELS);
    struct frame frame;
    frame_open(&frame, "packing");
    const struct view *packed = op_packed(&frame, &input->view, &octets);
    op_copy_into(&frame, &result->view, packed);
    assert_ok(frame_close(&frame));
    assert_int_equal(statistic(AG_KERNELS) - before, 1);
    assert_exact(result, padded);
}

SUITE(CASE(repeated_work_takes_its_new_arguments), CASE(a_chain_and_its_sum_write_no_temporary),
      CASE(a_product_is_not_stored_wider_for_its_sum), CASE(softmax_is_one_kernel),
      CASE(maps_after_a_product_cost_no_kernel), CASE(an_unread_product_still_runs),
      CASE(views_cost_nothing), CASE(one_update_of_many_tensors_shares_kernels),
      CASE(only_a_small_transposition_joins_a_sum), CASE(a_rotary_embedding_is_one_kernel),
      CASE(a_broadcast_map_is_recomputed_only_where_that_is_cheap),
      CASE(training_settles_into_few_kernels_and_nothing_new), CASE(training_repeats_bit_for_bit),
      CASE(freed_memory_is_cached_until_the_cache_is_emptied),
      CASE(old_plans_are_evicted_and_made_again),
      CASE(a_large_narrow_map_that_is_stored_stays_out_of_a_column_sum),
      CASE(colours_are_packed_by_one_kernel))
