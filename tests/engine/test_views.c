/* Views, writes through them, and copies between devices and the host. */
#include "support/arrays.h"

static ag_tensor *counting(ag_dims shape) {
    int64_t count = 1;
    for (int d = 0; d < shape.count; d++)
        count *= shape.values[d];
    return ag_view(ag_arange(device, AG_FLOAT32, count), shape);
}

TEST(views_pick_the_right_elements) {
    ag_tensor *x = counting(AG_DIMS(2, 3, 2));
    assert_values(ag_permute(x, AG_DIMS(2, 0, -2)), 0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11);
    assert_values(ag_transpose(x, 0, -1), 0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11);
    assert_values(ag_slice(x, 1, 0, 3, 2), 0, 1, 4, 5, 6, 7, 10, 11);
    assert_values(ag_slice(x, -2, -1, 99, 1), 4, 5, 10, 11);
    assert_values(ag_slice(x, 1, INT64_MIN, INT64_MAX, INT64_MAX), 0, 1, 6, 7);
    assert_values(ag_select(ag_select(x, 2, -1), 0, 1), 7, 9, 11);
    assert_values(ag_expand(counting(AG_DIMS(2, 1)), AG_DIMS(2, -1, 2)), 0, 0, 1, 1, 0, 0, 1, 1);
    assert_exact(ag_slice(x, 1, 2, 1, 1), zeros(SHAPE(2, 0, 2)));
    assert_exact(ag_view(upload(zeros(SHAPE(0, 4))), AG_DIMS(2, -1)), zeros(SHAPE(2, 0)));
}

TEST(shapes_and_strides_can_be_inspected) {
    ag_tensor *x = ag_transpose(counting(AG_DIMS(2, 3, 4)), 0, 2);
    assert_int_equal(ag_rank(x), 3);
    assert_int_equal(ag_size(x, -1), 2);
    assert_int_equal(ag_stride(x, -1), 12);
    assert_int_equal(ag_element_count(x), 24);
    assert_ptr_equal(ag_device_of(x), device);
    assert_int_equal(ag_stride(ag_contiguous(x), 0), 6);
    assert_exact(ag_unsqueeze(TENSOR(0, 0), -1), zeros(SHAPE(2, 1)));
    assert_exact(ag_squeeze(upload(zeros(SHAPE(1, 2))), 0), zeros(SHAPE(2)));
    assert_exact(ag_squeeze(upload(zeros(SHAPE(1, 2))), 1), zeros(SHAPE(1, 2)));
}

TEST(writes_show_through_aliases_and_not_through_copies) {
    ag_tensor *x = counting(AG_DIMS(2, 2)), *transposed = ag_transpose(x, 0, 1);
    ag_tensor *aliases[] = {ag_reshape(x, AG_DIMS(4)), ag_contiguous(x), ag_cast(x, AG_FLOAT32),
                            ag_to(x, device), ag_detach(x)};
    ag_tensor *copies[] = {ag_clone(x), ag_cast(x, AG_INT32), ag_add(x, ag_number(0))};
    ag_tensor *flattened = ag_reshape(transposed, AG_DIMS(4));
    assert_ok(ag_fill_(ag_select(transposed, 0, 1), 9));
    for (int i = 0; i < LENGTH(aliases); i++)
        assert_values(aliases[i], 0, 9, 2, 9);
    for (int i = 0; i < LENGTH(copies); i++)
        assert_values(copies[i], 0, 1, 2, 3);
    assert_values(flattened, 0, 2, 1, 3);
}

TEST(every_write_on_every_placement) {
    for (int placement = 0; placement < BROADCAST; placement++) {
        name_case("%s", placement_names[placement]);
        ag_tensor *x = place(zeros(SHAPE(2, 3)), AG_FLOAT32, placement);
        ag_copy_(x, TENSOR_OF(AG_INT32, 1, -2, 3));
        ag_mul_(x, ag_view(TENSOR(2, -4), AG_DIMS(2, 1)));
        ag_add_(x, ag_integer(3));
        ag_sub_(x, TENSOR_OF(AG_UINT8, 1, 0, 1));
        ag_div_(x, ag_number(2));
        ag_relu_(x);
        assert_values(x, 2, 0, 4, 0, 5.5, 0);
    }
    ag_tensor *repeated = place(zeros(SHAPE(2, 2)), AG_FLOAT32, BROADCAST);
    ag_fill_(repeated, 5); /* the one write that elements which share memory can agree on */
    assert_values(repeated, 5, 5, 5, 5);
    assert_ok(ag_add_(upload(zeros(SHAPE(0, 3))), TENSOR(1, 2, 3)));
}

/* A GPU that stored bytes by rewriting whole words would lose their neighbours. */
TEST(narrow_writes_leave_their_neighbours) {
    ag_tensor *x = TENSOR_OF(AG_UINT8, 1, 2, 3, 4, 5, 6, 7, 8, 9);
    ag_add_(ag_slice(x, 0, 1, 9, 2), TENSOR_OF(AG_INT64, 254));
    ag_mul_(ag_slice(x, 0, 0, 8, 2), ag_integer(10));
    assert_values(x, 10, 0, 30, 2, 50, 4, 70, 6, 9);
}

TEST(a_source_may_overlap_its_target) {
    ag_tensor *square = counting(AG_DIMS(3, 3)), *rows = counting(AG_DIMS(3, 2));
    ag_add_(square, ag_transpose(square, 0, 1));
    assert_values(square, 0, 4, 8, 4, 8, 12, 8, 12, 16);
    ag_sub_(rows, ag_select(rows, 0, 1));
    assert_values(rows, -2, -2, 0, 0, 2, 2);
    ag_mul_(rows, rows);
    assert_values(rows, 4, 4, 0, 0, 4, 4);
}

/* Both of fusion's forms share the planner's hazards, so here the oracle is the host. */
static void check_overlapping_writes(int64_t size) {
    struct array model = random_integers(SHAPE(size), -9, 9), source = zeros(model.shape);
    ag_tensor *x = upload(model);
    for (int write = 0; write < 100; write++) {
        int64_t count = size / 4, to = draw_below(size / 2), from = draw_below(size / 2);
        int64_t to_step = 1 + draw_below(2), from_step = 1 + draw_below(2);
        ag_scope_begin();
        ag_tensor *read = ag_slice(x, 0, from, from + count * from_step, from_step);
        ag_copy_(ag_slice(x, 0, to, to + count * to_step, to_step),
                 write % 2 ? read : ag_add(read, ag_number(1)));
        assert_ok(ag_scope_end());
        for (int64_t i = 0; i < count; i++)
            source.values[i] = model.values[from + i * from_step] + (write % 2 == 0);
        for (int64_t i = 0; i < count; i++)
            model.values[to + i * to_step] = source.values[i];
    }
    assert_exact(x, model);
}

TEST(overlapping_writes_agree_with_the_host) {
    check_overlapping_writes(16);
    check_overlapping_writes(100002);
}

TEST(an_upload_takes_its_data_at_the_call) {
    float data[] = {1, 2};
    ag_tensor *first = ag_from_data(device, AG_FLOAT32, AG_DIMS(2), data);
    data[0] = 7;
    assert_values(ag_add(first, ag_from_data(device, AG_FLOAT32, AG_DIMS(2), data)), 8, 4);
}

TEST(transfers_larger_than_any_staging_buffer) {
    enum { COUNT = 20000003 };
    int32_t *sent = scratch(COUNT, sizeof *sent), *received = scratch(COUNT, sizeof *received);
    for (int32_t i = 0; i < COUNT; i++)
        sent[i] = i;
    assert_ok(ag_read(ag_from_data(device, AG_INT32, AG_DIMS(COUNT), sent), received,
                      COUNT * sizeof *received));
    assert_memory_equal(sent, received, COUNT * sizeof *sent);
}

TEST(tensors_move_between_devices) {
    ag_device *cpu = ag_device_open("cpu");
    for (int placement = 0; placement < PLACEMENT_COUNT; placement++) {
        struct array x = random_integers(SHAPE(3, 5), 0, 200);
        ag_tensor *moved = ag_to(place(x, placement % 2 ? AG_UINT8 : AG_INT64, placement), cpu);
        assert_ptr_equal(ag_device_of(moved), cpu);
        assert_exact(moved, x);
        assert_exact(ag_to(moved, device), x);
        ag_tensor *target = place(zeros(x.shape), AG_FLOAT32, STRIDED);
        assert_ok(ag_copy_(target, moved));
        assert_exact(target, x);
    }
    assert_exact(ag_to(upload(zeros(SHAPE(2, 0))), cpu), zeros(SHAPE(2, 0)));
    assert_true(ag_item(ag_to(ag_select(TENSOR(1, 2.5), 0, 1), cpu)) == 2.5);
}

SUITE(CASE(views_pick_the_right_elements), CASE(shapes_and_strides_can_be_inspected),
      CASE(writes_show_through_aliases_and_not_through_copies),
      CASE(every_write_on_every_placement), CASE(narrow_writes_leave_their_neighbours),
      CASE(a_source_may_overlap_its_target), CASE(overlapping_writes_agree_with_the_host),
      CASE(an_upload_takes_its_data_at_the_call), CASE(transfers_larger_than_any_staging_buffer),
      CASE(tensors_move_between_devices))
