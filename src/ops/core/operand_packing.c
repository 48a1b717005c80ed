#include "ops/core/operand_packing.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "stream/primitives.h"

bool has_matrix_units(const struct view *operand, ag_dtype dtype) {
    return operand->storage &&
           backend_has_matrix_units(stream_backend(view_stream(operand)), dtype);
}

struct layout packed_layout(const struct layout *shape, int innermost) {
    struct layout padded = *shape;
    padded.sizes[innermost] = round_up(shape->sizes[innermost], OCTET);
    struct layout packed = layout_dense_along(&padded, innermost);
    packed.sizes[innermost] = shape->sizes[innermost];
    return packed;
}

static const struct view *allocate_packed(struct frame *frame, const struct view *beside,
                                          ag_dtype dtype, const struct layout *packed) {
    struct view *lines = frame_alias(frame, op_empty(frame, view_stream(beside), dtype,
                                                     SIZES(round_up(layout_span(packed), OCTET))));
    if (!frame_failed(frame))
        layout_copy(&lines->layout, packed);
    return lines;
}

/* An image's few colours and their zeros as one map, which writes whole octets. Two copies would
 * each write a part of every octet, and that takes several times as long. */
static const struct view *select_planes(struct frame *frame, const struct view *values,
                                        int dimension) {
    struct layout shape = values->layout;
    shape.sizes[dimension] = OCTET;
    const struct view *lanes = op_empty(frame, view_stream(values), AG_INT32, &shape);
    op_copy_into(frame, lanes, op_ramp(frame, &shape, 1u << dimension));
    const struct view *octets = frame_alias(frame, INTEGER(0));
    for (int64_t lane = 0; lane < values->layout.sizes[dimension]; lane++)
        octets = OP(frame, where, OP(frame, eq, lanes, INTEGER(lane)),
                    op_narrow(frame, values, dimension, lane, 1), octets);
    return octets;
}

const struct view *op_packed(struct frame *frame, const struct view *values,
                             const struct layout *packed) {
    struct layout moved = values->layout;
    moved.offset %= OCTET;
    if (frame_failed(frame) || layout_equal(&moved, packed))
        return values;
    const struct view *copy = allocate_packed(frame, values, values->dtype, packed), *inside = copy;
    for (int d = 0; d < packed->rank; d++) {
        int64_t size = values->layout.sizes[d];
        if (packed->strides[d] == 1 && packed->sizes[d] == OCTET && size <= OCTET / 2) {
            values = select_planes(frame, values, d);
        } else if (size < packed->sizes[d]) {
            op_copy_into(frame, op_narrow(frame, inside, d, size, packed->sizes[d] - size),
                         INTEGER(0));
            inside = op_narrow(frame, inside, d, 0, size);
        }
    }
    op_copy_into(frame, inside, values);
    return copy;
}

const struct view *op_with_channels_first(struct frame *frame, const struct view *images) {
    const struct layout *layout = &images->layout;
    return !frame_failed(frame) &&
                   view_count(images) >= view_profile(images)->channels_first_elements &&
                   layout->strides[IMAGE_CHANNEL] > 0 &&
                   layout->strides[IMAGE_CHANNEL] < layout->strides[layout->rank - 1]
               ? op_contiguous(frame, images)
               : images;
}

/* With x = high + low, a product is high high + high low + low high. An infinity or a NaN takes
 * part in the first term alone, since in the others it would meet a zero, or its own opposite. */
static const struct view *parts_of(struct frame *frame, const struct view *factor,
                                   const struct view *part, int low_part) {
    const double largest = dtypes[AG_BFLOAT16].largest;
    const struct view *high =
        OP(frame, round_bfloat16, OP(frame, clamp, factor, REAL(-largest), REAL(largest)));
    return OP(frame, where, OP(frame, not_finite, factor),
              OP(frame, where, OP(frame, eq, part, INTEGER(0)), factor, REAL(0)),
              OP(frame, where, OP(frame, eq, part, INTEGER(low_part)), OP(frame, sub, factor, high),
                 high));
}

const struct view *op_bfloat16_parts(struct frame *frame, const struct view *factor, int dimension,
                                     int groups, int innermost, bool is_second) {
    enum { PARTS = 3, LONGEST_STRETCH = 64 };
    struct layout tripled = factor->layout;
    int64_t terms = tripled.sizes[dimension] / groups;
    /* The parts take turns in short stretches of terms, so that the factor is read once. */
    int64_t stretch = terms % OCTET == 0 ? smaller(terms & -terms, LONGEST_STRETCH) : terms;
    tripled.sizes[dimension] *= PARTS;
    tripled = packed_layout(&tripled, innermost);
    const struct view *result = allocate_packed(frame, factor, AG_BFLOAT16, &tripled);
    const struct view *targets = op_split_dimension(
        frame, op_split_dimension(frame, result, dimension, stretch), dimension, PARTS);
    factor =
        op_unsqueeze(frame, op_split_dimension(frame, factor, dimension, stretch), dimension + 1);
    if (frame_failed(frame))
        return &failed_view;
    struct frame_mark mark = frame_mark(frame);
    const struct view *part = op_with_trailing(frame, op_count_to(frame, factor, AG_INT32, PARTS),
                                               tripled.rank - dimension);
    op_copy_into(frame, targets,
                 parts_of(frame, op_expand(frame, factor, &targets->layout),
                          op_expand(frame, part, &targets->layout), is_second ? 1 : 2));
    frame_keep_only(frame, mark, result);
    return result;
}
