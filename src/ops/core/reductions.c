#include "ops/core/reductions.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/math/moments.h"
#include "stream/primitives.h"

#include <math.h>

dimension_set dimensions_from_dims(struct frame *frame, ag_dims dims, int rank) {
    if (dims.count < 0 || (dims.count && !dims.values)) {
        frame_reject(frame, "the list of dimensions is not valid");
        return 0;
    }
    dimension_set set = dims.count == 0 ? EVERY_DIMENSION : 0;
    for (int i = 0; i < dims.count && !frame_failed(frame); i++) {
        int dimension = (int)clamped(dims.values[i], INT32_MIN, INT32_MAX);
        if (!frame_wrap_dimension(frame, &dimension, rank))
            break;
        if (has_dimension(set, dimension))
            frame_reject(frame, "dimension %d is listed twice", dimension);
        set |= 1u << dimension;
    }
    return set;
}

static struct layout reduced_shape(const struct layout *input, dimension_set dimensions) {
    struct layout shape;
    layout_copy(&shape, input);
    for (int d = 0; d < input->rank; d++)
        if (has_dimension(dimensions, d))
            shape.sizes[d] = 1;
    return shape;
}

int64_t term_count(const struct layout *input, dimension_set dimensions) {
    int64_t count = 1;
    for (int d = 0; d < input->rank; d++)
        if (has_dimension(dimensions, d))
            count *= input->sizes[d];
    return count;
}

const struct view *op_drop_dimensions(struct frame *frame, const struct view *input,
                                      dimension_set dimensions) {
    struct view *result = frame_alias(frame, input);
    for (int d = input->layout.rank - 1; d >= 0; d--)
        if (has_dimension(dimensions, d))
            layout_remove_dimension(&result->layout, d);
    return result;
}

static const struct view *combine(struct frame *frame, enum function function, ag_dtype dtype,
                                  const struct view *input, dimension_set dimensions) {
    dimensions &= (1u << input->layout.rank) - 1;
    struct layout shape = reduced_shape(&input->layout, dimensions);
    const struct view *result = op_empty(frame, view_stream(input), dtype, &shape);
    const struct view *dropped = op_drop_dimensions(frame, result, dimensions);
    if (frame_failed(frame))
        return &failed_view;
    return frame_check(frame, primitive_reduce(frame->name, function, dropped, input, dimensions),
                       result);
}

static const struct view *total(struct frame *frame, enum function function,
                                const struct view *input, dimension_set dimensions) {
    return combine(frame, function,
                   dtype_is_float(input->dtype) ? wide_dtype(input->dtype) : AG_INT64, input,
                   dimensions);
}

static const struct view *mean(struct frame *frame, const struct view *input,
                               dimension_set dimensions) {
    frame_require_float(frame, input, "input");
    return OP(frame, div, total(frame, FUNCTION_add, input, dimensions),
              INTEGER(term_count(&input->layout, dimensions)));
}

static int64_t degrees_of_freedom(const struct view *input, dimension_set dimensions) {
    return larger(term_count(&input->layout, dimensions) - 1, 0);
}

static const struct view *extreme(struct frame *frame, bool largest, const struct view *input,
                                  dimension_set dimensions) {
    if (term_count(&input->layout, dimensions) == 0)
        return frame_reject(frame, "there is no extreme of no elements, in a tensor of shape %s",
                            shape_text(&input->layout).text);
    return combine(frame, largest ? FUNCTION_maximum : FUNCTION_minimum, wide_dtype(input->dtype),
                   input, dimensions);
}

static const struct view *first_extreme(struct frame *frame, bool largest, const struct view *input,
                                        dimension_set dimensions) {
    const struct view *hits = OP(frame, same, input, extreme(frame, largest, input, dimensions));
    const struct view *positions = op_ramp(frame, &input->layout, dimensions);
    return extreme(frame, false, OP(frame, where, hits, positions, INTEGER(INT64_MAX)), dimensions);
}

const struct view *op_reduce_wide(struct frame *frame, enum reducer reducer,
                                  const struct view *input, dimension_set dimensions) {
    switch (reducer) {
    case REDUCE_SUM:
        return total(frame, FUNCTION_add, input, dimensions);
    case REDUCE_PRODUCT:
        return total(frame, FUNCTION_mul, input, dimensions);
    case REDUCE_MEAN:
        return mean(frame, input, dimensions);
    case REDUCE_VARIANCE:
        return op_variance(frame, input, dimensions, 1, NULL);
    case REDUCE_MAXIMUM:
    case REDUCE_MINIMUM:
        return extreme(frame, reducer == REDUCE_MAXIMUM, input, dimensions);
    case REDUCE_ANY:
        return combine(frame, FUNCTION_maximum, AG_BOOL, input, dimensions);
    case REDUCE_ALL:
        return combine(frame, FUNCTION_mul, AG_BOOL, input, dimensions);
    default:
        return first_extreme(frame, reducer == REDUCE_ARGMAX, input, dimensions);
    }
}

const struct view *op_reduce(struct frame *frame, enum reducer reducer, const struct view *input,
                             dimension_set dimensions) {
    const struct view *result = op_reduce_wide(frame, reducer, input, dimensions);
    return dtype_is_float(result->dtype) ? op_cast(frame, result, input->dtype) : result;
}

const struct view *op_norm(struct frame *frame, const struct view *input, double order,
                           dimension_set dimensions) {
    frame_require_float(frame, input, "input");
    const struct view *wide = op_widen(frame, input), *result;
    if (order == 2)
        result =
            OP(frame, sqrt, total(frame, FUNCTION_add, OP(frame, mul, wide, wide), dimensions));
    else if (order == 0)
        result = total(frame, FUNCTION_add, OP(frame, nonzero, wide), dimensions);
    else if (order == 1)
        result = total(frame, FUNCTION_add, OP(frame, abs, wide), dimensions);
    else if (isinf(order))
        result = extreme(frame, order > 0, OP(frame, abs, wide), dimensions);
    else
        result = OP(frame, pow,
                    total(frame, FUNCTION_add, OP(frame, pow, OP(frame, abs, wide), REAL(order)),
                          dimensions),
                    REAL(1 / order));
    return op_cast(frame, result, input->dtype);
}

/* The product of the other terms, which cannot be had by dividing where one is zero. */
static const struct view *product_of_others(struct frame *frame, const struct view *input,
                                            dimension_set dimensions) {
    const struct view *zero = OP(frame, eq, input, REAL(0));
    const struct view *nonzero = OP(frame, where, zero, REAL(1), input);
    const struct view *no_other_zero =
        OP(frame, eq, total(frame, FUNCTION_add, zero, dimensions), zero);
    return OP(frame, where, no_other_zero,
              OP(frame, div, total(frame, FUNCTION_mul, nonzero, dimensions), nonzero), REAL(0));
}

const struct view *op_reduce_gradient(struct frame *frame, enum reducer reducer,
                                      const struct view *gradient, const struct view *input,
                                      const struct layout *input_shape, dimension_set dimensions) {
    struct layout shape = reduced_shape(input_shape, dimensions);
    gradient = op_widen(frame, op_reshape(frame, gradient, &shape));
    if (reduce_gradient_needs_input(reducer))
        input = op_widen(frame, input);
    switch (reducer) {
    case REDUCE_SUM:
        return op_expand(frame, gradient, input_shape);
    case REDUCE_MEAN:
        return op_expand(frame,
                         OP(frame, div, gradient, INTEGER(term_count(input_shape, dimensions))),
                         input_shape);
    case REDUCE_PRODUCT:
        return OP(frame, mul, product_of_others(frame, input, dimensions), gradient);
    case REDUCE_VARIANCE:
        return OP(frame, div,
                  OP(frame, mul, OP(frame, sub, input, mean(frame, input, dimensions)), gradient),
                  REAL(0.5 * (double)degrees_of_freedom(input, dimensions)));
    default: { /* ties share the gradient */
        const struct view *hits =
            OP(frame, eq, input, extreme(frame, reducer == REDUCE_MAXIMUM, input, dimensions));
        return OP(frame, mul, hits,
                  OP(frame, div, gradient, total(frame, FUNCTION_add, hits, dimensions)));
    }
    }
}

const struct view *op_sum_to_shape(struct frame *frame, const struct view *gradient,
                                   const struct layout *shape) {
    if (frame_failed(frame) || layout_same_shape(&gradient->layout, shape))
        return gradient;
    int added = gradient->layout.rank - shape->rank;
    dimension_set dimensions = 0;
    for (int d = 0; d < gradient->layout.rank; d++)
        if (gradient->layout.sizes[d] != (d < added ? 1 : shape->sizes[d - added]))
            dimensions |= 1u << d;
    return op_reshape(
        frame, dimensions ? op_reduce(frame, REDUCE_SUM, gradient, dimensions) : gradient, shape);
}

const struct view *op_nansum(struct frame *frame, const struct view *input,
                             dimension_set dimensions) {
    return op_reduce(frame, REDUCE_SUM,
                     OP(frame, where, OP(frame, isnan, input), BOOLEAN(false), input), dimensions);
}

const struct view *op_trace(struct frame *frame, const struct view *matrix) {
    const struct layout *own = &matrix->layout;
    if (own->rank != 2)
        return frame_reject(frame, "the input must be a matrix, not %s", shape_text(own).text);
    struct view *diagonal = frame_alias(frame, matrix);
    diagonal->layout = (struct layout){1,
                                       own->offset,
                                       {smaller(own->sizes[0], own->sizes[1])},
                                       {own->strides[0] + own->strides[1]}};
    return op_squeeze(frame, op_reduce(frame, REDUCE_SUM, diagonal, EVERY_DIMENSION), 0);
}

bool op_equal(struct frame *frame, const struct view *first, const struct view *second) {
    bool equal = layout_same_shape(&first->layout, &second->layout);
    if (equal)
        op_to_host(frame, &equal,
                   op_reduce(frame, REDUCE_ALL, OP(frame, eq, first, second), EVERY_DIMENSION));
    return equal;
}
