/* Failures that cannot be seen at the call are reported later, and leave the device usable. */
#include "support/arrays.h"
#include "support/stand_ins.h"

#include "routes/routes.h"

enum { LARGE = 1 << 22 }; /* floats, which need an allocation of their own */

static const struct backend_functions *sound;

/* Returns a copy of the back end's table, in use until `repair`, for a test to break. */
static struct backend_functions *breakable(void) {
    assert_ok(ag_empty_cache(device));
    return changeable_backend(&sound);
}

static void repair(void) { ((struct backend *)stream_backend(device->stream))->functions = sound; }

static ag_status refuse_memory(struct backend *backend, enum place place, int64_t bytes,
                               struct memory **memory) {
    (void)backend, (void)place, (void)bytes, (void)memory;
    return FAIL(AG_OUT_OF_MEMORY, "refused");
}

static ag_status refuse_kernels(struct backend *backend, struct preparation *const *preparations,
                                int count) {
    (void)backend, (void)preparations, (void)count;
    return FAIL(AG_DEVICE_FAILURE, "the compiler broke");
}

/* The sum of a vector that has to be in memory. */
static ag_tensor *needing_memory(void) {
    return ag_sum(upload(zeros(SHAPE(LARGE))), AG_ALL, false);
}

TEST(a_bad_class_number_is_reported_once) {
    static const double labels[] = {3, -1, 0x1p32, -0x1p62};
    ag_tensor *scores = ag_view(TENSOR(1, 2, 3, 4, 5, 6), AG_DIMS(2, 3));
    for (int i = 0; i < LENGTH(labels); i++) {
        name_case("label %g", labels[i]);
        ag_tensor *target = TENSOR_OF(AG_INT64, 0, labels[i]);
        assert_fails(ag_item(ag_nll_loss(scores, target, AG_SUM)), AG_BAD_INDEX,
                     "nll_loss: an index is outside the range 0 to 2");
        assert_non_null(ag_cross_entropy(scores, target, AG_MEAN));
        assert_fails(ag_wait(device), AG_BAD_INDEX, "cross_entropy");
        assert_values(ag_nll_loss(scores, TENSOR_OF(AG_INT64, 0, 2), AG_SUM), -7);
    }
}

TEST(exhausted_memory_poisons_what_depends_on_it) {
    ag_tensor *bystander = TENSOR(1, 2);
    breakable()->allocate = refuse_memory;
    ag_tensor *lost = needing_memory(), *dependent = ag_add(lost, ag_number(1));
    ag_tensor *independent = ag_neg(bystander);
    assert_fails(ag_wait(device), AG_OUT_OF_MEMORY, "out of device memory");
    repair();
    assert_values(independent, -1, -2);
    assert_fails(ag_item(dependent), AG_OUT_OF_MEMORY, "out of device memory");
    assert_fails(ag_item(ag_neg(lost)), AG_OUT_OF_MEMORY, "out of device memory");
    assert_values(needing_memory(), 0);
    ag_fill_(dependent, 5);
    assert_values(dependent, 5);
}

static void take_step(ag_optimizer *optimizer, ag_tensor *weight) {
    ag_scope_begin();
    ag_zero_grad(optimizer);
    ag_backward(ag_sum(ag_mul(weight, ag_add(needing_memory(), ag_number(1))), AG_ALL, false));
    ag_step(optimizer);
    assert_ok(ag_scope_end());
}

TEST(a_failed_step_leaves_weights_and_momentum_unchanged) {
    ag_model *model = ag_model_create(device);
    ag_tensor *weight = ag_model_add_parameter(model, "weight", TENSOR(10, 20));
    ag_optimizer *optimizer = ag_sgd(model, 1, 0.5);
    take_step(optimizer, weight);
    breakable()->allocate = refuse_memory;
    take_step(optimizer, weight);
    take_step(optimizer, weight);
    assert_fails(ag_wait(device), AG_OUT_OF_MEMORY, "out of device memory");
    repair();
    assert_values(weight, 9, 19);
    take_step(optimizer, weight);
    assert_values(weight, 7.5, 17.5);
    ag_optimizer_free(optimizer);
    ag_model_free(model);
}

TEST(a_failed_compile_is_reported_and_tried_again) {
    ag_tensor *x = TENSOR(4);
    breakable()->prepare = refuse_kernels;
    assert_fails(ag_item(ag_sqrt(x)), AG_DEVICE_FAILURE, "sqrt: the compiler broke");
    repair();
    assert_true(ag_item(ag_sqrt(x)) == 2);
}

SUITE(CASE(a_bad_class_number_is_reported_once), CASE(exhausted_memory_poisons_what_depends_on_it),
      CASE(a_failed_step_leaves_weights_and_momentum_unchanged),
      CASE(a_failed_compile_is_reported_and_tried_again))
