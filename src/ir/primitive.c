#include "ir/primitive.h"

#include "ir/attention.h"

const struct primitive_row primitives[] = {
#define ALL_INPUTS MAX_RECORD_OPERANDS
#define AXES(a, b, c, d)                                                                           \
    { AXIS_##a, AXIS_##b, AXIS_##c, AXIS_##d }
#define NO_AXES AXES(BATCH, BATCH, BATCH, BATCH)
#define NO_RESULT AG_BOOL
#define PRIMITIVE(name, kind, opaque_inputs, axes, result, template)                               \
    {KIND_##kind, opaque_inputs, axes, result},
#define TRANSFER(name) {KIND_TRANSFER},
#include "ir/primitives.def"
};

static struct summation conv_summation(const struct operation *operation, const struct layout *left,
                                       const struct layout *result) {
    const int64_t *in = left->sizes, *out = result->sizes;
    int64_t groups = operation->groups;
    int64_t taps = (int64_t)operation->window.size[0] * operation->window.size[1];
    int64_t positions = out[IMAGE_BATCH] * out[IMAGE_Y] * out[IMAGE_X];
    if (operation->primitive == PRIMITIVE_CONV)
        return (struct summation){groups, out[IMAGE_CHANNEL] / groups, positions, in[1] * taps};
    if (operation->primitive == PRIMITIVE_CONV_INPUT_GRADIENT)
        return (struct summation){groups, in[1], positions, in[0] / groups * taps};
    return (struct summation){groups, out[0] / groups, out[1] * taps,
                              in[IMAGE_BATCH] * in[IMAGE_Y] * in[IMAGE_X]};
}

struct summation contraction_summation(const struct operation *operation, const struct layout *left,
                                       const struct layout *result) {
    const int64_t *out = result->sizes;
    return kind_of(operation->primitive) == KIND_CONV
               ? conv_summation(operation, left, result)
               : (struct summation){out[0] * out[1], out[2], out[3], left->sizes[3]};
}

struct summation attention_summation(const struct operation *operation,
                                     const struct layout *operands) {
    const int64_t *query = operands[QUERY].sizes, *value = operands[VALUE].sizes;
    int64_t both = query[3] + value[3];
    if (operation->primitive == PRIMITIVE_ATTENTION_KEY_GRADIENTS)
        return (struct summation){value[0] * value[1], value[2], query[1] / value[1] * query[2],
                                  2 * both};
    return (struct summation){query[0] * query[1], query[2], value[2],
                              operation->primitive == PRIMITIVE_ATTENTION ? both : both + query[3]};
}

bool reduces_down_columns(const struct layout *input, dimension_set reduced) {
    int innermost = -1;
    for (int d = 0; d < input->rank; d++)
        if (input->sizes[d] > 1 && input->strides[d] > 0 &&
            (innermost < 0 || input->strides[d] <= input->strides[innermost]))
            innermost = d;
    return innermost >= 0 && !has_dimension(reduced, innermost);
}
