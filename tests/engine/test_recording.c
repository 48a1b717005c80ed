/* Capturing and replaying. test_programs.c compares replays of random programs with eager runs. */
#include "support/arrays.h"

/* Records `result = expression(x)`. */
static ag_recording *record(ag_tensor *(*expression)(ag_tensor *), ag_tensor *x,
                            ag_tensor **result) {
    assert_ok(ag_capture_begin(device));
    ag_scope_begin();
    *result = ag_keep(expression(x));
    assert_ok(ag_scope_end());
    ag_recording *recording = ag_capture_end(device);
    CHECK(recording, "%s", ag_error_message());
    return recording;
}

static void discard(ag_recording *recording, ag_tensor *result) {
    ag_recording_free(recording);
    ag_release(result);
}

static ag_tensor *count_and_double(ag_tensor *x) {
    ag_add_(x, TENSOR(1, 10));
    return ag_mul(x, ag_number(2));
}

TEST(captured_work_runs_only_when_it_is_replayed) {
    ag_tensor *x = TENSOR(0, 0), *y;
    ag_recording *recording = record(count_and_double, x, &y);
    assert_values(x, 0, 0);
    assert_ok(ag_replay(recording));
    assert_ok(ag_replay(recording));
    ag_recording_free(recording); /* while both are still queued */
    assert_values(x, 2, 20);
    assert_values(y, 4, 40);
    ag_release(y);
}

static ag_tensor *with_noise(ag_tensor *x) {
    return ag_add(ag_dropout(x, 0.5, true), ag_randn(device, ag_shape(x)));
}

TEST(each_replay_draws_what_the_next_eager_run_would) {
    ag_tensor *x = ag_ones(device, AG_FLOAT32, AG_DIMS(50)), *y;
    ag_seed(3);
    struct array expected[] = {download(with_noise(x)), download(with_noise(x)),
                               download(with_noise(x))};
    ag_seed(3);
    ag_recording *recording = record(with_noise, x, &y);
    for (int i = 0; i < 2; i++) {
        assert_ok(ag_replay(recording));
        assert_exact(y, expected[i]);
    }
    assert_exact(with_noise(x), expected[2]);
    discard(recording, y);
}

/* The result is written in two parts, so no write would mend it. */
static ag_tensor *picked_twice(ag_tensor *index) {
    ag_tensor *picked = ag_index_select(TENSOR(10, 20, 30), 0, index);
    return ag_cat(AG_TENSORS(picked, picked), 0);
}

TEST(a_bad_index_spoils_its_own_replay_alone) {
    ag_tensor *index = TENSOR_OF(AG_INT64, 3), *y;
    ag_recording *recording = record(picked_twice, index, &y);
    assert_ok(ag_replay(recording));
    assert_fails(ag_item(ag_select(y, 0, 0)), AG_BAD_INDEX, "index_select");
    ag_copy_(index, ag_integer(1));
    assert_ok(ag_replay(recording));
    assert_values(y, 20, 20);
    discard(recording, y);
}

enum { LINKS = 300, SIDE = 16 };

/* Each scope ends an operator, so this is replayed in several batches. */
static ag_tensor *chain(ag_tensor *x) {
    ag_tensor *identity = ag_cast(ag_eq(ag_arange(device, AG_INT32, SIDE),
                                        ag_unsqueeze(ag_arange(device, AG_INT32, SIDE), 1)),
                                  AG_FLOAT32);
    ag_tensor *y = ag_clone(x);
    for (int link = 0; link < LINKS; link++) {
        ag_scope_begin();
        ag_copy_(y, ag_neg(ag_matmul(y, identity)));
        assert_ok(ag_scope_end());
    }
    return y;
}

TEST(a_steady_replay_plans_and_allocates_nothing) {
    struct array values = random_integers(SHAPE(SIDE, SIDE), -9, 9);
    ag_tensor *y;
    ag_recording *recording = record(chain, upload(values), &y);
    assert_ok(ag_replay(recording));
    int64_t plans = statistic(AG_PLANS), allocations = statistic(AG_DRIVER_ALLOCATIONS);
    int64_t bytes = statistic(AG_ALLOCATED_BYTES);
    for (int replay = 0; replay < 9; replay++)
        assert_ok(ag_replay(recording));
    assert_int_equal(statistic(AG_DRIVER_ALLOCATIONS), allocations);
    assert_int_equal(statistic(AG_PLANS), plans);
    assert_int_equal(statistic(AG_ALLOCATED_BYTES), bytes);
    assert_exact(y, values);
    discard(recording, y);
}

TEST(mistakes_are_named) {
    ag_tensor *x = TENSOR(1);
    assert_rejected(ag_capture_end(device), "begun no capture");
    assert_rejected(ag_replay(NULL), "the recording");
    assert_ok(ag_capture_begin(device));
    assert_rejected(ag_capture_begin(device), "already under way");
    assert_rejected(ag_item(x), "item: it reads a tensor");
    ag_scope_begin();
    ag_add_(x, TENSOR(1));
    ag_matmul(x, TENSOR(1, 2));
    assert_null(ag_capture_end(device));
    assert_int_equal(ag_scope_end(), AG_INVALID_ARGUMENT);
    assert_values(x, 1);
}

SUITE(CASE(captured_work_runs_only_when_it_is_replayed),
      CASE(each_replay_draws_what_the_next_eager_run_would),
      CASE(a_bad_index_spoils_its_own_replay_alone),
      CASE(a_steady_replay_plans_and_allocates_nothing), CASE(mistakes_are_named))
