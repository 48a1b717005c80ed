/* Interpolation to a new size, and sampling on a grid. */
#include "autograd/call.h"
#include "ops/core/creation.h"

static enum interpolation read_mode(struct frame *frame, ag_interpolation mode) {
    static const enum interpolation modes[] = {[AG_NEAREST] = NEAREST,
                                               [AG_NEAREST_EXACT] = NEAREST_CENTER,
                                               [AG_LINEAR] = LINEAR,
                                               [AG_CUBIC] = CUBIC};
    if ((unsigned)mode <= AG_CUBIC)
        return modes[mode];
    frame_reject(frame, "%d is not a mode of interpolation", (int)mode);
    return NEAREST;
}

static const struct view *interpolate_gradient(struct frame *frame, const struct node *node,
                                               int input, const struct view *gradient) {
    return op_interpolate_gradient(frame, gradient, &node->inputs[input].shape, &node->interpolate);
}

ag_tensor *ag_interpolate(ag_tensor *input, ag_dims size, const ag_interpolate_options *options) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "interpolate", INPUTS(input)))
        return NULL;
    ag_interpolate_options given = options ? *options : (ag_interpolate_options){0};
    struct interpolate_settings settings = {read_mode(frame, given.mode), given.align_corners,
                                            given.antialias, .is_rough = true};
    if (settings.interpolation < LINEAR && (given.align_corners || given.antialias))
        frame_reject(frame, "align_corners and antialias need AG_LINEAR or AG_CUBIC");
    struct layout shape = input->view.layout;
    int axes = shape.rank - FIRST_INTERPOLATED;
    if (axes < 1 || axes > MAX_SPATIAL_AXES)
        return call_end(
            &call, frame_reject(frame, "the input must have 3 to 5 dimensions, not the shape %s",
                                shape_text(&shape).text));
    if (!read_spatial_sizes(frame, size, axes, "the output size", shape.sizes + FIRST_INTERPOLATED))
        return call_end(&call, &failed_view);
    const struct view *result =
        call_unshared(&call, op_interpolate(frame, call_wide(&call, input), &shape, &settings));
    struct node *node = call_record(&call, result, interpolate_gradient);
    if (node)
        node->interpolate = settings;
    return call_end(&call, result);
}

static void grid_sample_gradients(struct frame *frame, const struct node *node,
                                  const struct view *gradient,
                                  const struct view *results[MAX_INPUTS]) {
    struct grid_sample sampling = node->grid_sample;
    sampling.input = &node->saved[SAVED_FIRST];
    sampling.grid = &node->saved[SAVED_SECOND];
    op_grid_sample_gradients(frame, &sampling, gradient, node_wants(node, 0), results);
}

ag_tensor *ag_grid_sample(ag_tensor *input, ag_tensor *grid, ag_interpolation mode,
                          ag_grid_padding padding, bool align_corners) {
    static const enum beyond_edge paddings[] = {[AG_GRID_ZEROS] = ZEROS_BEYOND,
                                                [AG_GRID_BORDER] = BORDER_BEYOND,
                                                [AG_GRID_REFLECTION] = REFLECTION_BEYOND};
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "grid_sample", INPUTS(input, grid)))
        return NULL;
    if (mode == AG_NEAREST_EXACT)
        frame_reject(frame, "AG_NEAREST_EXACT is only for ag_interpolate");
    if ((unsigned)padding > AG_GRID_REFLECTION)
        return call_end(&call, frame_reject(frame, "%d is not a grid's padding", (int)padding));
    if (!frame_common_stream(frame, (const struct view *[]){&input->view, &grid->view}, 2) ||
        !frame_require_float(frame, &input->view, "input") ||
        !frame_require_float(frame, &grid->view, "grid"))
        return call_end(&call, &failed_view);
    ag_dtype dtype = dtype_promote(input->view.dtype, grid->view.dtype);
    struct grid_sample sampling = {op_cast(frame, &input->view, dtype),
                                   op_cast(frame, &grid->view, dtype), read_mode(frame, mode),
                                   paddings[padding], align_corners};
    const struct view *result = op_grid_sample(frame, &sampling);
    struct node *node = call_record_with(
        &call, result, (struct derivative){NULL, grid_sample_gradients, SAVED_COUNT});
    if (node) {
        node->grid_sample = sampling;
        node_save(node, SAVED_FIRST, sampling.input);
        node_save(node, SAVED_SECOND, sampling.grid);
    }
    return call_end(&call, result);
}
