/* Grid sampling makes the matrix of patches, and a product with the weight does the rest. */
#include "ops/vision/deform_conv.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/reordering.h"
#include "ops/math/matmul.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/windows.h"
#include "stream/storage.h"

struct patches {
    struct layout result;
    struct grid_sample sampling; /* of one image for each offset group */
    const struct view *samples;  /* [batch x offset groups, channels, taps, positions] */
    const struct view *mask;     /* it broadcasts to the samples */
    const struct view *columns;  /* [batch, groups, channels x taps, positions] */
    const struct view *filters;  /* [groups, filters, channels x taps] */
};

static struct window_axis axis_of(const struct deform_conv *conv, int axis) {
    return (struct window_axis){conv->operands[DEFORM_WEIGHT]->layout.sizes[IMAGE_Y + axis],
                                conv->stride[axis], conv->padding[axis], conv->dilation[axis]};
}

static bool find_result_shape(struct frame *frame, const struct deform_conv *conv,
                              struct layout *result) {
    const struct layout *images = &conv->operands[DEFORM_IMAGES]->layout,
                        *weight = &conv->operands[DEFORM_WEIGHT]->layout;
    const struct view *mask = conv->operands[DEFORM_MASK];
    if (!frame_require_float(frame, conv->operands[DEFORM_IMAGES], "images") ||
        !check_spatial_shape(frame, images, 2) || !check_spatial_shape(frame, weight, 2))
        return false;
    *result = *SIZES(images->sizes[IMAGE_BATCH], weight->sizes[0], 0, 0);
    for (int axis = 0; axis < 2; axis++) {
        struct window_axis along = axis_of(conv, axis);
        result->sizes[IMAGE_Y + axis] =
            count_windows(frame, images->sizes[IMAGE_Y + axis], &along, false);
    }
    int64_t channels = images->sizes[IMAGE_CHANNEL];
    bool fits = conv->groups > 0 && conv->offset_groups > 0 && conv->offset_groups <= channels &&
                channels % conv->offset_groups == 0 && channels % conv->groups == 0 &&
                channels / conv->groups == weight->sizes[1] && weight->sizes[0] % conv->groups == 0;
    struct layout factors = *result, pairs = *result;
    factors.sizes[1] = fits ? conv->offset_groups * term_count(weight, ~3u) : 0;
    pairs.sizes[1] = 2 * factors.sizes[1];
    if (!fits || !layout_same_shape(&conv->operands[DEFORM_OFFSETS]->layout, &pairs) ||
        (mask && !layout_same_shape(&mask->layout, &factors)) ||
        !layout_same_shape(&conv->operands[DEFORM_BIAS]->layout, SIZES(weight->sizes[0])))
        frame_reject(frame, "the offsets, the mask or the weight do not fit images of shape %s",
                     shape_text(images).text);
    return !frame_failed(frame);
}

/* [images, taps, positions, 2], across and then down. */
static const struct view *grid_of(struct frame *frame, const struct deform_conv *conv,
                                  const struct layout *result) {
    const int64_t *window = conv->operands[DEFORM_WEIGHT]->layout.sizes + IMAGE_Y,
                  *sides = result->sizes + IMAGE_Y;
    int64_t count = result->sizes[IMAGE_BATCH] * conv->offset_groups;
    const struct view *offsets =
        op_reshape(frame, op_widen(frame, conv->operands[DEFORM_OFFSETS]),
                   SIZES(count, window[0], window[1], 2, sides[0], sides[1]));
    const struct view *grid = op_empty(frame, view_stream(offsets), offsets->dtype,
                                       SIZES(count, window[0], window[1], sides[0], sides[1], 2));
    for (int axis = 0; axis < 2; axis++) {
        const struct view *starts =
            op_sequence(frame, view_stream(offsets), AG_INT64, sides[axis],
                        INTEGER(-conv->padding[axis]), INTEGER(conv->stride[axis]));
        const struct view *places =
            OP(frame, add_scaled, op_with_trailing(frame, starts, 1 - axis),
               op_with_trailing(frame, op_ramp(frame, SIZES(window[axis]), 1), 3 - axis),
               INTEGER(conv->dilation[axis]));
        OP_INTO(frame, op_select(frame, grid, -1, 1 - axis), add,
                op_select(frame, offsets, 3, axis), places);
    }
    return op_view(frame, grid, SIZES(count, window[0] * window[1], sides[0] * sides[1], 2));
}

static bool gather_patches(struct frame *frame, const struct deform_conv *conv,
                           struct patches *patches) {
    if (!find_result_shape(frame, conv, &patches->result))
        return false;
    const struct view *images = conv->operands[DEFORM_IMAGES],
                      *weight = conv->operands[DEFORM_WEIGHT];
    const int64_t *sizes = images->layout.sizes;
    int64_t count = sizes[IMAGE_BATCH] * conv->offset_groups,
            taps = term_count(&weight->layout, ~3u);
    int64_t positions = term_count(&patches->result, ~3u), depth = term_count(&weight->layout, ~1u);
    patches->sampling = (struct grid_sample){
        op_reshape(frame, op_widen(frame, images),
                   SIZES(count, sizes[IMAGE_CHANNEL] / conv->offset_groups, sizes[IMAGE_Y],
                         sizes[IMAGE_X])),
        grid_of(frame, conv, &patches->result), LINEAR, ZEROS_BEYOND, .counts_pixels = true};
    patches->samples = op_grid_sample(frame, &patches->sampling);
    patches->mask = conv->operands[DEFORM_MASK] ? op_reshape(frame, conv->operands[DEFORM_MASK],
                                                             SIZES(count, 1, taps, positions))
                                                : frame_alias(frame, REAL(1));
    patches->columns =
        op_reshape(frame, OP_AS(frame, images->dtype, mul, patches->samples, patches->mask),
                   SIZES(sizes[IMAGE_BATCH], conv->groups, depth, positions));
    patches->filters = op_reshape(
        frame, weight, SIZES(conv->groups, weight->layout.sizes[0] / conv->groups, depth));
    return !frame_failed(frame);
}

const struct view *op_deform_conv(struct frame *frame, const struct deform_conv *conv) {
    struct patches patches;
    if (!gather_patches(frame, conv, &patches))
        return &failed_view;
    const struct view *sums =
        op_reshape(frame, op_wide_matmul(frame, patches.filters, patches.columns), &patches.result);
    return OP_AS(frame, patches.columns->dtype, add, sums,
                 op_with_trailing(frame, conv->operands[DEFORM_BIAS], 2));
}

void op_deform_conv_gradients(struct frame *frame, const struct deform_conv *conv,
                              const struct view *gradient,
                              const struct view *results[DEFORM_OPERANDS]) {
    struct patches patches;
    for (int i = 0; i < DEFORM_OPERANDS; i++)
        results[i] = NULL;
    if (!gather_patches(frame, conv, &patches) ||
        !check_gradient_shape(frame, gradient, &patches.result))
        return;
    struct layout by_groups = patches.columns->layout;
    by_groups.sizes[2] = patches.filters->layout.sizes[1];
    const struct view *rows = op_reshape(frame, gradient, &by_groups), *sampled[2];
    const struct view *of_columns =
        op_reshape(frame, op_wide_matmul(frame, op_transpose(frame, patches.filters, 1, 2), rows),
                   &patches.samples->layout);
    op_grid_sample_gradients(frame, &patches.sampling, OP(frame, mul, of_columns, patches.mask),
                             true, sampled);
    if (frame_failed(frame))
        return;
    results[DEFORM_IMAGES] = sampled[0];
    results[DEFORM_WEIGHT] =
        op_reduce(frame, REDUCE_SUM,
                  op_wide_matmul(frame, rows, op_transpose(frame, patches.columns, 2, 3)), 1);
    results[DEFORM_OFFSETS] = op_flip(frame, op_transpose(frame, sampled[1], 2, 3), 1u << 2);
    if (conv->operands[DEFORM_MASK])
        results[DEFORM_MASK] =
            op_reduce(frame, REDUCE_SUM, OP(frame, mul, of_columns, patches.samples), 1u << 1);
    results[DEFORM_BIAS] = op_reduce(frame, REDUCE_SUM, gradient, ~2u);
    for (int i = 0; i < DEFORM_OPERANDS; i++)
        if (results[i])
            results[i] = op_cast(frame, op_reshape(frame, results[i], &conv->operands[i]->layout),
                                 gradient->dtype);
}
