#include "support/arrays.h"

enum { CAPACITY = 1024 };

/* The device's name goes between `before` and `after`. */
static void check_printed(ag_tensor *tensor, const char *before, const char *after) {
    char printed[CAPACITY] = "", expected[CAPACITY];
    FILE *file = fmemopen(printed, sizeof printed, "w");
    assert_non_null(file);
    ag_status status = ag_print(tensor, file);
    fclose(file);
    assert_ok(status);
    snprintf(expected, sizeof expected, "tensor(%s, device='%s'%s)\n", before,
             ag_device_name(device), after);
    assert_string_equal(printed, expected);
}

TEST(floats_choose_one_notation) {
    check_printed(TENSOR(1, -20), "[  1., -20.]", "");
    check_printed(TENSOR(0.5, NAN, -INFINITY), "[0.5000,    nan,   -inf]", "");
    check_printed(TENSOR(1e-6, 2), "[1.0000e-06, 2.0000e+00]", "");
}

TEST(other_dtypes_are_named) {
    check_printed(TENSOR_OF(AG_BOOL, 1, 0), "[ true, false]", ", dtype=bool");
    check_printed(TENSOR_OF(AG_UINT8, 255), "[255]", ", dtype=uint8");
    check_printed(ag_from_data(device, AG_INT64, AG_SCALAR, &(int64_t){INT64_MAX}),
                  "9223372036854775807", ", dtype=int64");
}

TEST(dimensions_nest) {
    ag_tensor *x = ag_view(TENSOR(0, 1, 2, 3), AG_DIMS(2, 2));
    check_printed(ag_transpose(x, 0, 1), "[[0., 2.],\n        [1., 3.]]", "");
    check_printed(ag_unsqueeze(x, 1), "[[[0., 1.]],\n\n        [[2., 3.]]]", "");
    check_printed(upload(zeros(SHAPE(0, 3))), "[], shape=[0, 3]", "");
}

TEST(large_tensors_are_abridged) {
    check_printed(ag_arange(device, AG_INT32, 2000),
                  "[   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000]", ", dtype=int32");
}

SUITE(CASE(floats_choose_one_notation), CASE(other_dtypes_are_named), CASE(dimensions_nest),
      CASE(large_tensors_are_abridged))
