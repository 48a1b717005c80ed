/* New sizes and later steps compile nothing. The CPU has no compiler, so this needs a GPU route. */
#include "support/arrays.h"
#include "support/tiles.h"

#include "backends/cuda/cuda.h"

static int64_t compiles_for(ag_tensor *(*expression)(ag_tensor *), int64_t length) {
    ag_scope_begin();
    ag_tensor *x = ag_ones(device, AG_FLOAT32, AG_DIMS(length, 3));
    int64_t compiles = statistic_growth(AG_COMPILES, expression, x);
    assert_ok(ag_scope_end());
    return compiles;
}

/* Kernels that 57 further lengths need, after the first. All are odd, and so aligned alike. */
static int64_t compiles_for_new_lengths(ag_tensor *(*expression)(ag_tensor *)) {
    assert_true(compiles_for(expression, 5) > 0);
    int64_t compiles = 0;
    for (int64_t length = 7; length < 120; length += 2)
        compiles += compiles_for(expression, length);
    return compiles;
}

static ag_tensor *chain(ag_tensor *x) { return ag_abs(ag_mul(ag_tanh(ag_relu(x)), x)); }
static ag_tensor *softmax(ag_tensor *x) { return ag_softmax(ag_mul(x, ag_number(0.125)), 1); }
static ag_tensor *softmax_of_columns(ag_tensor *x) { return softmax(ag_transpose(x, 0, 1)); }
static ag_tensor *gram(ag_tensor *x) { return chain(ag_matmul(ag_transpose(x, 0, 1), x)); }

TEST(new_sizes_compile_nothing) {
    assert_int_equal(compiles_for_new_lengths(chain), 0);
    assert_int_equal(compiles_for_new_lengths(softmax), 0);
    assert_int_equal(compiles_for_new_lengths(softmax_of_columns), 0);
}

/* A product's tile is compiled in, and the best one changes as the depth grows. */
TEST(new_depths_compile_only_new_tiles) { assert_in_range(compiles_for_new_lengths(gram), 0, 2); }

static ag_tensor *attend_to(ag_tensor *keys) {
    return ag_attention(ag_slice(keys, 2, 0, 1, 1), keys, keys, NULL);
}

TEST(keys_that_grow_until_they_are_split_compile_nothing) {
    changeable_profile()->attention_split_workgroups = 16;
    ag_tensor *cache = ag_ones(device, AG_FLOAT16, AG_DIMS(1, 2, 1100, 32));
    ag_tensor *few = ag_slice(cache, 2, 0, 20, 1);
    assert_true(statistic_growth(AG_COMPILES, attend_to, few) > 0);
    assert_int_equal(statistic_growth(AG_COMPILES, attend_to, cache), 0);
    assert_int_equal(statistic_growth(AG_KERNELS, attend_to, few), 1);
    assert_int_equal(statistic_growth(AG_KERNELS, attend_to, cache), 2);
}

static int64_t compiles_for_training(ag_layer *layer, ag_optimizer *optimizer, int steps) {
    int64_t before = statistic(AG_COMPILES);
    for (int step = 0; step < steps; step++) {
        ag_scope_begin();
        ag_zero_grad(optimizer);
        ag_tensor *scores = ag_forward(layer, upload(random_reals(SHAPE(2, 4), -1, 1)));
        ag_backward(ag_cross_entropy(scores, TENSOR_OF(AG_INT64, 0, step % 3), AG_MEAN));
        ag_step(optimizer);
        assert_ok(ag_scope_end());
    }
    return statistic(AG_COMPILES) - before;
}

TEST(training_stops_compiling) {
    ag_model *model = ag_model_create(device);
    ag_layer *layer = ag_linear_layer(model, "dense", 4, 3);
    ag_optimizer *optimizer = ag_sgd(model, 0.01, 0.5);
    assert_true(compiles_for_training(layer, optimizer, 10) > 0);
    assert_int_equal(compiles_for_training(layer, optimizer, 200), 0);
    ag_optimizer_free(optimizer);
    ag_model_free(model);
}

/* The lists are those of NVRTC 11.7 and 12.8. */
TEST(cuda_compiles_for_a_tegra_only_on_that_tegra) {
    static const int older[] = {35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87},
                     newer[] = {50, 52, 53, 60, 61, 62,  70,  72, 75,
                                80, 86, 87, 89, 90, 100, 101, 120};
    static const struct {
        bool is_newer;
        int gpu, target;
        bool emits_ptx;
    } cases[] = {{false, 89, 86, false},  {false, 87, 87, false}, {false, 90, 86, true},
                 {true, 103, 100, false}, {true, 88, 86, true},   {true, 110, 100, true}};
    for (int i = 0; i < LENGTH(cases); i++) {
        name_case("sm_%d", cases[i].gpu);
        struct nvrtc nvrtc = {.architecture = cases[i].gpu};
        assert_true(cases[i].is_newer ? nvrtc_choose_target(&nvrtc, newer, LENGTH(newer))
                                      : nvrtc_choose_target(&nvrtc, older, LENGTH(older)));
        assert_int_equal(nvrtc.architecture, cases[i].target);
        assert_int_equal(nvrtc.emits_ptx, cases[i].emits_ptx);
    }
}

SUITE(CASE(new_sizes_compile_nothing), CASE(new_depths_compile_only_new_tiles),
      CASE(keys_that_grow_until_they_are_split_compile_nothing), CASE(training_stops_compiling),
      CASE(cuda_compiles_for_a_tegra_only_on_that_tegra))
