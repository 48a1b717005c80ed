#include "ops/math/packed.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/operand_packing.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/math/matmul.h"
#include "stream/casts.h"
#include "stream/primitives.h"

#include <inttypes.h>
#include <string.h>

enum { LOAD_BYTES = 16 };

enum format op_format_named(struct frame *frame, const char *name) {
    enum format format = 0;
    while (format < FORMAT_COUNT && strcmp(formats[format].name, name) != 0)
        format++;
    if (format == FORMAT_COUNT)
        frame_reject(frame, "'%.40s' is not a format of packed weights", name);
    return format;
}

static void check_bytes(struct frame *frame, const struct packed *weight) {
    const struct format_row *format = &formats[weight->format];
    if (weight->columns % format->block_elements != 0) {
        frame_reject(frame, "a row in %s has a multiple of %d elements, not %" PRId64, format->name,
                     format->block_elements, weight->columns);
        return;
    }
    int64_t bytes = weight->rows * weight->columns / format->block_elements * format->block_bytes;
    if (weight->bytes->dtype != AG_UINT8 || view_count(weight->bytes) != bytes)
        frame_reject(frame,
                     "%" PRId64 " x %" PRId64 " elements in %s are %" PRId64
                     " of uint8, not %" PRId64 " of %s",
                     weight->rows, weight->columns, format->name, bytes, view_count(weight->bytes),
                     dtypes[weight->bytes->dtype].name);
}

static void check_separate_scales(struct frame *frame, const struct packed *weight) {
    const struct format_row *format = &formats[weight->format];
    if (weight->group <= 0 || weight->group > INT32_MAX || weight->group % SHORT_BUNDLE != 0) {
        frame_reject(frame, "a scale must serve a multiple of %d elements, not %" PRId64,
                     SHORT_BUNDLE, weight->group);
        return;
    }
    const struct view *scales = weight->scales;
    bool are_bytes = format->scales == EXPONENT_SCALES || weight->nested[0];
    int64_t count = divide_up(weight->rows * weight->columns, weight->group) *
                    (1 + has_offsets(format->scales));
    if (view_count(scales) != count ||
        (are_bytes ? scales->dtype != AG_UINT8 : !dtype_is_float(scales->dtype)))
        frame_reject(frame,
                     "groups of %" PRId64 " in %s need %" PRId64 " %s as scales, not %" PRId64
                     " of %s",
                     weight->group, format->name, count, are_bytes ? "bytes" : "floats",
                     view_count(scales), dtypes[scales->dtype].name);
}

static void check_nesting(struct frame *frame, const struct packed *weight) {
    static const char *const names[] = {"table", "factors", "offset"};
    if (formats[weight->format].scales != FLOAT_SCALES || !weight->scales) {
        frame_reject(frame, "%s has no scales that could be nested", formats[weight->format].name);
        return;
    }
    const int64_t counts[] = {NESTED_CODES, divide_up(view_count(weight->scales), NESTED_GROUP), 1};
    for (int i = 0; i < LENGTH(counts); i++) {
        const struct view *part = weight->nested[i];
        if (!part || view_count(part) != counts[i] || !dtype_is_float(part->dtype))
            frame_reject(frame, "the %s of these nested scales must be %" PRId64 " floats",
                         names[i], counts[i]);
    }
}

static void check_scales(struct frame *frame, const struct packed *weight) {
    const struct format_row *format = &formats[weight->format];
    bool are_separate = format->scales < OWN_SCALES;
    if (are_separate && weight->scales)
        check_separate_scales(frame, weight);
    else if (are_separate && format->codes != BYTES)
        frame_reject(frame, "%s needs scales", format->name);
    else if (weight->scales)
        frame_reject(frame, "%s has its scales among its bytes", format->name);
    if (weight->nested[0] || weight->nested[1] || weight->nested[2])
        check_nesting(frame, weight);
}

static const struct view *aligned(struct frame *frame, const struct view *view) {
    return view->layout.offset * dtypes[view->dtype].size % LOAD_BYTES == 0
               ? view
               : op_clone(frame, view, view->dtype);
}

static void add_line(struct frame *frame, struct record *record, const struct view *items,
                     ag_dtype dtype) {
    frame_common_stream(frame, (const struct view *[]){record->operands[0], items}, 2);
    items = op_contiguous(frame, op_cast(frame, items, dtype));
    record->operands[record->operation.input_count++] =
        op_view(frame, items, SIZES(1, 1, 1, view_count(items)));
}

/* Checks a weight, and puts its bytes and scales, as a kernel in `dtype` reads them, after the
 * record's other inputs. */
static bool add_weight(struct frame *frame, struct record *record, const struct packed *weight,
                       ag_dtype dtype) {
    if ((unsigned)weight->format >= FORMAT_COUNT)
        frame_reject(frame, "%d is not a format", (int)weight->format);
    else if (weight->rows < 0 || weight->columns < 0)
        frame_reject(frame, "a packed weight's sizes cannot be negative");
    else if (!is_float32_or_narrower(dtype))
        frame_reject(frame, "a packed weight is used in float32, float16 or bfloat16");
    if (frame_failed(frame) || !check_countable(frame, SIZES(weight->rows, weight->columns)) ||
        !frame_common_stream(frame, &weight->bytes, 1))
        return false;
    check_bytes(frame, weight);
    check_scales(frame, weight);
    if (frame_failed(frame))
        return false;

    const struct format_row *format = &formats[weight->format];
    const struct view *scales = weight->scales;
    struct operation *operation = &record->operation;
    record->operands[operation->input_count++] = op_view(
        frame, aligned(frame, op_contiguous(frame, weight->bytes)),
        SIZES(1, 1, weight->rows, weight->columns / format->block_elements * format->block_bytes));
    if (scales)
        add_line(frame, record, scales,
                 scales->dtype == dtype || scales->dtype == AG_UINT8 ? scales->dtype : AG_FLOAT32);
    for (int i = 0; i < LENGTH(weight->nested) && weight->nested[i]; i++)
        add_line(frame, record, weight->nested[i], AG_FLOAT32);
    operation->format = (uint8_t)weight->format;
    operation->dtype = (uint8_t)dtype;
    operation->run = scales ? weight->group : larger(format->block_elements, LONG_BUNDLE);
    return !frame_failed(frame);
}

static const struct view *result_of(struct frame *frame, struct record *record, int64_t rows,
                                    int64_t columns) {
    const struct view *result =
        op_empty(frame, view_stream(record->operands[0]), AG_FLOAT32, SIZES(1, 1, rows, columns));
    record->operands[record->operation.input_count] = result;
    return frame_failed(frame) ? &failed_view
                               : frame_check(frame, primitive_anchor(record), result);
}

const struct view *op_unpack(struct frame *frame, const struct packed *weight, ag_dtype dtype) {
    struct record record = {frame->name, {.primitive = PRIMITIVE_UNPACK, .output_count = 1}};
    if (!add_weight(frame, &record, weight, dtype))
        return &failed_view;
    const struct view *values = result_of(frame, &record, weight->rows, weight->columns);
    return op_cast(frame, op_view(frame, values, SIZES(weight->rows, weight->columns)), dtype);
}

/* In float32. */
static const struct view *wide_product(struct frame *frame, const struct view *input,
                                       const struct packed *weight, bool transposes) {
    struct layout shape = input->layout;
    int64_t depth = transposes ? weight->columns : weight->rows;
    if (shape.rank == 0 || shape.sizes[shape.rank - 1] != depth)
        return frame_reject(frame, "an input of shape %s does not fit a weight of shape %s",
                            shape_text(&shape).text,
                            shape_text(SIZES(weight->rows, weight->columns)).text);
    struct record record = {
        frame->name, {.primitive = PRIMITIVE_PACKED_MATMUL, .input_count = 1, .output_count = 1}};
    if (!frame_common_stream(frame, (const struct view *[]){input, weight->bytes}, 2) ||
        !add_weight(frame, &record, weight, input->dtype))
        return &failed_view;
    shape.rank--;
    int64_t rows = layout_count(&shape), columns = transposes ? weight->rows : weight->columns;
    shape.sizes[shape.rank++] = columns;
    record.operands[0] = aligned(frame, op_reshape(frame, input, SIZES(1, 1, rows, depth)));
    if (transposes)
        record.operands[1] = op_transpose(frame, record.operands[1], 2, 3);
    return frame_failed(frame) ? &failed_view
                               : op_view(frame, result_of(frame, &record, rows, columns), &shape);
}

/* Matrix units multiply so quickly that decoding the weight for each tile of many rows would hold
 * them up. */
static bool repays_unpacking(const struct view *input, int64_t depth, int64_t columns) {
    const struct profile *profile = view_stream(input) ? view_profile(input) : NULL;
    return profile && is_narrow_float(input->dtype) && has_matrix_units(input, input->dtype) &&
           depth > 0 && view_count(input) / depth >= profile->unpacking_rows &&
           columns <= profile->unpacking_elements / depth;
}

const struct view *op_packed_linear(struct frame *frame, const struct view *input,
                                    const struct packed *weight, const struct view *bias) {
    if (bias && (bias->layout.rank != 1 || bias->layout.sizes[0] != weight->rows))
        return frame_reject(frame, "a bias of shape %s does not fit a weight of %" PRId64 " rows",
                            shape_text(&bias->layout).text, weight->rows);
    if (repays_unpacking(input, weight->columns, weight->rows))
        return op_linear(frame, input, op_unpack(frame, weight, input->dtype),
                         bias ? op_cast(frame, bias, input->dtype) : NULL);
    const struct view *result = wide_product(frame, input, weight, true);
    return op_cast(frame, bias ? OP(frame, add, result, bias) : result, input->dtype);
}

const struct view *op_packed_linear_gradient(struct frame *frame, const struct view *gradient,
                                             const struct packed *weight) {
    if (repays_unpacking(gradient, weight->rows, weight->columns))
        return op_matmul(frame, gradient, op_unpack(frame, weight, gradient->dtype));
    return op_cast(frame, wide_product(frame, gradient, weight, false), gradient->dtype);
}

const struct view *op_product_with_cast(struct frame *frame, const struct view *left,
                                        const struct view *right) {
    struct view codes;
    struct packed weight = {0};
    if (!recall_cast(right, &codes, &weight.format))
        return NULL;
    const int64_t *sizes = right->layout.sizes;
    bool transposes = !layout_is_contiguous(&right->layout);
    weight.bytes = frame_share(frame, transposes ? op_transpose(frame, &codes, 2, 3) : &codes);
    weight.rows = sizes[2 + transposes], weight.columns = sizes[3 - transposes];
    storage_release(codes.storage);
    if (sizes[0] * sizes[1] != 1 || !layout_is_contiguous(&weight.bytes->layout) ||
        weight.columns % SHORT_BUNDLE != 0 || repays_unpacking(left, sizes[2], sizes[3]))
        return NULL;
    const struct view *result = wide_product(frame, left, &weight, transposes);
    if (!frame_failed(frame))
        bypass_cast(right);
    return result;
}

void op_remember_cast(struct frame *frame, const struct view *result, const struct view *codes,
                      enum format format) {
    if (!frame_failed(frame))
        remember_cast(result, codes, format);
}

/* Bytes are exact in float16, and a sum of so many of their products is exact in float32. Matrix
 * units may add with fewer digits than that, so the sums stay well short of 2^24. */
const struct view *op_int8_matmul(struct frame *frame, const struct view *left,
                                  const struct view *right) {
    enum { EXACT_TERMS = 256 };
    if (left->dtype != AG_INT8 || right->dtype != AG_INT8 || left->layout.rank != 2 ||
        right->layout.rank != 2 || left->layout.sizes[1] != right->layout.sizes[0])
        return frame_reject(frame, "it multiplies two int8 matrices whose shapes fit");
    const struct view *sums =
        op_zeros(frame, left, AG_INT32, SIZES(left->layout.sizes[0], right->layout.sizes[1]));
    struct frame_mark mark = frame_mark(frame);
    for (int64_t first = 0; first < left->layout.sizes[1] && !frame_failed(frame);
         first += EXACT_TERMS) {
        const struct view *part = op_wide_matmul(
            frame, op_cast(frame, op_narrow(frame, left, 1, first, EXACT_TERMS), AG_FLOAT16),
            op_cast(frame, op_narrow(frame, right, 0, first, EXACT_TERMS), AG_FLOAT16));
        sums = frame_keep_only(frame, mark, OP(frame, add, sums, op_cast(frame, part, AG_INT32)));
    }
    return sums;
}
