#include "ir/primitive.h"

#include "ir/attention.h"

struct summation contraction_summation(const struct operation *operation, const struct layout *left,
                                       const struct layout *result) {
    const int64_t *in = left->sizes, *out = result->sizes;
    int64_t groups = operation->groups;
    int64_t taps = (int64_t)operation->window.size[0] * operation->window.size[1];
    int64_t positions = out[IMAGE_BATCH] * out[IMAGE_Y] * out[IMAGE_X];
    switch (operation->primitive) {
    case PRIMITIVE_MATMUL:
        return (struct summation){out[0] * out[1], out[2], out[3], in[3]};
    case PRIMITIVE_CONV:
        return (struct summation){groups, out[IMAGE_CHANNEL] / groups, positions, in[1] * taps};
    case PRIMITIVE_CONV_INPUT_GRADIENT:
        return (struct summation){groups, in[1], positions, in[0] / groups * taps};
    default:
        return (struct summation){groups, out[0] / groups, out[1] * taps,
                                  in[IMAGE_BATCH] * in[IMAGE_Y] * in[IMAGE_X]};
    }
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
