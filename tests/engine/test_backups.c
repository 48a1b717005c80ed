/* A backup costs nothing until its storage is written. */
#include "support/arrays.h"

#include "autograd/tensor.h"
#include "stream/backups.h"

static struct backup *backup_of(ag_tensor *vector) {
    const struct view *view = &vector->view;
    struct backup *backup;
    assert_ok(backup_create(view->storage, view->layout.offset * (int64_t)sizeof(float),
                            view_count(view) * (int64_t)sizeof(float), &backup));
    return backup;
}

/* It frees the backup. */
static ag_tensor *restored(struct backup *backup, int64_t count) {
    int64_t start;
    struct view view = {VIEW_MEMORY, AG_FLOAT32, backup_locate(backup, &start)};
    view.layout = (struct layout){1, start / (int64_t)sizeof(float), {count}, {1}};
    ag_tensor *tensor = tensor_create(&view);
    scope_adopt(tensor);
    storage_release(view.storage);
    backup_free(backup);
    return tensor;
}

TEST(only_a_write_makes_a_copy) {
    ag_tensor *x = TENSOR(1, 2, 3);
    int64_t kernels = statistic(AG_KERNELS);
    assert_ptr_equal(restored(backup_of(x), 3)->view.storage, x->view.storage);
    assert_int_equal(statistic(AG_KERNELS), kernels);
}

TEST(each_backup_keeps_the_value_of_its_time) {
    ag_tensor *x = TENSOR(1, 2, 3);
    struct backup *whole = backup_of(x), *dropped = backup_of(x);
    struct backup *part = backup_of(ag_select(x, 0, 2));
    backup_free(dropped);
    ag_add_(x, x);
    struct backup *later = backup_of(x);
    ag_copy_(ag_select(x, 0, 0), ag_number(7));
    assert_values(x, 7, 4, 6);
    assert_values(restored(whole, 3), 1, 2, 3);
    assert_values(restored(part, 1), 3);
    assert_values(restored(later, 3), 2, 4, 6);
}

TEST(a_copy_keeps_a_fault) {
    ag_tensor *bad = ag_index_select(TENSOR(10, 20), 0, TENSOR_OF(AG_INT64, 2));
    struct backup *backup = backup_of(bad);
    ag_copy_(bad, ag_number(1));
    assert_values(bad, 1);
    assert_fails(ag_item(restored(backup, 1)), AG_BAD_INDEX, "index_select");
}

SUITE(CASE(only_a_write_makes_a_copy), CASE(each_backup_keeps_the_value_of_its_time),
      CASE(a_copy_keeps_a_fault))
