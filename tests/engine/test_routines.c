/* Each form of each routine, on every route. tests/pytorch/algorithms/ judges their accuracy. */
#include "support/arrays.h"

#include "autograd/tensor.h"
#include "base/arithmetic.h"
#include "ops/core/pointwise.h"
#include "ops/linalg/qr.h"
#include "ops/linalg/solves.h"
#include "ops/linalg/spectra.h"

#include <math.h>

/* ---- Lines */

TEST(scans_of_each_team) {
    const struct shape shapes[] = {
        {3, {5, 13, 1}}, {3, {2, 200, 1}}, {3, {2, 900, 2}}, {3, {1, 300, 9}}, {3, {1, 9001, 1}}};
    for (int i = 0; i < LENGTH(shapes); i++) {
        struct array terms = random_integers(shapes[i], -9, 9), totals = zeros(shapes[i]);
        int64_t inner = shapes[i].sizes[2], line = shapes[i].sizes[1] * inner;
        for (int64_t at = 0; at < terms.count; at++)
            totals.values[at] =
                terms.values[at] + (at % line < inner ? 0 : totals.values[at - inner]);
        assert_exact(ag_cumsum(place(terms, i % 2 ? AG_INT64 : AG_FLOAT32, STRIDED), 1), totals);
    }
}

/* The positions that put each row in stable, descending order. Values are from 0 to 999. */
static struct array order_of(struct array values, int64_t count) {
    int64_t rows = values.shape.sizes[0], length = values.shape.sizes[1];
    struct array order = zeros(SHAPE(rows, count));
    for (int64_t row = 0; row < rows; row++)
        for (int64_t value = 999, found = 0; value >= 0; value--)
            for (int64_t at = 0; at < length && found < count; at++)
                if (values.values[row * length + at] == (double)value)
                    order.values[row * count + found++] = (double)at;
    return order;
}

TEST(sorting_and_selection) {
    const int64_t lengths[] = {2, 37, 2048, 2049, 9001};
    for (int i = 0; i < LENGTH(lengths); i++) {
        name_case("%d keys", (int)lengths[i]);
        struct array values = random_integers(SHAPE(3, lengths[i]), 0, 999);
        assert_exact(ag_argsort(upload(values), 1, true), order_of(values, lengths[i]));
        int64_t count = smaller(lengths[i], 5 + 100 * i);
        assert_exact(ag_topk(upload(values), count, 1, true).indices, order_of(values, count));
    }
}

TEST(segments_that_are_long_short_and_empty) {
    enum { COUNT = 9001, ROWS = 700, COLUMNS = 3 };
    struct array rows = random_reals(SHAPE(COUNT), 0, 1), sums = zeros(SHAPE(ROWS, COLUMNS));
    struct array terms = random_integers(SHAPE(COUNT, COLUMNS), -9, 9);
    for (int i = 0; i < COUNT; i++) {
        rows.values[i] = floor(pow(rows.values[i], 12) * (ROWS - 1));
        for (int column = 0; column < COLUMNS; column++)
            sums.values[(int)rows.values[i] * COLUMNS + column] +=
                terms.values[i * COLUMNS + column];
    }
    assert_exact(ag_index_add(ag_zeros(device, AG_FLOAT32, AG_DIMS(ROWS, COLUMNS)), 0,
                              place(rows, AG_INT64, CONTIGUOUS), upload(terms)),
                 sums);
}

TEST(fourier_transforms) {
    const int64_t lengths[] = {6, 67, 400, 2560};
    for (int i = 0; i < LENGTH(lengths); i++) {
        int64_t length = lengths[i], terms = length / 2 + 1;
        name_case("%d points", (int)length);
        struct array signals = random_reals(SHAPE(3, length), -0.1, 0.1);
        struct array spectra = zeros(SHAPE(3, terms, 2));
        for (int64_t at = 0; at < spectra.count; at++) {
            for (int64_t point = 0; point < length; point++) {
                double angle =
                    2 * M_PI * (double)(at / 2 % terms * point % length) / (double)length;
                spectra.values[at] += signals.values[at / 2 / terms * length + point] *
                                      (at % 2 ? -sin(angle) : cos(angle));
            }
        }
        assert_close(ag_rfft(upload(signals)), spectra, 1e-5);
        assert_close(ag_irfft(upload(spectra), length), signals, 1e-6);
    }
}

/* ---- Matrices. The factors must multiply to what was factored. */

static void assert_matrices(struct frame *frame, const struct view *actual, struct array expected) {
    assert_ok(frame->status);
    ag_tensor *tensor = tensor_create(actual);
    assert_close(tensor, expected, 1e-4);
    ag_release(tensor);
}

/* Hermitian, and positive definite by their diagonals. */
static struct array definite(int64_t side, int64_t parts) {
    struct array matrices = random_reals(SHAPE(2, side, side, parts), -0.5, 0.5);
    for (int64_t at = 0; at < matrices.count; at++) {
        int64_t part = at % parts, column = at / parts % side, row = at / parts / side % side;
        double mirrored = *element(matrices, at / parts / side / side, column, row, part);
        if (column < row)
            matrices.values[at] = part ? -mirrored : mirrored;
        if (column == row)
            matrices.values[at] = part ? 0 : (double)side;
    }
    return matrices;
}

static void check_cholesky(struct frame *frame, int64_t side, int64_t parts) {
    struct array matrices = definite(side, parts);
    const struct view *info, *lower = op_cholesky(frame, &upload(matrices)->view, &info);
    assert_matrices(frame, matrix_product(frame, lower, op_adjoint(frame, lower)), matrices);
    assert_matrices(frame, info, zeros(SHAPE(2)));
}

static void check_lu(struct frame *frame, int64_t side, int64_t parts) {
    struct array matrices = random_reals(SHAPE(2, side * side / 8 + side, side, parts), -1, 1);
    struct lu lu = op_lu(frame, &upload(matrices)->view, true);
    const struct view *product = matrix_product(frame, op_lu_triangle(frame, lu.factors, false),
                                                op_lu_triangle(frame, lu.factors, true));
    assert_matrices(frame, matrix_product(frame, op_lu_permutation(frame, &lu), product), matrices);
}

static void check_qr(struct frame *frame, int64_t side, int64_t parts) {
    struct array matrices = random_reals(SHAPE(2, side * side / 8 + side, side, parts), -1, 1);
    struct qr qr = op_qr(frame, &upload(matrices)->view);
    assert_matrices(
        frame,
        matrix_product(frame, op_qr_columns(frame, &qr, side), op_qr_triangle(frame, &qr, side)),
        matrices);
}

static void check_eigh(struct frame *frame, int64_t side, int64_t parts) {
    struct array matrices = definite(side, parts);
    struct spectrum found = op_eigh(frame, &upload(matrices)->view);
    const struct view *scaled = OP(frame, mul, op_adjoint(frame, found.right), found.values);
    assert_matrices(frame, matrix_product(frame, found.left, scaled), matrices);
}

/* A thread's, a small team's and a large team's forms, and then complex numbers. */
static void for_each_team(void (*check)(struct frame *, int64_t side, int64_t parts)) {
    const int64_t cases[][2] = {{3, 1}, {13, 1}, {45, 1}, {19, 2}};
    for (int i = 0; i < LENGTH(cases); i++) {
        name_case("side %d, with %d parts", (int)cases[i][0], (int)cases[i][1]);
        struct frame frame;
        frame_open(&frame, "test");
        check(&frame, cases[i][0], cases[i][1]);
        assert_ok(frame_close(&frame));
    }
}

TEST(cholesky) { for_each_team(check_cholesky); }
TEST(lu) { for_each_team(check_lu); }
TEST(qr) { for_each_team(check_qr); }
TEST(eigenvalues) { for_each_team(check_eigh); }

TEST(a_matrix_without_a_solution_spoils_the_result) {
    ag_tensor *ones = ag_ones(device, AG_FLOAT32, AG_DIMS(3, 3));
    assert_fails(ag_item(ag_sum(ag_solve(ones, ones), AG_ALL, false)), AG_BAD_VALUE, "singular");
    assert_fails(ag_item(ag_sum(ag_cholesky(ones), AG_ALL, false)), AG_BAD_VALUE,
                 "not positive definite");
    assert_rejected(ag_solve(ones, ag_ones(device, AG_FLOAT32, AG_DIMS(2, 3))),
                    "need matrices of shape [2, 2], not [3, 3]");
    assert_rejected(ag_fft(ones), "[..., length, 2], not [3, 3]");
    assert_rejected(ag_irfft(ag_slice(ones, 1, 0, 2, 1), 9), "too short");
}

TEST(no_kernel_was_left_to_the_cpu) {
    assert_true(refuses_kernels() || statistic(AG_CPU_FALLBACKS) == 0);
}

SUITE(CASE(scans_of_each_team), CASE(sorting_and_selection),
      CASE(segments_that_are_long_short_and_empty), CASE(fourier_transforms), CASE(cholesky),
      CASE(lu), CASE(qr), CASE(eigenvalues), CASE(a_matrix_without_a_solution_spoils_the_result),
      CASE(no_kernel_was_left_to_the_cpu))
