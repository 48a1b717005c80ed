#include "ops/vision/conv_primitives.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/operand_packing.h"
#include "ops/core/views.h"
#include "stream/primitives.h"

#include <string.h>

/* One primitive on its way to the queue. */
struct step {
    const struct conv_shape *shape;
    struct operation operation;
    const struct view *factors[2];
    struct layout result;
};

static bool is_of_weights(const struct step *step) {
    return step->operation.primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT;
}

const struct view *op_in_memory_format(struct frame *frame, const struct view *values,
                                       ag_dtype dtype, bool channels_last) {
    if (frame_failed(frame))
        return &failed_view;
    struct layout wanted = layout_dense_along(
        &values->layout, channels_last ? VOLUME_CHANNEL : values->layout.rank - 1);
    if (values->dtype == dtype && layout_equal(&values->layout, &wanted))
        return values;
    const struct view *result = frame_allocate(frame, view_stream(values), dtype, &wanted);
    op_copy_into(frame, result, values);
    return result;
}

/* ---- Which layout suits which convolution */

static bool has_small_groups(const struct conv_shape *shape) {
    return shape->groups > 1 && smaller(shape->channels, shape->filters) < OCTET;
}

/* A group's channels in the second factor. */
static int64_t image_channels(const struct step *step) {
    return step->factors[1]->layout.sizes[VOLUME_CHANNEL] / step->shape->groups;
}

/* Few results from many channels still make a product that is worth its tiles. */
static bool goes_by_planes(const struct step *step) {
    return has_small_groups(step->shape) && (is_of_weights(step) || image_channels(step) < OCTET);
}

static bool is_depthwise_by_channels(const struct conv_shape *shape, const struct view *operand) {
    /* A large window repays copying planes into that layout, and back. */
    return (shape->channels_last ||
            window_taps(&shape->window) >= view_profile(operand)->depthwise_packing_taps) &&
           shape->channels == 1 && shape->filters == 1 && shape->groups % 4 == 0 &&
           operand->dtype != AG_FLOAT64 &&
           fits_depthwise_span(&shape->window, view_profile(operand)->depthwise_span);
}

/* Whether zeros after the last channel are all that it takes. */
static bool can_fill_octets(const struct conv_shape *shape) {
    return shape->groups == 1 || (shape->channels % OCTET == 0 && shape->filters % OCTET == 0);
}

/* A pointwise convolution reads whole planes, which matrix units can take as they lie. */
static bool keeps_planes(const struct conv_shape *shape, const struct view *images) {
    return !shape->channels_last && is_pointwise(&shape->window) &&
           has_runs_of_positions(&images->layout, OCTET) && images->layout.offset % OCTET == 0;
}

/* The layouts with channels last, and with zeros added to the summed channels to fill octets. */
static void find_octet_layouts(const struct step *step, struct layout layouts[3]) {
    layouts[0] = step->factors[0]->layout;
    layouts[1] = step->factors[1]->layout;
    layouts[2] = step->result;
    int64_t channels = round_up(layouts[1].sizes[VOLUME_CHANNEL], OCTET);
    layouts[1].sizes[VOLUME_CHANNEL] = channels;
    if (step->shape->groups == 1)
        layouts[is_of_weights(step) ? 2 : 0]
            .sizes[step->operation.primitive != PRIMITIVE_CONV_INPUT_GRADIENT] = channels;
    layouts[0] = packed_layout(&layouts[0], VOLUME_CHANNEL);
    layouts[1] = packed_layout(&layouts[1], VOLUME_CHANNEL);
    layouts[2] = layout_dense_along(&layouts[2], VOLUME_CHANNEL);
}

static void pack_factors(struct frame *frame, struct step *step, const struct layout layouts[3]) {
    for (int i = 0; i < 2; i++)
        step->factors[i] = op_packed(frame, step->factors[i], &layouts[i]);
    step->result = layouts[2];
}

/* ---- The ways to run one. Each of the first two is false if it does not apply. */

static bool prepare_for_library(struct frame *frame, struct step *step) {
    struct stream *stream = view_stream(step->factors[0]);
    struct layout layouts[3] = {step->factors[0]->layout, step->factors[1]->layout,
                                layout_dense_along(&step->result, VOLUME_X)};
    bool is_claimed =
        !step->shape->channels_last && library_claims(stream, &step->operation, layouts);
    if (is_claimed) {
        step->result = layouts[2];
    } else if (can_fill_octets(step->shape)) {
        find_octet_layouts(step, layouts);
        is_claimed = library_claims(stream, &step->operation, layouts);
        if (is_claimed)
            pack_factors(frame, step, layouts);
    }
    step->operation.features = is_claimed ? step->operation.features | CLAIMED : 0;
    return is_claimed;
}

static bool suits_parts(const struct frame *frame, const struct conv_shape *shape,
                        const struct view *operand) {
    return frame->allows_tf32 && operand->dtype == AG_FLOAT32 &&
           has_matrix_units(operand, AG_BFLOAT16) && can_fill_octets(shape) &&
           smaller(shape->channels, shape->filters) >= view_profile(operand)->parts_channels;
}

static void split_into_parts(struct frame *frame, struct step *step) {
    int groups = is_of_weights(step) ? 1 : step->shape->groups;
    bool is_forward = step->operation.primitive == PRIMITIVE_CONV;
    step->factors[0] = op_bfloat16_parts(frame, step->factors[0], is_forward,
                                         is_forward ? 1 : groups, VOLUME_CHANNEL, false);
    step->factors[1] = op_bfloat16_parts(frame, step->factors[1], !is_of_weights(step), groups,
                                         VOLUME_CHANNEL, true);
    step->operation.dtype = AG_BFLOAT16;
}

/* The tensor with zeros after each of the `groups` along a dimension, to fill octets. */
static const struct view *with_whole_octets(struct frame *frame, const struct view *tensor,
                                            int dimension, int groups) {
    int64_t size = tensor->layout.sizes[dimension] / groups;
    if (size % OCTET == 0)
        return tensor;
    tensor = op_split_dimension(frame, tensor, dimension, size);
    struct layout padded = tensor->layout;
    padded.sizes[dimension + 1] = round_up(size, OCTET);
    if (dimension == VOLUME_CHANNEL) { /* both parts of it go last */
        struct layout whole = padded;
        whole.sizes[dimension + 1] *= groups;
        whole.sizes[dimension] = 1;
        whole = packed_layout(&whole, dimension + 1);
        memcpy(padded.strides, whole.strides, sizeof padded.strides);
        padded.strides[dimension] = padded.sizes[dimension + 1];
        padded.offset = 0;
    } else {
        layout_make_contiguous(&padded);
    }
    return op_merge_dimensions(frame, op_packed(frame, tensor, &padded), dimension, 2);
}

static void fill_groups_octets(struct frame *frame, struct step *step) {
    int groups = step->shape->groups;
    bool is_forward = step->operation.primitive == PRIMITIVE_CONV;
    step->factors[0] = with_whole_octets(frame, step->factors[0], is_forward || is_of_weights(step),
                                         is_forward ? 1 : groups);
    step->factors[1] = with_whole_octets(frame, step->factors[1], VOLUME_CHANNEL, groups);
    if (is_of_weights(step)) {
        step->result.sizes[0] = step->factors[0]->layout.sizes[VOLUME_CHANNEL];
        step->result.sizes[VOLUME_CHANNEL] = image_channels(step);
    }
}

static void prepare_for_matrix_units(struct frame *frame, struct step *step) {
    if (step->shape->groups > 1)
        fill_groups_octets(frame, step);
    if (frame_failed(frame))
        return;
    struct layout layouts[3];
    find_octet_layouts(step, layouts);
    if (!is_of_weights(step))
        layouts[2] = step->result;
    pack_factors(frame, step, layouts);
}

static void prepare_for_channels(struct frame *frame, struct step *step) {
    for (int i = 0; i < 2; i++) {
        struct layout packed =
            packed_layout(&step->factors[i]->layout, i == 1 || is_of_weights(step));
        if (!layout_has_aligned_runs(&step->factors[i]->layout, i == 1 || is_of_weights(step), 4))
            step->factors[i] = op_packed(frame, step->factors[i], &packed);
    }
    step->result = layout_dense_along(&step->result, is_of_weights(step) ? 0 : VOLUME_CHANNEL);
}

static void prepare_for_planes(struct frame *frame, struct step *step) {
    for (int i = 0; i < 2; i++)
        step->factors[i] = op_with_channels_first(frame, step->factors[i]);
    step->result = layout_dense_along(&step->result, VOLUME_X);
}

/* The terms run over channels first, so a weight's taps are in the way of its loads. A large
 * convolution repays a copy in which the weight's places are neighbours. */
static void prepare_for_blocks(struct frame *frame, struct step *step) {
    const struct view *first = step->factors[0];
    struct summation sizes = contraction_summation(&step->operation, &first->layout, &step->result);
    if (is_of_weights(step)) { /* it is summed in the order of the input's memory */
        step->result = layout_dense_along(
            &step->result,
            has_channels_last(&step->factors[1]->layout) ? VOLUME_CHANNEL : VOLUME_X);
    } else if (window_taps(&step->shape->window) > 1 &&
               count_multiplications(&sizes) >=
                   view_profile(first)->weight_packing_multiplications) {
        struct layout packed =
            packed_layout(&first->layout, step->operation.primitive != PRIMITIVE_CONV);
        step->factors[0] = op_packed(frame, first, &packed);
    }
}

static bool repays_octets(const struct step *step) {
    const struct view *first = step->factors[0], *images = step->factors[1];
    struct summation sizes = contraction_summation(&step->operation, &first->layout, &step->result);
    return has_matrix_units(images, images->dtype) && !keeps_planes(step->shape, images) &&
           (images->dtype != AG_FLOAT32 ||
            count_multiplications(&sizes) >= view_profile(first)->float32_packing_multiplications);
}

static void prepare_for_kernel(struct frame *frame, struct step *step) {
    const struct conv_shape *shape = step->shape;
    if (suits_parts(frame, shape, step->factors[0]))
        split_into_parts(frame, step);
    if (frame_failed(frame))
        return;
    const struct view *images = step->factors[1];
    if (is_depthwise_by_channels(shape, images))
        prepare_for_channels(frame, step);
    else if (goes_by_planes(step))
        prepare_for_planes(frame, step);
    else if (repays_octets(step))
        prepare_for_matrix_units(frame, step);
    else
        prepare_for_blocks(frame, step);
}

const struct view *op_conv_sums(struct frame *frame, enum primitive primitive,
                                const struct conv_shape *shape, const struct view *first,
                                const struct view *second, const struct layout *result) {
    ag_dtype dtype = dtype_promote(first->dtype, second->dtype);
    first = op_cast(frame, first, dtype);
    second = op_cast(frame, second, dtype);
    if (frame_failed(frame) || !view_count(first) || !view_count(second) || !layout_count(result))
        return op_zeros(frame, first, wide_dtype(dtype), result);
    struct step step = {
        shape,
        {.primitive = primitive,
         .dtype = dtype,
         .input_count = 2,
         .output_count = 1,
         .features = frame->allows_tf32 && dtype == AG_FLOAT32 ? CONTRACTION_TF32 : 0,
         .groups = shape->groups,
         .window = shape->window},
        {first, second},
        layout_dense_along(result, shape->channels_last ? VOLUME_CHANNEL : VOLUME_X)};
    bool is_claimed = prepare_for_library(frame, &step);
    if (!is_claimed)
        prepare_for_kernel(frame, &step);
    const struct view *sums = frame_allocate(frame, view_stream(first),
                                             is_claimed ? dtype : wide_dtype(dtype), &step.result);
    if (frame_failed(frame))
        return &failed_view;
    struct record record = {frame->name, step.operation, {step.factors[0], step.factors[1], sums}};
    sums = frame_check(frame, primitive_anchor(&record), sums);
    if (step.result.sizes[0] > result->sizes[0]) { /* the zeros that filled each group's octets */
        sums = op_split_dimension(frame, sums, 0, step.result.sizes[0] / shape->groups);
        sums = op_merge_dimensions(frame, op_narrow(frame, sums, 1, 0, shape->filters), 0, 2);
    }
    return op_narrow(frame, sums, VOLUME_CHANNEL, 0, result->sizes[VOLUME_CHANNEL]);
}

const struct view *op_conv_pack_gradient(struct frame *frame, const struct conv_shape *shape,
                                         const struct view *gradient, const struct view *input) {
    if (frame_failed(frame) || view_count(gradient) == 0 || gradient->dtype != input->dtype)
        return gradient;
    bool by_channels = is_depthwise_by_channels(shape, gradient);
    if (!by_channels && has_small_groups(shape))
        return op_with_channels_first(frame, gradient);
    bool for_units = has_matrix_units(gradient, gradient->dtype) && can_fill_octets(shape) &&
                     !(keeps_planes(shape, gradient) && keeps_planes(shape, input));
    struct layout packed = packed_layout(&gradient->layout, VOLUME_CHANNEL);
    return (by_channels || for_units) && packed.sizes[VOLUME_CHANNEL] % OCTET == 0
               ? op_packed(frame, gradient, &packed)
               : gradient;
}
