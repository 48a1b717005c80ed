/* A bad index or value belongs to its result, and stays out of the weights. */
#include "support/arrays.h"

#include "stream/checks.h"

#include <pthread.h>

static const char *const OUTSIDE = "index_select: an index is outside the range 0 to 2";

static ag_tensor *picked(double index) {
    return ag_index_select(TENSOR(10, 20, 30), 0, TENSOR_OF(AG_INT64, index));
}

#define assert_spoiled(tensor, words) assert_fails(ag_item(tensor), AG_BAD_INDEX, words)

TEST(every_read_of_what_rests_on_it_fails_and_no_other) {
    ag_tensor *before = picked(0), *bad = picked(3), *after = picked(2), *total = TENSOR(1);
    ag_tensor *early = ag_mul(bad, ag_number(0)), *neighbours = ag_add(before, after);
    ag_add_(total, bad);
    assert_values(neighbours, 40);
    for (int reading = 0; reading < 2; reading++) {
        assert_spoiled(bad, OUTSIDE);
        assert_spoiled(early, OUTSIDE);
        assert_spoiled(total, OUTSIDE);
        assert_spoiled(ag_sum(ag_cat(AG_TENSORS(after, bad), 0), AG_ALL, false), OUTSIDE);
        assert_spoiled(ag_to(bad, ag_device_open("cpu")), OUTSIDE);
        assert_values(before, 10);
    }
    assert_ok(ag_wait(device));
    ag_copy_(total, after);
    assert_values(total, 30);
}

TEST(a_wait_tells_each_fault_that_no_read_has) {
    ag_tensor *read = picked(3);
    ag_multinomial(TENSOR(1, -1), 1, false);
    assert_spoiled(read, OUTSIDE);
    assert_ok(ag_empty_cache(device));
    assert_fails(ag_wait(device), AG_BAD_VALUE, "multinomial");
    assert_ok(ag_wait(device));
    assert_spoiled(read, OUTSIDE);
}

TEST(a_bad_value_spoils_its_result) {
    ag_tensor *drawn = ag_multinomial(TENSOR(1, -1), 1, false);
    assert_values(ag_multinomial(TENSOR(0, 1), 1, false), 1);
    for (int reading = 0; reading < 2; reading++)
        assert_fails(ag_item(ag_neg(drawn)), AG_BAD_VALUE, "negative");
}

TEST(a_partial_write_neither_hides_a_fault_nor_mends_one) {
    ag_tensor *row = TENSOR(1, 2);
    ag_index_copy_(row, 0, TENSOR_OF(AG_INT64, 2), TENSOR(5));
    ag_copy_(ag_select(row, 0, 0), ag_number(7));
    assert_spoiled(ag_select(row, 0, 1), "index_copy_");
}

static void *read_elsewhere(void *tensor) {
    ag_scope_begin();
    ag_item(tensor);
    return ag_scope_end() == AG_OK ? tensor : NULL;
}

static bool is_readable_elsewhere(ag_tensor *tensor) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, read_elsewhere, tensor);
    pthread_join(thread, &result);
    return result != NULL;
}

TEST(the_thread_makes_no_difference) {
    ag_tensor *bad = picked(3), *good = picked(1);
    assert_true(is_readable_elsewhere(good));
    assert_spoiled(bad, OUTSIDE);
    assert_false(is_readable_elsewhere(bad));
}

TEST(a_chain_of_more_checks_than_fit_stays_exact) {
    ag_tensor *table = TENSOR(10, 20, 30),
              *indices[] = {TENSOR_OF(AG_INT64, 1), TENSOR_OF(AG_INT64, 3)};
    ag_tensor *totals[] = {TENSOR(0), TENSOR(0)}, *oldest = picked(3);
    enum { STEPS = 2 * CHECK_SET_SPAN + 3 };
    for (int step = 0; step < STEPS; step++)
        for (int i = 0; i < 2; i++)
            ag_add_(totals[i], ag_index_select(table, 0, indices[i && step == 70]));
    assert_values(totals[0], 20 * STEPS);
    assert_spoiled(ag_sum(ag_cat(AG_TENSORS(totals[0], oldest), 0), AG_ALL, false), OUTSIDE);
    assert_spoiled(totals[1], OUTSIDE);

    ag_tensor *newer = picked(3);
    for (int step = 0; step < MAX_PENDING_CHECKS + 1; step++) {
        ag_scope_begin();
        ag_index_select(table, 0, indices[0]);
        assert_ok(ag_scope_end());
    }
    assert_values(picked(0), 10);
    assert_spoiled(oldest, OUTSIDE);
    assert_spoiled(newer, OUTSIDE);
    assert_ok(ag_wait(device));
}

/* ---- Training */

enum bad_part { NOTHING, LABEL, TOKEN };

struct learner {
    ag_model *model;
    ag_layer *embedding, *dense;
    ag_optimizer *optimizer; /* without one, it descends by hand */
};

static struct learner new_learner(int optimizer) {
    ag_seed(3);
    struct learner learner = {ag_model_create(device)};
    learner.embedding = ag_embedding_layer(learner.model, "embedding", 5, 8);
    learner.dense = ag_linear_layer(learner.model, "dense", 8, 8);
    learner.optimizer = optimizer == 1   ? ag_sgd(learner.model, 0.1, 0.9)
                        : optimizer == 2 ? ag_adamw(learner.model, 0.1, 0.1, NULL)
                                         : NULL;
    return learner;
}

static ag_tensor *learn(const struct learner *learner, enum bad_part bad) {
    ag_tensor *tokens = TENSOR_OF(AG_INT64, 1, bad == TOKEN ? 5 : 4);
    ag_tensor *scores = ag_forward(learner->dense, ag_forward(learner->embedding, tokens));
    ag_tensor *loss =
        ag_cross_entropy(scores, TENSOR_OF(AG_INT64, 0, bad == LABEL ? 8 : 7), AG_MEAN);
    ag_backward(loss);
    if (learner->optimizer) {
        ag_clip_gradients(learner->optimizer, 1);
        ag_step(learner->optimizer);
    }
    for (int i = 0; i < ag_model_parameter_count(learner->model); i++) {
        ag_tensor *parameter = ag_model_parameter(learner->model, i);
        if (!learner->optimizer)
            ag_add_(ag_detach(parameter), ag_mul(ag_grad(parameter), ag_number(-0.1)));
        ag_clear_grad(parameter);
    }
    return loss;
}

TEST(a_bad_batch_leaves_training_as_if_it_had_been_skipped) {
    for (int optimizer = 0; optimizer < 3; optimizer++) {
        name_case("optimizer %d", optimizer);
        struct learner both[] = {new_learner(optimizer), new_learner(optimizer)};
        for (enum bad_part bad = LABEL; bad <= TOKEN; bad++) {
            ag_tensor *loss = learn(&both[0], bad);
            learn(&both[1], NOTHING);
            learn(&both[0], NOTHING);
            assert_spoiled(loss, bad == LABEL ? "cross_entropy" : "embedding");
            assert_ok(ag_wait(device)); /* the backward pass's checks are not told apart */
        }
        for (int i = 0; i < ag_model_parameter_count(both[0].model); i++)
            assert_exact(ag_model_parameter(both[0].model, i),
                         download(ag_model_parameter(both[1].model, i)));
        for (int i = 0; i < 2; i++) {
            ag_optimizer_free(both[i].optimizer);
            ag_model_free(both[i].model);
        }
    }
}

TEST(weights_are_guarded_through_a_long_chain) {
    ag_tensor *weight = ag_detach(ag_require_grad(TENSOR(1)));
    for (int bad = 0; bad < 2; bad++) {
        ag_tensor *total = picked(3 * bad);
        for (int step = 0; step < CHECK_SET_SPAN + 1; step++)
            total = ag_add(total, picked(0));
        ag_add_(weight, ag_add(total, picked(3 * bad)));
        assert_values(weight, 1 + 10 * (CHECK_SET_SPAN + 3));
        if (bad)
            assert_spoiled(total, OUTSIDE);
        assert_ok(ag_wait(device));
    }
}

TEST(weights_that_a_fault_would_hold_still_for_ever_are_told_of) {
    ag_tensor *weight = ag_detach(ag_require_grad(TENSOR(1))), *velocity = picked(3);
    assert_spoiled(velocity, OUTSIDE);
    assert_ok(ag_add_(weight, velocity));
    ag_add_(velocity, picked(0));
    assert_fails(ag_add_(weight, velocity), AG_BAD_INDEX, OUTSIDE);
    assert_values(weight, 1);
}

SUITE(CASE(every_read_of_what_rests_on_it_fails_and_no_other),
      CASE(a_wait_tells_each_fault_that_no_read_has), CASE(a_bad_value_spoils_its_result),
      CASE(a_partial_write_neither_hides_a_fault_nor_mends_one),
      CASE(the_thread_makes_no_difference), CASE(a_chain_of_more_checks_than_fit_stays_exact),
      CASE(a_bad_batch_leaves_training_as_if_it_had_been_skipped),
      CASE(weights_are_guarded_through_a_long_chain),
      CASE(weights_that_a_fault_would_hold_still_for_ever_are_told_of))
