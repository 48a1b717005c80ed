/* The rules of the tape, as anygpu/autograd.h gives them. */
#include "support/arrays.h"

static ag_tensor *total(ag_tensor *x) { return ag_sum(x, AG_ALL, false); }
static ag_tensor *leaf(void) { return ag_require_grad(TENSOR(1, 2, 3)); }

TEST(gradients_accumulate_until_they_are_cleared) {
    ag_tensor *x = leaf();
    assert_false(ag_has_grad(x));
    ag_backward(total(ag_add(ag_mul(x, x), x)));
    assert_values(ag_grad(x), 3, 5, 7);
    ag_backward(total(x));
    assert_values(ag_grad(x), 4, 6, 8);
    assert_ok(ag_clear_grad(x));
    assert_rejected(ag_grad(x), "no backward pass");
}

TEST(leaves_do_not_share_a_gradient) {
    ag_tensor *x = leaf(), *y = leaf();
    ag_backward(total(ag_add(x, y)));
    ag_mul_(ag_grad(x), TENSOR(5, 6, 7));
    assert_values(ag_grad(x), 5, 6, 7);
    assert_values(ag_grad(y), 1, 1, 1);
}

TEST(detach_integers_and_no_grad_stop_the_gradient) {
    ag_tensor *x = leaf();
    ag_scope_begin();
    ag_no_grad();
    ag_scope_begin();
    ag_tensor *constant = ag_keep(ag_mul(x, x));
    assert_ok(ag_scope_end());
    assert_ok(ag_scope_end());
    assert_rejected(ag_backward(total(constant)), "depends on no tensor");
    ag_backward(total(ag_mul(x, ag_add(ag_add(constant, ag_detach(x)), ag_cast(x, AG_INT32)))));
    ag_release(constant);
    assert_values(ag_grad(x), 3, 8, 15);
}

TEST(only_float_leaves_have_gradients) {
    ag_tensor *x = leaf();
    assert_rejected(ag_require_grad(TENSOR_OF(AG_INT32, 1)), "int32");
    assert_rejected(ag_require_grad(ag_neg(x)), "detach it first");
    assert_rejected(ag_grad(ag_neg(x)), "not a leaf");
    assert_rejected(ag_backward(x), "[3]");
}

TEST(leaves_and_views_are_written_only_without_the_tape) {
    ag_tensor *x = leaf();
    assert_rejected(ag_add_(x, ag_number(1)), "leaf");
    assert_rejected(ag_fill_(ag_select(ag_neg(x), 0, 0), 1), "view");
    assert_rejected(ag_copy_(ag_slice(TENSOR(0, 0, 0, 0), 0, 0, 3, 1), x), "view");
    ag_scope_begin();
    ag_no_grad();
    ag_add_(x, ag_number(1));
    assert_ok(ag_scope_end());
    ag_backward(total(ag_mul(x, x)));
    assert_values(ag_grad(x), 4, 6, 8);
}

TEST(a_write_changes_its_targets_history) {
    ag_tensor *x = leaf(), *sum = TENSOR(1, 1, 1), *erased = ag_exp(x);
    ag_mul_(sum, x);
    ag_add_(sum, x);
    ag_fill_(erased, 4);
    ag_backward(total(ag_add(sum, erased)));
    assert_values(ag_grad(x), 2, 2, 2);
}

TEST(a_view_older_than_a_write_is_refused) {
    ag_tensor *x = leaf(), *y = ag_neg(x), *older = ag_select(y, 0, 1);
    ag_mul_(y, ag_number(3));
    assert_rejected(ag_neg(older), "take the view again");
    assert_rejected(ag_backward(older), "older than");
    ag_backward(ag_select(y, 0, 1));
    assert_values(ag_grad(x), 0, -3, 0);
}

/* The view needed no gradient when it was taken, but now its values depend on the leaf. */
TEST(a_view_older_than_a_write_is_refused_as_a_source_too) {
    ag_tensor *y = TENSOR(0, 0, 0), *older = ag_select(y, 0, 1), *target = TENSOR(1);
    ag_add_(y, leaf());
    assert_rejected(ag_mul(target, older), "take the view again");
    assert_rejected(ag_mul_(target, older), "take the view again");
    assert_rejected(ag_fill_(older, 0), "view");
}

TEST(a_changed_saved_tensor_is_refused_before_any_gradient_moves) {
    ag_tensor *x = leaf(), *y = leaf(), *factor = TENSOR(4, 5, 6);
    ag_tensor *loss = total(ag_add(ag_mul(x, factor), y));
    ag_fill_(ag_select(factor, 0, 0), 0);
    assert_rejected(ag_backward(loss), "that mul had saved was changed in place");
    assert_false(ag_has_grad(x) || ag_has_grad(y));
    ag_backward(total(y));
    assert_values(ag_grad(y), 1, 1, 1);
}

TEST(backward_frees_what_was_saved) {
    ag_tensor *x = leaf();
    int64_t before = statistic(AG_ALLOCATED_BYTES);
    ag_scope_begin();
    ag_tensor *loss = ag_keep(total(ag_exp(ag_neg(x))));
    assert_ok(ag_scope_end());
    assert_int_equal(statistic(AG_ALLOCATED_BYTES) - before, (1 + 3) * sizeof(float));
    ag_backward(loss);
    ag_clear_grad(x);
    assert_int_equal(statistic(AG_ALLOCATED_BYTES) - before, sizeof(float));
    assert_rejected(ag_backward(loss), "freed by an earlier backward");
    ag_release(loss);
}

TEST(a_very_long_tape_needs_no_stack) {
    ag_tensor *x = leaf(), *y = x;
    for (int i = 0; i < 100001; i++)
        y = i % 1000 ? ag_transpose(y, 0, 0) : ag_neg(y);
    ag_backward(total(y));
    assert_values(ag_grad(x), -1, -1, -1);
}

/* Walking each of the 2^100 paths would never end. */
TEST(shared_nodes_are_visited_once) {
    ag_tensor *x = leaf(), *y = x;
    for (int i = 0; i < 100; i++)
        y = ag_add(y, y);
    ag_backward(total(y));
    assert_values(ag_grad(x), 0x1p100, 0x1p100, 0x1p100);
}

SUITE(CASE(gradients_accumulate_until_they_are_cleared), CASE(leaves_do_not_share_a_gradient),
      CASE(detach_integers_and_no_grad_stop_the_gradient), CASE(only_float_leaves_have_gradients),
      CASE(leaves_and_views_are_written_only_without_the_tape),
      CASE(a_write_changes_its_targets_history), CASE(a_view_older_than_a_write_is_refused),
      CASE(a_view_older_than_a_write_is_refused_as_a_source_too),
      CASE(a_changed_saved_tensor_is_refused_before_any_gradient_moves),
      CASE(backward_frees_what_was_saved), CASE(a_very_long_tape_needs_no_stack),
      CASE(shared_nodes_are_visited_once))
