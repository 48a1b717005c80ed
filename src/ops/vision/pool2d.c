#include "ops/vision/pool2d.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/operand_packing.h"
#include "stream/primitives.h"

/* A setting that does not fit 32 bits becomes one that slide_window rejects. */
static int32_t saturated(int64_t setting) {
    return (int32_t)clamped(setting, INT32_MIN, INT32_MAX);
}

static struct window window_of(const struct pooling *pooling) {
    struct window window = {0};
    for (int axis = 0; axis < 2; axis++) {
        window.size[axis] = saturated(pooling->along[axis].size);
        window.stride[axis] = saturated(pooling->along[axis].stride);
        window.padding[axis] = saturated(pooling->along[axis].padding);
        window.dilation[axis] = saturated(pooling->along[axis].dilation);
    }
    return window;
}

static bool find_output_shape(struct frame *frame, const struct layout *input,
                              const struct pooling *pooling, struct layout *output) {
    struct window window = window_of(pooling);
    *output = *input;
    if (slide_window(frame, output, &window, pooling->ceil_mode) &&
        (window.padding[0] > window.size[0] / 2 || window.padding[1] > window.size[1] / 2))
        frame_reject(frame, "the padding may be half of the window at most");
    return !frame_failed(frame);
}

/* Queues a pooling primitive, and returns its result in the dtype of `values`. A maximum writes
 * `positions` and its gradient reads them; they are NULL where neither is wanted. */
static const struct view *run(struct frame *frame, enum primitive primitive,
                              const struct pooling *pooling, const struct view *values,
                              const struct view *positions, const struct layout *shape) {
    bool reads_positions = primitive == PRIMITIVE_MAX_POOL_GRADIENT;
    struct record record = {frame->name,
                            {.primitive = primitive,
                             .dtype = values->dtype,
                             .input_count = reads_positions ? 2 : 1,
                             .output_count = positions && !reads_positions ? 2 : 1,
                             .exclude_padding = pooling->exclude_padding,
                             .window = window_of(pooling)},
                            {op_with_channels_first(frame, values)}};
    if (reads_positions)
        record.operands[1] = op_with_channels_first(frame, positions);
    const struct view *result = op_empty(frame, view_stream(values), AG_FLOAT32, shape);
    if (frame_failed(frame))
        return &failed_view;
    record.operands[record.operation.input_count] = result;
    record.operands[record.operation.input_count + 1] = reads_positions ? NULL : positions;
    return op_cast(frame, frame_check(frame, primitive_anchor(&record), result), values->dtype);
}

const struct view *op_max_pool2d(struct frame *frame, const struct view *input,
                                 const struct pooling *pooling, const struct view **positions) {
    struct layout output;
    if (positions)
        *positions = &failed_view;
    if (!find_output_shape(frame, &input->layout, pooling, &output))
        return &failed_view;
    if (positions)
        *positions = op_empty(frame, view_stream(input), AG_INT32, &output);
    return run(frame, PRIMITIVE_MAX_POOL, pooling, input, positions ? *positions : NULL, &output);
}

const struct view *op_average_pool2d(struct frame *frame, const struct view *input,
                                     const struct pooling *pooling) {
    struct layout output;
    if (!find_output_shape(frame, &input->layout, pooling, &output))
        return &failed_view;
    return run(frame, PRIMITIVE_AVERAGE_POOL, pooling, input, NULL, &output);
}

/* A position fits in the low half of an int64, which can be read where it lies. */
static const struct view *as_int32(struct frame *frame, const struct view *positions) {
    if (positions->dtype != AG_INT64)
        return op_cast(frame, positions, AG_INT32);
    struct view *halves = frame_alias(frame, positions);
    halves->dtype = AG_INT32;
    halves->layout.offset *= 2;
    for (int d = 0; d < halves->layout.rank; d++)
        halves->layout.strides[d] *= 2;
    return halves;
}

const struct view *op_pool2d_gradient(struct frame *frame, const struct view *gradient,
                                      const struct view *positions, const struct layout *input,
                                      const struct pooling *pooling) {
    struct layout output;
    if (!find_output_shape(frame, input, pooling, &output) ||
        !check_gradient_shape(frame, gradient, &output) ||
        !check_gradient_shape(frame, positions, &output))
        return &failed_view;
    return run(frame, positions ? PRIMITIVE_MAX_POOL_GRADIENT : PRIMITIVE_AVERAGE_POOL_GRADIENT,
               pooling, gradient, positions ? as_int32(frame, positions) : NULL, input);
}
