/* Sliding windows over images of float32 or narrower go to the pooling primitives (pool2d.h).
 * Everything else is pooled one dimension at a time, by gathering each window (taps.h). */
#include "ops/vision/pooling.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/vision/pool2d.h"
#include "ops/vision/taps.h"
#include "stream/storage.h"

#include <inttypes.h>
#include <math.h>

/* The windows along one dimension. Their first and last positions may be in the padding. */
struct windows {
    const struct view *first, *last;
    int64_t taps, dilation;
};

static const struct windows failed_windows = {&failed_view, &failed_view, 1, 1};

static struct windows sliding(struct frame *frame, const struct view *beside, int64_t size,
                              const struct window_axis *axis, bool ceil_mode) {
    int64_t count = count_windows(frame, size, axis, ceil_mode);
    if (axis->padding > axis->size / 2 || (axis->padding > 0 && axis->dilation > size))
        frame_reject(frame, "a window may lie wholly in the padding");
    if (frame_failed(frame))
        return failed_windows;
    const struct view *first = op_sequence(frame, view_stream(beside), AG_INT64, count,
                                           INTEGER(-axis->padding), INTEGER(axis->stride));
    int64_t reach = (axis->size - 1) * axis->dilation;
    return (struct windows){first, OP(frame, add, first, INTEGER(reach)), axis->size,
                            axis->dilation};
}

static struct windows adapted(struct frame *frame, const struct view *beside, int64_t size,
                              int64_t cells) {
    const struct view *start =
        op_sequence(frame, view_stream(beside), AG_INT64, cells, INTEGER(0), INTEGER(size));
    return (struct windows){
        OP(frame, unsigned_quotient, start, INTEGER(cells)),
        OP(frame, unsigned_quotient, OP(frame, add, start, INTEGER(size - 1)), INTEGER(cells)),
        divide_up(size, cells) + (size % cells != 0), 1};
}

static struct windows fractional(struct frame *frame, int64_t size, const struct window_axis *axis,
                                 int earlier_axes) {
    int64_t room = axis->size < 1 ? -1 : size - axis->size;
    if (room < axis->outputs - 1) {
        frame_reject(frame, "%" PRId64 " windows do not fit %" PRId64 " elements", axis->outputs,
                     size);
        return failed_windows;
    }
    const struct view *step = REAL((double)room / (double)larger(axis->outputs - 1, 1));
    const struct view *samples = op_with_trailing(frame, axis->samples, earlier_axes + 1),
                      *numbers = op_ramp(frame, SIZES(axis->outputs), 1);
    const struct view *first =
        OP(frame, sub, OP(frame, trunc, OP(frame, mul, OP(frame, add, samples, numbers), step)),
           OP(frame, trunc, OP(frame, mul, samples, step)));
    const struct view *is_last = OP(frame, eq, op_count_to(frame, samples, AG_INT64, axis->outputs),
                                    INTEGER(axis->outputs - 1));
    first = OP(frame, where, is_last, INTEGER(room), op_cast(frame, first, AG_INT64));
    return (struct windows){first, OP(frame, add, first, INTEGER(axis->size - 1)), axis->size, 1};
}

static struct windows windows_of(struct frame *frame, const struct view *beside,
                                 const struct layout *input, const struct pooling *pooling,
                                 int axis) {
    const struct window_axis *settings = &pooling->along[axis];
    int64_t size =
        input->rank > pooling->axes ? input->sizes[input->rank - pooling->axes + axis] : 0;
    if (size < 1 || size > INT32_MAX ||
        (pooling->kind != WINDOWS_SLIDE &&
         (settings->outputs < 1 || settings->outputs > INT32_MAX)))
        frame_reject(frame, "a tensor of shape %s cannot be pooled with these settings",
                     shape_text(input).text);
    if (frame_failed(frame))
        return failed_windows;
    return pooling->kind == WINDOWS_SLIDE
               ? sliding(frame, beside, size, settings, pooling->ceil_mode)
           : pooling->kind == WINDOWS_ADAPT ? adapted(frame, beside, size, settings->outputs)
                                            : fractional(frame, size, settings, axis);
}

/* Reading an element twice changes no maximum, so taps outside repeat the nearest one inside. */
static struct taps taps_of_maximum(struct frame *frame, const struct windows *windows,
                                   int64_t size) {
    const struct view *step = INTEGER(windows->dilation);
    const struct view *before = OP(frame, relu, OP(frame, neg, windows->first));
    const struct view *after = OP(frame, relu, OP(frame, sub, windows->last, INTEGER(size - 1)));
    const struct view *low =
        OP(frame, add_scaled, windows->first,
           OP(frame, integer_quotient, OP(frame, neg, before), step, INTEGER(true)),
           INTEGER(-windows->dilation));
    const struct view *high =
        OP(frame, add_scaled, windows->last,
           OP(frame, integer_quotient, OP(frame, neg, after), step, INTEGER(true)), step);
    return (struct taps){OP(
        frame, clamp, op_window_positions(frame, windows->first, windows->taps, windows->dilation),
        op_unsqueeze(frame, low, -1), op_unsqueeze(frame, high, -1))};
}

static const struct view *gathered_maximum(struct frame *frame, const struct view *input,
                                           const struct pooling *pooling,
                                           const struct view **positions) {
    const struct view *values = input;
    int64_t stride = 1;
    *positions = NULL;
    for (int axis = pooling->axes - 1; axis >= 0; axis--) {
        struct windows windows = windows_of(frame, input, &input->layout, pooling, axis);
        if (frame_failed(frame))
            return *positions = &failed_view;
        int d = input->layout.rank - pooling->axes + axis;
        struct taps taps = taps_of_maximum(frame, &windows, input->layout.sizes[d]);
        const struct view *terms = op_tapped(frame, values, d, &taps),
                          *sources =
                              op_with_trailing(frame, taps.sources, pooling->axes - 1 - axis);
        const struct view *best = op_reduce(frame, REDUCE_MAXIMUM, terms, 2u << d);
        /* As in PyTorch, the first maximum wins, or else the last NaN. */
        const struct view *claims =
            OP(frame, where, OP(frame, isnan, terms), OP(frame, neg, sources),
               OP(frame, where, OP(frame, eq, terms, best), sources, INTEGER(INT32_MAX)));
        const struct view *chosen = op_squeeze(
            frame, OP(frame, abs, op_reduce(frame, REDUCE_MINIMUM, claims, 2u << d)), d + 1);
        *positions = *positions
                         ? OP(frame, add_scaled, op_gather_unchecked(frame, *positions, d, chosen),
                              chosen, INTEGER(stride))
                         : chosen;
        values = op_squeeze(frame, best, d + 1);
        stride *= input->layout.sizes[d];
    }
    return values;
}

static struct taps taps_of_average(struct frame *frame, const struct view *beside,
                                   const struct layout *input, const struct pooling *pooling,
                                   int axis) {
    struct windows windows = windows_of(frame, beside, input, pooling, axis);
    if (!frame_require_float(frame, beside, "input"))
        return (struct taps){&failed_view};
    int64_t size = input->sizes[input->rank - pooling->axes + axis];
    const struct view *positions = op_window_positions(frame, windows.first, windows.taps, 1);
    const struct view *is_own = OP(frame, le, positions, op_unsqueeze(frame, windows.last, -1));
    struct taps taps =
        op_taps_within(frame, OP(frame, where, is_own, positions, INTEGER(-1)), size);

    int64_t margin = pooling->exclude_padding ? 0 : pooling->along[axis].padding;
    const struct view *count =
        OP(frame, sub, OP(frame, minimum, windows.last, INTEGER(size + margin - 1)),
           OP(frame, maximum, OP(frame, sub, windows.first, INTEGER(1)), INTEGER(-margin - 1)));
    if (!pooling->divisor)
        taps.weights =
            op_unsqueeze(frame, OP_AS(frame, wide_dtype(beside->dtype), reciprocal, count), -1);
    return taps;
}

static const struct view *divided(struct frame *frame, const struct view *sums,
                                  const struct pooling *pooling, ag_dtype dtype) {
    return op_cast(frame, pooling->divisor ? OP(frame, div, sums, INTEGER(pooling->divisor)) : sums,
                   dtype);
}

/* The size of adaptive windows that divide a dimension exactly, and so need no gather; else 0. */
static int64_t whole_cell(const struct layout *input, const struct pooling *pooling, int axis) {
    int64_t cells = pooling->along[axis].outputs;
    if (pooling->kind != WINDOWS_ADAPT || input->rank <= pooling->axes || cells < 1)
        return 0;
    int64_t size = input->sizes[input->rank - pooling->axes + axis];
    return size % cells == 0 ? size / cells : 0;
}

static const struct view *gathered_average(struct frame *frame, const struct view *input,
                                           const struct pooling *pooling) {
    const struct view *values = input;
    for (int axis = pooling->axes - 1; axis >= 0 && !frame_failed(frame); axis--) {
        int d = input->layout.rank - pooling->axes + axis;
        int64_t cell = whole_cell(&input->layout, pooling, axis);
        if (cell) {
            const struct view *means = op_reduce_wide(
                frame, REDUCE_MEAN, op_split_dimension(frame, values, d, cell), 2u << d);
            values = op_squeeze(frame, means, d + 1);
        } else {
            struct taps taps = taps_of_average(frame, input, &input->layout, pooling, axis);
            values = frame_failed(frame) ? values : op_filter(frame, values, d, &taps);
        }
    }
    return divided(frame, values, pooling, input->dtype);
}

static const struct view *gathered_average_gradient(struct frame *frame,
                                                    const struct view *gradient,
                                                    const struct layout *input,
                                                    const struct pooling *pooling) {
    const struct view *sums = gradient;
    for (int axis = 0; axis < pooling->axes && !frame_failed(frame); axis++) {
        int d = input->rank - pooling->axes + axis;
        int64_t cell = whole_cell(input, pooling, axis);
        if (d < 1 || gradient->layout.rank != input->rank)
            return frame_reject(frame, "the gradient does not fit the input");
        if (cell) {
            const struct view *shares = op_unsqueeze(
                frame, OP_AS(frame, wide_dtype(sums->dtype), div, sums, INTEGER(cell)), d + 1);
            struct layout shape = shares->layout;
            shape.sizes[d + 1] = cell;
            sums = op_merge_dimensions(frame, op_expand(frame, shares, &shape), d, 2);
        } else {
            struct taps taps = taps_of_average(frame, gradient, input, pooling, axis);
            sums = op_filter_gradient(frame, sums, d, &taps, input->sizes[d]);
        }
    }
    return op_contiguous(frame, divided(frame, sums, pooling, gradient->dtype));
}

static bool suits_primitives(ag_dtype dtype, const struct pooling *pooling) {
    return pooling->kind == WINDOWS_SLIDE && pooling->axes == 2 && !pooling->divisor &&
           dtypes[dtype].type == TYPE_F32;
}

/* The primitives need a batch dimension, which an input of shape `input` may lack. */
static const struct view *with_batch(struct frame *frame, const struct view *images,
                                     const struct layout *input) {
    return images && input->rank == IMAGE_RANK - 1 ? op_unsqueeze(frame, images, 0) : images;
}

static const struct view *without_batch(struct frame *frame, const struct view *images,
                                        const struct layout *input) {
    return input->rank == IMAGE_RANK - 1 ? op_squeeze(frame, images, 0) : images;
}

const struct view *op_max_pool(struct frame *frame, const struct view *input,
                               const struct pooling *pooling, const struct view **positions) {
    const struct layout *shape = &input->layout;
    if (suits_primitives(input->dtype, pooling)) {
        const struct view *result =
            op_max_pool2d(frame, with_batch(frame, input, shape), pooling, positions);
        if (positions)
            *positions = without_batch(frame, *positions, shape);
        return without_batch(frame, result, shape);
    }
    const struct view *found, *result = gathered_maximum(frame, input, pooling, &found);
    if (positions)
        *positions = op_contiguous(frame, found);
    return result;
}

const struct view *op_average_pool(struct frame *frame, const struct view *input,
                                   const struct pooling *pooling) {
    for (int axis = 0; axis < pooling->axes && pooling->kind == WINDOWS_SLIDE; axis++)
        if (pooling->along[axis].dilation != 1)
            return frame_reject(frame, "an average has no dilation");
    if (!suits_primitives(input->dtype, pooling))
        return op_contiguous(frame, gathered_average(frame, input, pooling));
    const struct layout *shape = &input->layout;
    return without_batch(frame, op_average_pool2d(frame, with_batch(frame, input, shape), pooling),
                         shape);
}

const struct view *op_pool_gradient(struct frame *frame, const struct view *gradient,
                                    const struct view *positions, const struct layout *input,
                                    const struct pooling *pooling) {
    if (!suits_primitives(gradient->dtype, pooling))
        return positions ? op_unpool(frame, FUNCTION_add, gradient, positions, input, pooling->axes)
                         : gathered_average_gradient(frame, gradient, input, pooling);
    struct layout batched = *input;
    if (input->rank == IMAGE_RANK - 1)
        layout_insert_dimension(&batched, 0, 1, 0);
    const struct view *result =
        op_pool2d_gradient(frame, with_batch(frame, gradient, input),
                           with_batch(frame, positions, input), &batched, pooling);
    return without_batch(frame, result, input);
}

const struct view *op_unpool(struct frame *frame, enum function combine, const struct view *values,
                             const struct view *positions, const struct layout *shape, int axes) {
    int first = shape->rank - axes;
    if (first < 1 || values->layout.rank != shape->rank ||
        !layout_same_shape(&values->layout, &positions->layout))
        return frame_reject(frame, "values of shape %s do not fit their positions or the result",
                            shape_text(&values->layout).text);
    const struct view *result = op_zeros(frame, values, values->dtype, shape);
    op_scatter(frame, combine, op_merge_dimensions(frame, result, first, axes), first,
               op_merge_dimensions(frame, positions, first, axes),
               op_merge_dimensions(frame, values, first, axes));
    return result;
}
