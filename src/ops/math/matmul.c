#include "ops/math/matmul.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/operand_packing.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/math/packed.h"
#include "stream/primitives.h"

static int64_t size_from_end(const struct view *view, int back) {
    return view->layout.sizes[view->layout.rank - back];
}

static void take_batch_shape(struct layout *shape, const struct view *matrices) {
    layout_copy(shape, &matrices->layout);
    shape->rank -= 2;
}

static void take_with_matrix(struct layout *shape, const struct layout *batch, int64_t rows,
                             int64_t columns) {
    layout_copy(shape, batch);
    layout_insert_dimension(shape, shape->rank, rows, 0);
    layout_insert_dimension(shape, shape->rank, columns, 0);
}

/* Reshapes a tensor to a matrix, in which every leading dimension becomes part of the rows. */
static const struct view *as_matrix(struct frame *frame, const struct view *input) {
    if (frame_failed(frame))
        return &failed_view;
    struct layout leading = input->layout;
    leading.rank--;
    return op_reshape(
        frame, input,
        &(struct layout){2, 0, {layout_count(&leading), size_from_end(input, 1)}, {0}});
}

/* The primitive takes two batch dimensions, which is enough for heads that were transposed. */
static const struct view *as_batches(struct frame *frame, const struct view *matrices,
                                     const struct layout *batch) {
    int64_t rows = size_from_end(matrices, 2), columns = size_from_end(matrices, 1);
    if (batch->rank == 0) { /* the usual case, which needs no search for strides */
        struct view *single = frame_alias(frame, matrices);
        while (single->layout.rank < 4)
            layout_insert_dimension(&single->layout, 0, 1, rows * columns);
        return single;
    }
    struct layout whole;
    take_with_matrix(&whole, batch, rows, columns);
    int64_t inner = batch->sizes[batch->rank - 1], outer = 1;
    for (int d = 0; d < batch->rank - 1; d++)
        outer *= batch->sizes[d];
    return op_reshape(frame, op_expand(frame, matrices, &whole),
                      SIZES(outer, inner, rows, columns));
}

/* Multiplies integers, which the matmul primitive lacks, as a sum of pointwise products. The result
 * is cut into blocks, so that indices stay narrow. Fusion makes one kernel of each block, and gives
 * the products no memory. */
/* NOLINTNEXTLINE(misc-no-recursion): each level halves a size */
static void sum_products(struct frame *frame, const struct view *result, const struct view *left,
                         const struct view *right) {
    enum { MOST_PRODUCTS = 1 << 24, DEPTH = 3 };
    const int64_t *sizes = result->layout.sizes;
    int longest = 0;
    for (int d = 1; d < result->layout.rank; d++)
        longest = sizes[d] > sizes[longest] ? d : longest;
    if (frame_failed(frame) || sizes[longest] <= 1 ||
        size_from_end(left, 1) <= MOST_PRODUCTS / larger(view_count(result), 1)) {
        frame_expect_terms(frame, view_count(result), size_from_end(left, 1));
        const struct view *products =
            OP(frame, mul, op_unsqueeze(frame, left, -1), op_unsqueeze(frame, right, -3));
        op_copy_into(frame, result,
                     op_squeeze(frame, op_reduce(frame, REDUCE_SUM, products, 1u << DEPTH), DEPTH));
        return;
    }
    for (int64_t half = divide_up(sizes[longest], 2), start = 0; start < sizes[longest];
         start += half) {
        struct frame block;
        frame_open(&block, frame->name);
        sum_products(&block, op_narrow(&block, result, longest, start, half),
                     longest == 3 ? left : op_narrow(&block, left, longest, start, half),
                     longest == 2 ? right : op_narrow(&block, right, longest, start, half));
        if (!frame_close_within(frame, &block))
            return;
    }
}

static const struct view *summed_product(struct frame *frame, const struct view *left,
                                         const struct view *right) {
    const int64_t *sizes = left->layout.sizes;
    const struct view *result =
        op_empty(frame, view_stream(left), left->dtype,
                 SIZES(sizes[0], sizes[1], sizes[2], size_from_end(right, 1)));
    sum_products(frame, result, left, right);
    return result;
}

/* The steps that follow a product. Nothing fuses with a product that a vendor's library computes,
 * so the library is asked to do these steps itself. */
struct epilogue {
    const struct view *row; /* a bias to add, or NULL; set to NULL once it has been added */
    ag_dtype dtype;
    bool is_last; /* nothing but the row's addition precedes the rounding to `dtype` */
};

static struct operation matmul_operation(const struct frame *frame, ag_dtype dtype) {
    return (struct operation){.primitive = PRIMITIVE_MATMUL,
                              .dtype = dtype,
                              .input_count = 2,
                              .output_count = 1,
                              .features =
                                  frame->allows_tf32 && dtype == AG_FLOAT32 ? CONTRACTION_TF32 : 0};
}

static struct layout product_shape(const struct view *left, const struct view *right) {
    const int64_t *sizes = left->layout.sizes;
    return (struct layout){4, 0, {sizes[0], sizes[1], sizes[2], right->layout.sizes[3]}, {0}};
}

static bool is_for_library(const struct frame *frame, const struct view *left,
                           const struct view *right) {
    struct operation operation = matmul_operation(frame, left->dtype);
    return stream_backend(view_stream(left))->capabilities & CAN(LIBRARY) && view_count(left) &&
           view_count(right) &&
           library_claims(
               view_stream(left), &operation,
               (struct layout[]){left->layout, right->layout, product_shape(left, right)});
}

static const struct view *anchored_product(struct frame *frame, const struct view *left,
                                           const struct view *right, struct epilogue *epilogue) {
    struct layout shape = product_shape(left, right);
    struct record record = {frame->name, matmul_operation(frame, left->dtype), {left, right}};
    bool is_claimed = is_for_library(frame, left, right);
    record.operation.features = is_claimed ? record.operation.features | CLAIMED : 0;
    bool finishes = is_claimed && left->dtype != AG_FLOAT64 && epilogue->is_last &&
                    (!epilogue->row || epilogue->row->layout.sizes[0] == shape.sizes[3]);
    if (finishes && epilogue->row) {
        const struct view *row = epilogue->row;
        if (row->layout.offset * dtypes[row->dtype].size % LIBRARY_ROW_ALIGNMENT != 0)
            row = op_clone(frame, row, row->dtype);
        record.operands[record.operation.input_count++] = op_expand(frame, row, &shape);
        epilogue->row = NULL;
    }
    const struct view *result = op_empty(
        frame, view_stream(left), finishes ? epilogue->dtype : wide_dtype(left->dtype), &shape);
    record.operands[record.operation.input_count] = result;
    if (frame_failed(frame))
        return &failed_view;
    return frame_check(frame, primitive_anchor(&record), result);
}

/* The dimension along which matrices run in memory. */
static int innermost_of(const struct view *matrices) {
    return matrices->layout.strides[2] < matrices->layout.strides[3] ? 2 : 3;
}

static const struct view *padded(struct frame *frame, const struct view *matrices, int64_t rows,
                                 int64_t columns) {
    const struct layout *own = &matrices->layout;
    if (own->sizes[2] == rows && own->sizes[3] == columns &&
        layout_has_aligned_runs(own, innermost_of(matrices), OCTET))
        return matrices;
    struct layout packed =
        packed_layout(SIZES(own->sizes[0], own->sizes[1], rows, columns), innermost_of(matrices));
    return op_packed(frame, matrices, &packed);
}

/* Whether the product is large enough to repay copies of its factors. */
static bool repays_copies(const struct view *left, const struct view *right, int shortest_side) {
    return smaller(smaller(size_from_end(left, 2), size_from_end(left, 1)),
                   size_from_end(right, 1)) >= shortest_side &&
           view_count(left) && !layout_repeats(&left->layout) && !layout_repeats(&right->layout);
}

/* Matrix units are many times faster on whole octets, so odd sizes are padded with zeros. */
static const struct view *padded_product(struct frame *frame, const struct view *left,
                                         const struct view *right, struct epilogue *epilogue) {
    int64_t rows = size_from_end(left, 2), depth = size_from_end(left, 1),
            columns = size_from_end(right, 1);
    if (innermost_of(left) == 3 || innermost_of(right) == 2)
        depth = round_up(depth, OCTET);
    left = padded(frame, left, innermost_of(left) == 2 ? round_up(rows, OCTET) : rows, depth);
    right = padded(frame, right, depth, round_up(columns, OCTET));
    if (frame_failed(frame))
        return &failed_view;
    const struct view *result = anchored_product(frame, left, right, epilogue);
    /* Nothing fuses across the slices, so a result that they cut is narrowed before them. */
    bool is_cut = size_from_end(left, 2) > rows || size_from_end(right, 1) > columns;
    if (is_cut && epilogue->is_last && !epilogue->row)
        result = op_cast(frame, result, epilogue->dtype);
    result = op_slice(frame, result, (struct slice){2, 0, rows, 1});
    return op_contiguous(frame, op_slice(frame, result, (struct slice){3, 0, columns, 1}));
}

static const struct view *float_product(struct frame *frame, const struct view *left,
                                        const struct view *right, struct epilogue *epilogue) {
    const struct view *from_codes = op_product_with_cast(frame, left, right);
    if (from_codes)
        return from_codes;
    const struct profile *profile = view_profile(left);
    if (frame->allows_tf32 && left->dtype == AG_FLOAT32 && has_matrix_units(left, AG_BFLOAT16) &&
        repays_copies(left, right, profile->parts_side) && !is_for_library(frame, left, right)) {
        left = op_bfloat16_parts(frame, left, 3, 1, innermost_of(left), false);
        right = op_bfloat16_parts(frame, right, 2, 1, innermost_of(right), true);
        epilogue->is_last = false;
    }
    if (frame_failed(frame))
        return &failed_view;
    return has_matrix_units(left, left->dtype) && repays_copies(left, right, profile->padding_side)
               ? padded_product(frame, left, right, epilogue)
               : anchored_product(frame, left, right, epilogue);
}

static const struct view *multiply_matrices(struct frame *frame, const struct view *left,
                                            const struct view *right, struct epilogue *epilogue) {
    struct layout batch, other, shape;
    take_batch_shape(&batch, left);
    take_batch_shape(&other, right);
    if (!broadcast_shape(frame, &batch, &other))
        return &failed_view;
    take_with_matrix(&shape, &batch, size_from_end(left, 2), size_from_end(right, 1));
    if (!check_countable(frame, &shape))
        return &failed_view;
    if (other.rank == 0 && batch.rank > 0 && layout_is_contiguous(&left->layout)) {
        left = as_matrix(frame, left); /* one tall product is faster than many short ones */
        batch.rank = 0;
    }
    if (frame_failed(frame))
        return &failed_view;
    left = as_batches(frame, left, &batch);
    right = as_batches(frame, right, &batch);
    if (frame_failed(frame))
        return &failed_view;
    if (!dtype_is_float(left->dtype))
        return op_reshape(frame, summed_product(frame, left, right), &shape);
    return op_view(frame, float_product(frame, left, right, epilogue), &shape);
}

/* The product of 16-bit floats is float32, except where the epilogue's rounding has already been
 * applied to it. */
static const struct view *wide_product(struct frame *frame, const struct view *left,
                                       const struct view *right, struct epilogue *epilogue) {
    int left_rank = left->layout.rank, right_rank = right->layout.rank;
    if (!frame_common_stream(frame, (const struct view *[]){left, right}, 2))
        return &failed_view;
    if (left_rank == 0 || right_rank == 0 ||
        size_from_end(left, 1) != size_from_end(right, right_rank == 1 ? 1 : 2))
        return frame_reject(frame, "the shapes %s and %s cannot be multiplied",
                            shape_text(&left->layout).text, shape_text(&right->layout).text);
    if (left->dtype != right->dtype || left->dtype == AG_BOOL)
        return frame_reject(frame, "the operands must be numbers of one dtype, not %s and %s",
                            dtypes[left->dtype].name, dtypes[right->dtype].name);

    left = left_rank == 1 ? op_unsqueeze(frame, left, 0) : left;
    right = right_rank == 1 ? op_unsqueeze(frame, right, 1) : right;
    if (frame_failed(frame))
        return &failed_view;
    const struct view *result = multiply_matrices(frame, left, right, epilogue);
    result = left_rank == 1 ? op_squeeze(frame, result, -2) : result;
    return right_rank == 1 ? op_squeeze(frame, result, -1) : result;
}

static bool is_plain_row(const struct view *addend, const struct view *right) {
    return view_stream(addend) == view_stream(right) && addend->dtype == right->dtype &&
           addend->layout.rank == 1 && right->layout.rank > 1 &&
           addend->layout.sizes[0] == size_from_end(right, 1) && addend->layout.strides[0] == 1;
}

/* `addend` may be NULL. */
static const struct view *product_plus(struct frame *frame, const struct view *left,
                                       const struct view *right, const struct view *addend) {
    struct epilogue epilogue = {addend, left->dtype, !addend || is_plain_row(addend, right)};
    const struct view *result = wide_product(frame, left, right, &epilogue);
    if (epilogue.row && check_writable(frame, result, &addend->layout))
        result = OP(frame, add, result, addend);
    return op_cast(frame, result, left->dtype);
}

const struct view *op_wide_matmul(struct frame *frame, const struct view *left,
                                  const struct view *right) {
    return wide_product(frame, left, right, &(struct epilogue){0});
}

const struct view *op_matmul(struct frame *frame, const struct view *left,
                             const struct view *right) {
    return product_plus(frame, left, right, NULL);
}

static bool is_number(const struct view *number, int value) {
    return dtype_is_float(number->dtype) ? number->number.real == value
                                         : number->number.integer == value;
}

const struct view *op_wide_addmm(struct frame *frame, const struct view *addend,
                                 const struct view *left, const struct view *right,
                                 const struct view *addend_scale,
                                 const struct view *product_scale) {
    const struct view *result = op_wide_matmul(frame, left, right);
    check_writable(frame, result, &addend->layout);
    if (!is_number(product_scale, 1))
        result = OP(frame, mul, result, product_scale);
    return is_number(addend_scale, 0) ? result
                                      : OP(frame, add_scaled, result, addend, addend_scale);
}

const struct view *op_addmm(struct frame *frame, const struct view *addend, const struct view *left,
                            const struct view *right, const struct view *addend_scale,
                            const struct view *product_scale) {
    if (is_number(addend_scale, 1) && is_number(product_scale, 1))
        return product_plus(frame, left, right, addend);
    return op_cast(frame, op_wide_addmm(frame, addend, left, right, addend_scale, product_scale),
                   left->dtype);
}

static const struct view *transposed(struct frame *frame, const struct view *matrices) {
    return op_transpose(frame, matrices, -2, -1);
}

const struct view *op_matmul_gradient(struct frame *frame, bool of_left,
                                      const struct view *gradient, const struct layout *own,
                                      const struct view *other) {
    /* Vectors are put back as the row and the column that they stood for. */
    if ((of_left ? other->layout.rank : own->rank) == 1)
        gradient = op_unsqueeze(frame, gradient, -1);
    if ((of_left ? own->rank : other->layout.rank) == 1)
        gradient = op_unsqueeze(frame, gradient, -2);
    if (other->layout.rank == 1)
        other = op_unsqueeze(frame, other, of_left ? 1 : 0);

    const struct view *result;
    if (of_left)
        result = op_matmul(frame, gradient, transposed(frame, other));
    else if (own->rank <= 2) /* the sum over batches is part of the product */
        result = op_matmul(frame, transposed(frame, as_matrix(frame, other)),
                           as_matrix(frame, gradient));
    else
        result = op_matmul(frame, transposed(frame, other), gradient);
    return own->rank == 1 ? op_squeeze(frame, result, of_left ? -2 : -1) : result;
}

const struct view *op_linear(struct frame *frame, const struct view *input,
                             const struct view *weight, const struct view *bias) {
    if (input->layout.rank == 0 || weight->layout.rank != 2 ||
        size_from_end(input, 1) != weight->layout.sizes[1])
        return frame_reject(frame, "an input of shape %s does not fit a weight of shape %s",
                            shape_text(&input->layout).text, shape_text(&weight->layout).text);
    if (bias && (bias->layout.rank != 1 || bias->layout.sizes[0] != weight->layout.sizes[0]))
        return frame_reject(frame, "a bias of shape %s does not fit a weight of shape %s",
                            shape_text(&bias->layout).text, shape_text(&weight->layout).text);
    return product_plus(frame, input, transposed(frame, weight), bias);
}

/* The sum, over all rows, of the outer product of a row of `left` and that row of `right`. */
static const struct view *sum_outer_products(struct frame *frame, const struct view *left,
                                             const struct view *right) {
    const struct view *columns = transposed(frame, as_matrix(frame, left));
    return op_matmul(frame, columns, as_matrix(frame, right));
}

void op_linear_gradients(struct frame *frame, const struct view *gradient, const struct view *input,
                         const struct view *weight, bool column_major, const bool wanted[3],
                         const struct view *results[3]) {
    results[0] = results[1] = results[2] = NULL;
    if (wanted[2])
        results[2] = gradient->layout.rank > 1
                         ? op_reduce_away(frame, REDUCE_SUM, gradient,
                                          (1u << (gradient->layout.rank - 1)) - 1)
                         : gradient;
    if (wanted[1])
        results[1] = column_major ? transposed(frame, sum_outer_products(frame, input, gradient))
                                  : sum_outer_products(frame, gradient, input);
    /* The input's gradient comes last, so that the next operator can fuse with it. */
    if (wanted[0])
        results[0] = op_matmul(frame, gradient, weight);
}
