/* Past its budget a device keeps tensors in host memory, and no value changes. */
#include "support/arrays.h"

#include "base/text.h"
#include "routes/routes.h"

#include <string.h>

enum { LIMIT = 1 << 20, FLOATS = LIMIT / sizeof(float), LAYERS = 40 };

static int notices;

static void count_notice(const char *line) { notices += strstr(line, "in host memory") != NULL; }

static void set_limit(int64_t bytes) {
    ag_set_notice_handler(count_notice);
    ((struct backend *)stream_backend(device->stream))->workspace_bytes =
        0; /* all is for tensors */
    assert_ok(stream_set_memory_limit(device->stream, bytes));
}

static ag_tensor *filled(int64_t count, double value) {
    return ag_full(device, AG_FLOAT32, AG_DIMS(count), value);
}

static double sum_of(ag_tensor *tensor) { return ag_item(ag_sum(tensor, AG_ALL, false)); }

/* Each layer adds its number. Returns the bytes that were moved meanwhile. */
static int64_t pass_through(ag_tensor **layers, int count) {
    int64_t before = statistic(AG_MOVED_BYTES), size = ag_element_count(layers[0]);
    ag_tensor *state = ag_keep(ag_zeros(device, AG_FLOAT32, AG_DIMS(size)));
    for (int i = 0; i < count; i++) {
        ag_scope_begin();
        ag_tensor *next = ag_keep(ag_add(state, layers[i]));
        assert_ok(ag_scope_end());
        ag_release(state);
        state = next;
        assert_true(statistic(AG_RESERVED_BYTES) <= LIMIT);
    }
    assert_true(sum_of(state) == (double)size * count * (count - 1) / 2);
    ag_release(state);
    return statistic(AG_MOVED_BYTES) - before;
}

static void make_layers(ag_tensor **layers, int count, int64_t size) {
    for (int i = 0; i < count; i++) {
        layers[i] = filled(size, i);
        assert_ok(ag_wait(device));
    }
}

static int64_t moved_in_later_pass(ag_tensor **layers, int count) {
    int64_t moved = 0;
    for (int pass = 0; pass < 4; pass++) {
        ag_scope_begin();
        moved = pass_through(layers, count);
        assert_ok(ag_scope_end());
    }
    return moved;
}

TEST(a_loop_over_a_little_too_much_moves_only_a_little) {
    enum { SIZE = FLOATS / 32, EXCESS = (LAYERS + 3) * SIZE * sizeof(float) - LIMIT };
    set_limit(LIMIT);
    ag_tensor *layers[LAYERS];
    make_layers(layers, LAYERS, SIZE);
    int64_t moved = moved_in_later_pass(layers, LAYERS);
    CHECK(moved > 0 && moved <= EXCESS * 5 / 4, "%s moved, for an excess of %s",
          size_text(moved).text, size_text(EXCESS).text);
    assert_true(statistic(AG_PEAK_DEVICE_BYTES) <= LIMIT);
    assert_int_equal(notices, 1);
}

TEST(what_is_not_used_makes_way_for_good) {
    set_limit(LIMIT);
    ag_tensor *unused[24], *layers[24];
    make_layers(unused, LENGTH(unused), FLOATS / 32);
    make_layers(layers, LENGTH(layers), FLOATS / 32);
    moved_in_later_pass(layers, LENGTH(layers));
    assert_int_equal(moved_in_later_pass(layers, LENGTH(layers)), 0);
    pass_through(unused, LENGTH(unused));
}

TEST(a_write_outdates_the_copy_on_the_host) {
    set_limit(LIMIT);
    ag_tensor *tensors[6];
    make_layers(tensors, LENGTH(tensors), FLOATS / 4);
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < LENGTH(tensors); i++)
            ag_add_(ag_slice(tensors[i], 0, 0, 2, 1), ag_number(10));
        for (int i = 0; i < LENGTH(tensors); i++)
            assert_values(ag_slice(tensors[i], 0, 1, 3, 1), i + 10 * round, i);
    }
}

TEST(small_tensors_make_way_for_one_large) {
    set_limit(LIMIT);
    ag_tensor *small[200];
    make_layers(small, LENGTH(small), FLOATS / 200);
    int64_t moved = statistic(AG_MOVED_BYTES);
    ag_tensor *large = filled(FLOATS * 3 / 4, 1);
    assert_true(sum_of(large) == FLOATS * 0.75);
    assert_true(statistic(AG_MOVED_BYTES) - moved >= LIMIT / 2 &&
                statistic(AG_RESERVED_BYTES) <= LIMIT);
    pass_through(small, LENGTH(small));
}

TEST(operands_that_do_not_fit_together_are_reached_on_the_host) {
    enum { SIZE = FLOATS * 2 / 3 };
    set_limit(LIMIT);
    ag_tensor *first = filled(SIZE, 1), *second = filled(SIZE, 2);
    assert_ok(ag_wait(device));
    ag_add_(second, ag_add(first, second));
    assert_true(sum_of(second) == 5.0 * SIZE && statistic(AG_PEAK_DEVICE_BYTES) <= LIMIT);
}

TEST(a_tensor_past_the_limit_fails_at_the_call_and_harms_nothing) {
    set_limit(LIMIT);
    ag_tensor *column = ag_view(filled(1024, 3), AG_DIMS(1024, 1));
    assert_fails(ag_matmul(column, ag_transpose(column, 0, 1)), AG_OUT_OF_MEMORY,
                 "(4.0 MiB) exceeds the 1.0 MiB that fit");
    ag_tensor *shorter = ag_slice(column, 0, 0, 100, 1);
    assert_true(sum_of(ag_matmul(shorter, ag_transpose(shorter, 0, 1))) == 90000);
}

TEST(a_half_precision_product_needs_no_room_for_its_float32_sums) {
    set_limit(LIMIT);
    ag_tensor *column = ag_full(device, AG_FLOAT16, AG_DIMS(600, 1), 3);
    ag_tensor *product = ag_matmul(column, ag_transpose(column, 0, 1));
    assert_true(ag_item(ag_amin(product, AG_ALL, false)) == 9);
}

TEST(spilling_ends_before_the_host_is_full) {
    set_limit(INT64_MAX);
    struct view view = {.dtype = AG_UINT8, .layout = {1, 0, {1 << 28}, {1}}};
    struct storage **taken = scratch(1 << 16, sizeof(struct storage *));
    int count = 0;
    for (; count < 1 << 16 && view_allocate(&view, device->stream, STORED) == AG_OK; count++) {
        storage_retain(taken[count] = view.storage);
        storage_release(view.storage);
    }
    assert_non_null(strstr(ag_error_message(), "256.0 MiB more does not fit"));
    while (count)
        storage_release(taken[--count]);
}

TEST(sizes_are_read_as_people_write_them) {
    static const struct {
        const char *text;
        int64_t bytes;
    } cases[] = {{"4096", 4096},
                 {"512M", 512 << 20},
                 {"1536m", 1536 << 20},
                 {"1.5G", 1536 << 20},
                 {"1GB", 1 << 30},
                 {" 1 GiB\r", 1 << 30},
                 {"64kb", 64 << 10},
                 {"2T", 2LL << 40},
                 {"0"},
                 {"M"},
                 {"-1G"},
                 {"1,5G"},
                 {"1X"},
                 {"50%"},
                 {"99999999999T"}};
    for (int i = 0; i < LENGTH(cases); i++) {
        int64_t bytes = 0;
        bool valid = size_from_text(cases[i].text, &bytes);
        CHECK(valid == (cases[i].bytes != 0) && bytes == cases[i].bytes, "'%s'", cases[i].text);
    }
}

SUITE(CASE(a_loop_over_a_little_too_much_moves_only_a_little),
      CASE(what_is_not_used_makes_way_for_good), CASE(a_write_outdates_the_copy_on_the_host),
      CASE(small_tensors_make_way_for_one_large),
      CASE(operands_that_do_not_fit_together_are_reached_on_the_host),
      CASE(a_tensor_past_the_limit_fails_at_the_call_and_harms_nothing),
      CASE(a_half_precision_product_needs_no_room_for_its_float32_sums),
      CASE(spilling_ends_before_the_host_is_full), CASE(sizes_are_read_as_people_write_them))
