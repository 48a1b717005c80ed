#include "ir/primitive.h"

const struct primitive_row primitives[] = {
#define ALL_INPUTS MAX_RECORD_OPERANDS
#define AXES(a, b, c, d)                                                                           \
    { AXIS_##a, AXIS_##b, AXIS_##c, AXIS_##d, AXIS_COLUMN }
#define NO_AXES AXES(BATCH, BATCH, BATCH, BATCH)
#define NO_RESULT AG_BOOL
#define PRIMITIVE(name, kind, opaque_inputs, axes, result, template)                               \
    {KIND_##kind, opaque_inputs, axes, result},
#define TRANSFER(name) {KIND_TRANSFER},
#include "ir/primitives.def"
};

bool is_pointwise(const struct window *window) {
    for (int axis = 0; axis < 3; axis++)
        if (window->size[axis] != 1 || window->stride[axis] != 1 || window->padding[axis] != 0)
            return false;
    return true;
}

bool is_flat(const struct window *window, const struct layout operands[3]) {
    for (int i = 0; i < 3; i++)
        if (operands[i].sizes[VOLUME_Z] != 1)
            return false;
    return window->padding[WINDOW_Z] == 0 && window->stride[WINDOW_Z] == 1;
}

int32_t tap_period(const struct window *window, int axis) {
    int32_t divisor = window->stride[axis];
    for (int32_t rest = window->dilation[axis]; rest;) { /* Euclid's algorithm */
        int32_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return window->stride[axis] / divisor;
}

bool fits_depthwise_span(const struct window *window, int span) {
    enum { MOST_SLOTS = 24 }; /* quads that the thread holds */
    int32_t stride = window->stride[WINDOW_X];
    return span > 0 && span % stride == 0 &&
           (span - 1) * stride + (window->size[WINDOW_X] - 1) * window->dilation[WINDOW_X] <
               MOST_SLOTS;
}

static int64_t count_positions(const struct layout *volumes) {
    const int64_t *sizes = volumes->sizes;
    return sizes[VOLUME_BATCH] * sizes[VOLUME_Z] * sizes[VOLUME_Y] * sizes[VOLUME_X];
}

bool has_channels_last(const struct layout *volumes) {
    return volumes->strides[VOLUME_CHANNEL] == 1 && volumes->sizes[VOLUME_CHANNEL] > 1 &&
           count_positions(volumes) > 1;
}

bool has_runs_of_positions(const struct layout *volumes, int run) {
    int64_t count = 1;
    for (int d = VOLUME_X; d >= 0; d--) {
        bool fits = d >= VOLUME_Z ? volumes->strides[d] == count : volumes->strides[d] % run == 0;
        if (volumes->sizes[d] > 1 && !fits)
            return false;
        count *= d >= VOLUME_Z ? volumes->sizes[d] : 1;
    }
    return count % run == 0;
}

static struct summation conv_summation(const struct operation *operation, const struct layout *left,
                                       const struct layout *result) {
    const int64_t *in = left->sizes, *out = result->sizes;
    int64_t groups = operation->groups;
    int64_t taps = window_taps(&operation->window), positions = count_positions(result);
    if (operation->primitive == PRIMITIVE_CONV)
        return (struct summation){groups, out[VOLUME_CHANNEL] / groups, positions, in[1] * taps};
    if (operation->primitive == PRIMITIVE_CONV_INPUT_GRADIENT)
        return (struct summation){groups, in[1], positions, in[0] / groups * taps};
    return (struct summation){groups, out[0] / groups, out[1] * taps, count_positions(left)};
}

struct summation contraction_summation(const struct operation *operation, const struct layout *left,
                                       const struct layout *result) {
    const int64_t *out = result->sizes;
    return kind_of(operation->primitive) == KIND_CONV
               ? conv_summation(operation, left, result)
               : (struct summation){out[0] * out[1], out[2], out[3], left->sizes[3]};
}

struct summation attention_summation(const struct operation *operation,
                                     const struct layout *queries, const struct layout *values) {
    const int64_t *query = queries->sizes, *value = values->sizes;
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
