#include "ops/core/pointwise.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/views.h"
#include "stream/primitives.h"

bool broadcast_shape(struct frame *frame, struct layout *shape, const struct layout *other) {
    for (int back = 1; back <= smaller(shape->rank, other->rank); back++) {
        int64_t ours = shape->sizes[shape->rank - back], theirs = other->sizes[other->rank - back];
        if (ours != theirs && ours != 1 && theirs != 1) {
            frame_reject(frame, "the shapes %s and %s cannot be broadcast together",
                         shape_text(shape).text, shape_text(other).text);
            return false;
        }
    }
    while (shape->rank < other->rank)
        layout_insert_dimension(shape, 0, 1, 0);
    for (int back = 1; back <= other->rank; back++)
        if (shape->sizes[shape->rank - back] == 1)
            shape->sizes[shape->rank - back] = other->sizes[other->rank - back];
    return check_countable(frame, shape);
}

bool check_writable(struct frame *frame, const struct view *target, const struct layout *source) {
    const struct layout *layout = &target->layout;
    bool fits = source->rank <= layout->rank;
    for (int back = 1; fits && back <= source->rank; back++)
        fits = source->sizes[source->rank - back] == 1 ||
               source->sizes[source->rank - back] == layout->sizes[layout->rank - back];
    if (!fits)
        frame_reject(frame, "values of shape %s cannot be written to a tensor of shape %s",
                     shape_text(source).text, shape_text(layout).text);
    if (layout_repeats(layout) && layout_count(layout) > 0)
        frame_reject(frame,
                     "the target is a broadcast view, whose elements share memory; clone it");
    return !frame_failed(frame);
}

/* PyTorch's rule of type promotion. Tensors with dimensions outrank tensors without, which outrank
 * numbers. An operand of a lower standing counts only if its dtype is of a higher category. */
static ag_dtype promoted_dtype(const struct view *const *inputs, int count) {
    ag_dtype result = inputs[0]->dtype;
    int standing = -1;
    for (int i = 0; i < count; i++) {
        ag_dtype dtype = inputs[i]->dtype;
        int own = inputs[i]->kind == VIEW_NUMBER ? 0 : inputs[i]->layout.rank == 0 ? 1 : 2;
        int gain = (int)dtypes[dtype].category - (int)dtypes[result].category;
        if (gain < 0 || (gain == 0 && own < standing))
            continue;
        result = gain == 0 && own == standing ? dtype_promote(result, dtype) : dtype;
        standing = own;
    }
    return result;
}

/* The device, dtypes and result shape of a pointwise call whose operands have been checked. */
struct signature {
    struct stream *stream;
    ag_dtype computed, result;
    struct layout shape;
};

static bool is_wide_integer(const struct view *view) {
    return view->kind == VIEW_NUMBER && !dtype_is_float(view->dtype) &&
           view->number.integer != (int32_t)view->number.integer;
}

/* Ill-conditioned functions magnify float32's rounding far beyond the last digits, so they are
 * computed in float64 where the device has it. */
static bool is_ill_conditioned(enum function function) {
    return function >= FUNCTION_polygamma && function <= FUNCTION_legendre_polynomial_p;
}

static bool resolve(struct frame *frame, enum function function, const struct view *const *inputs,
                    struct signature *signature) {
    int arity = functions[function].arity, conditions = function == FUNCTION_where;
    signature->stream = frame_common_stream(frame, inputs, arity);
    if (!signature->stream)
        return false;
    ag_dtype dtype = promoted_dtype(inputs + conditions, arity - conditions);
    if (!functions[function].integer && !dtype_is_float(dtype))
        dtype = AG_FLOAT32;
    if (!functions[function].real && dtype_is_float(dtype))
        frame_reject(frame, "the operands must be integers or bool, not %s", dtypes[dtype].name);
    if (conditions && inputs[0]->dtype != AG_BOOL)
        frame_reject(frame, "the condition must be bool, not %s", dtypes[inputs[0]->dtype].name);
    if ((function == FUNCTION_sub || function == FUNCTION_neg) &&
        (inputs[0]->dtype == AG_BOOL || inputs[arity - 1]->dtype == AG_BOOL))
        frame_reject(frame, "bool tensors cannot be negated or subtracted; use logical operators");

    signature->computed = is_ill_conditioned(function)
                              ? dtype_promote(dtype, widest_float(signature->stream))
                              : dtype;
    signature->result = function_result_dtype(function, dtype);
    layout_copy(&signature->shape, &inputs[0]->layout);
    for (int i = 0; i < arity; i++) {
        if (i > 0)
            broadcast_shape(frame, &signature->shape, &inputs[i]->layout);
        if (is_wide_integer(inputs[i]) && !dtype_is_float(dtype))
            signature->computed = AG_INT64;
        /* A scale may be far outside the range of the narrow floats that it scales. */
        if ((function == FUNCTION_mul || function == FUNCTION_div) && inputs[i]->storage &&
            inputs[i]->dtype != dtype && inputs[i]->layout.rank == 0 &&
            dtypes[dtype].type == TYPE_F32)
            signature->computed = AG_FLOAT32;
    }
    return !frame_failed(frame);
}

/* Gives a result the strides that PyTorch would, since those decide which views of it exist. */
static void choose_strides(struct layout *layout, const struct view *const *inputs, int count) {
    const struct layout *layouts[MAX_INPUTS];
    bool contiguous = true;
    for (int i = 0; i < count; i++) {
        layouts[i] = &inputs[i]->layout;
        contiguous &= layout_is_contiguous(layouts[i]);
    }
    if (contiguous)
        layout_make_contiguous(layout);
    else
        layout_make_dense_among(layout, layouts, count);
}

static enum function for_dtype(enum function function, ag_dtype dtype) {
    return function == FUNCTION_bitwise_not && dtype == AG_BOOL ? FUNCTION_logical_not : function;
}

static const struct view *map_to_new(struct frame *frame, enum function function,
                                     const struct view *const *inputs,
                                     struct signature *signature) {
    choose_strides(&signature->shape, inputs, functions[function].arity);
    const struct view *result =
        frame_allocate(frame, signature->stream, signature->result, &signature->shape);
    if (frame_failed(frame))
        return &failed_view;
    return frame_check(frame,
                       primitive_map(frame->name, for_dtype(function, signature->computed),
                                     signature->computed, result, inputs),
                       result);
}

const struct view *op_pointwise(struct frame *frame, enum function function,
                                const struct view *const *inputs) {
    struct signature signature;
    if (!resolve(frame, function, inputs, &signature))
        return &failed_view;
    return map_to_new(frame, function, inputs, &signature);
}

const struct view *op_pointwise_as(struct frame *frame, ag_dtype dtype, enum function function,
                                   const struct view *const *inputs) {
    struct signature signature;
    if (!resolve(frame, function, inputs, &signature))
        return &failed_view;
    signature.computed = wide_dtype(dtype_promote(signature.computed, dtype));
    signature.result = dtype;
    return map_to_new(frame, function, inputs, &signature);
}

void op_pointwise_into(struct frame *frame, const struct view *target, enum function function,
                       const struct view *const *inputs) {
    struct signature signature;
    if (!resolve(frame, function, inputs, &signature) ||
        !check_writable(frame, target, &signature.shape))
        return;
    if (dtypes[signature.result].category > dtypes[target->dtype].category)
        frame_reject(frame, "a %s result cannot be written to a tensor of %s",
                     dtypes[signature.result].name, dtypes[target->dtype].name);
    else
        frame_check(frame,
                    primitive_map(frame->name, for_dtype(function, signature.computed),
                                  signature.computed, target, inputs),
                    NULL);
}

const struct view *op_add_combined(struct frame *frame, const struct view *target,
                                   enum function function, const struct view *const *inputs,
                                   const struct view *scale) {
    ag_dtype dtype = promoted_dtype(inputs, MAX_INPUTS);
    const struct view *term = op_pointwise_as(frame, wide_dtype(dtype), function, inputs + 1);
    if (!target)
        return OP_AS(frame, dtype, add_scaled, inputs[0], term, scale);
    OP_INTO(frame, target, add_scaled, inputs[0], term, scale);
    return NULL;
}
