#include "ops/linalg/matrices.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/masks.h"
#include "ops/math/complex.h"
#include "ops/math/matmul.h"
#include "stream/storage.h"

#include <float.h>
#include <inttypes.h>

bool check_matrices(struct frame *frame, const struct view *matrices) {
    if (matrices->dtype != AG_FLOAT32 && matrices->dtype != AG_FLOAT64)
        frame_reject(frame, "the matrices must be float32 or float64, not %s",
                     dtypes[matrices->dtype].name);
    else if (matrices->layout.rank != 4 || parts_of(matrices) < 1 || parts_of(matrices) > 2)
        frame_reject(frame, "the input must have two dimensions or more");
    else if (larger(height_of(matrices), width_of(matrices)) >= INT32_MAX)
        frame_reject(frame, "a matrix has fewer than 2^31 rows and columns");
    return !frame_failed(frame);
}

bool check_square(struct frame *frame, const struct view *matrices) {
    if (check_matrices(frame, matrices) && height_of(matrices) != width_of(matrices))
        frame_reject(frame, "the matrices must be square, not %" PRId64 " by %" PRId64,
                     height_of(matrices), width_of(matrices));
    return !frame_failed(frame);
}

bool check_sides(struct frame *frame, const struct view *matrices, const struct view *sides) {
    if (!check_matrices(frame, matrices) || !check_matrices(frame, sides) ||
        !frame_common_stream(frame, (const struct view *[]){matrices, sides}, 2))
        return false;
    if (sides->dtype != matrices->dtype || parts_of(sides) != parts_of(matrices))
        frame_reject(frame, "the operands must have one dtype");
    else if (batch_of(sides) != batch_of(matrices) || height_of(sides) != height_of(matrices))
        frame_reject(frame, "matrices of %" PRId64 " rows do not fit right-hand sides of %" PRId64,
                     height_of(matrices), height_of(sides));
    return !frame_failed(frame);
}

const struct view *matrix_rows(struct frame *frame, const struct view *matrices, int64_t first,
                               int64_t count) {
    return op_narrow(frame, matrices, MATRIX_ROW, first, count);
}

const struct view *matrix_columns(struct frame *frame, const struct view *matrices, int64_t first,
                                  int64_t count) {
    return op_narrow(frame, matrices, MATRIX_COLUMN, first, count);
}

const struct view *matrix_block(struct frame *frame, const struct view *matrices, int64_t row,
                                int64_t rows, int64_t column, int64_t columns) {
    return matrix_columns(frame, matrix_rows(frame, matrices, row, rows), column, columns);
}

const struct view *matrix_diagonal(struct frame *frame, const struct view *matrices) {
    struct view *diagonal = frame_alias(frame, matrices);
    diagonal->layout.sizes[MATRIX_ROW] = smaller(height_of(matrices), width_of(matrices));
    diagonal->layout.sizes[MATRIX_COLUMN] = 1;
    diagonal->layout.strides[MATRIX_ROW] += diagonal->layout.strides[MATRIX_COLUMN];
    return diagonal;
}

const struct view *matrix_real_part(struct frame *frame, const struct view *matrices) {
    return op_narrow(frame, matrices, MATRIX_PART, 0, 1);
}

static const struct view *transposed(struct frame *frame, const struct view *matrices) {
    return op_transpose(frame, matrices, MATRIX_ROW, MATRIX_COLUMN);
}

const struct view *op_adjoint(struct frame *frame, const struct view *matrices) {
    if (parts_of(matrices) == 2 && !frame_failed(frame))
        matrices = OP(
            frame, mul, matrices,
            op_sequence(frame, view_stream(matrices), matrices->dtype, 2, INTEGER(1), INTEGER(-2)));
    return transposed(frame, matrices);
}

static const struct view *empty_matrices(struct frame *frame, const struct view *like, int64_t rows,
                                         int64_t columns) {
    return transposed(frame, op_empty(frame, view_stream(like), like->dtype,
                                      SIZES(batch_of(like), columns, rows, parts_of(like))));
}

const struct view *matrix_copy(struct frame *frame, const struct view *matrices) {
    const struct view *copy =
        empty_matrices(frame, matrices, height_of(matrices), width_of(matrices));
    op_copy_into(frame, copy, matrices);
    return copy;
}

const struct view *matrix_identity(struct frame *frame, const struct view *like, int64_t rows,
                                   int64_t columns) {
    const struct view *identity = empty_matrices(frame, like, rows, columns);
    op_copy_into(frame, identity, REAL(0));
    op_copy_into(frame, matrix_real_part(frame, matrix_diagonal(frame, identity)), REAL(1));
    return identity;
}

const struct view *matrix_triangle(struct frame *frame, const struct view *matrices,
                                   int64_t diagonal, bool upper, const struct view *others) {
    const struct view *kept =
        op_triangular(frame, op_move_dimension(frame, matrices, MATRIX_PART, 1), diagonal, upper,
                      others ? op_move_dimension(frame, others, MATRIX_PART, 1) : REAL(0));
    return op_move_dimension(frame, kept, 1, MATRIX_PART);
}

static struct complex_pair split(struct frame *frame, const struct view *matrices) {
    return (struct complex_pair){op_select(frame, matrices, MATRIX_PART, 0),
                                 op_select(frame, matrices, MATRIX_PART, 1)};
}

static const struct view *joined(struct frame *frame, struct complex_pair values) {
    const int64_t *sizes = values.real->layout.sizes;
    const struct view *matrices = op_empty(frame, view_stream(values.real), values.real->dtype,
                                           SIZES(sizes[0], sizes[1], sizes[2], 2));
    struct complex_pair parts = split(frame, matrices);
    op_copy_into(frame, parts.real, values.real);
    op_copy_into(frame, parts.imaginary, values.imaginary);
    return matrices;
}

const struct view *matrix_product(struct frame *frame, const struct view *left,
                                  const struct view *right) {
    if (parts_of(left) == 2)
        return joined(frame, op_complex_matmul(frame, split(frame, left), split(frame, right)));
    return op_unsqueeze(frame,
                        op_matmul(frame, op_squeeze(frame, left, MATRIX_PART),
                                  op_squeeze(frame, right, MATRIX_PART)),
                        MATRIX_PART);
}

void matrix_subtract_product(struct frame *frame, const struct view *target,
                             const struct view *left, const struct view *right) {
    struct frame_mark start = frame_mark(frame);
    const int64_t *strides = target->layout.strides;
    const struct view *product = /* in the target's own order */
        strides[MATRIX_ROW] < strides[MATRIX_COLUMN]
            ? transposed(frame,
                         matrix_product(frame, transposed(frame, right), transposed(frame, left)))
            : matrix_product(frame, left, right);
    OP_INTO(frame, target, sub, target, product);
    frame_keep_only(frame, start, &failed_view);
}

const struct view *matrix_times(struct frame *frame, const struct view *matrices,
                                const struct view *factors) {
    if (parts_of(matrices) != 2 || parts_of(factors) != 2)
        return OP(frame, mul, matrices, factors);
    struct complex_pair operands[] = {split(frame, matrices), split(frame, factors)};
    return joined(frame, op_complex(frame, FUNCTION_mul, operands));
}

const struct view *matrix_squares(struct frame *frame, const struct view *matrices,
                                  dimension_set dimensions) {
    return op_reduce(frame, REDUCE_SUM, OP(frame, square, matrices),
                     dimensions | 1u << MATRIX_PART);
}

const struct view *matrix_scales(struct frame *frame, const struct view *matrices,
                                 dimension_set dimensions) {
    if (view_count(matrices) == 0)
        return op_full(frame, view_stream(matrices), matrices->dtype, SIZES(1, 1, 1, 1), REAL(1));
    const struct view *largest =
        op_reduce(frame, REDUCE_MAXIMUM, OP(frame, abs, matrices), dimensions | 1u << MATRIX_PART);
    bool is_double = matrices->dtype == AG_FLOAT64;
    const struct view *is_normal =
        OP(frame, logical_and, OP(frame, ge, largest, REAL(is_double ? DBL_MIN : FLT_MIN)),
           OP(frame, le, largest, REAL(is_double ? DBL_MAX : FLT_MAX)));
    const struct view *fraction = OP(frame, binary_fraction, largest);
    return OP(frame, where, is_normal, OP(frame, div, largest, OP(frame, add, fraction, fraction)),
              REAL(1));
}

int largest_block(const struct view *matrices) { return number_bytes(matrices) == 4 ? 32 : 16; }
int widest_panel(const struct view *matrices) { return 64 / number_bytes(matrices); }

enum { THREADS_SIDE = 4 }; /* so small a matrix is one thread's work */

static struct routine routine_for(enum primitive primitive, const struct view *matrices, int team,
                                  int size, int64_t rounds) {
    return (struct routine){primitive,
                            .features = parts_of(matrices) == 2 ? ROUTINE_COMPLEX : 0,
                            .tasks = batch_of(matrices),
                            .rounds = rounds,
                            .team = team,
                            .size = size,
                            .in_place = true,
                            .outputs = {matrices}};
}

struct routine routine_for_blocks(enum primitive primitive, const struct view *blocks) {
    int64_t side = height_of(blocks);
    int size = side <= THREADS_SIDE ? THREADS_SIDE : side <= 16 ? 16 : 32;
    int team = size == THREADS_SIDE ? 1 : size == 16 ? SMALL_TEAM : LARGE_TEAM;
    return routine_for(primitive, blocks, team, size, 32 * side);
}

struct routine routine_for_panels(enum primitive primitive, const struct view *panels) {
    int64_t rows = height_of(panels), columns = width_of(panels);
    int size = columns <= THREADS_SIDE ? THREADS_SIDE : widest_panel(panels);
    int team = rows <= THREADS_SIDE ? 1 : rows <= 2 * SMALL_TEAM ? SMALL_TEAM : LARGE_TEAM;
    return routine_for(primitive, panels, team, size,
                       (columns + 1) * (divide_up(rows, team) + 8) * 3 * size);
}

int64_t first_half(int64_t size, int64_t unit) { return round_up(size / 2, unit); }
