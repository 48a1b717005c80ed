/* Pooling. */
#include "autograd/call.h"
#include "base/arithmetic.h"

static const struct view *pool_gradient(struct frame *frame, const struct node *node, int input,
                                        const struct view *gradient) {
    return op_pool_gradient(frame, gradient, node_saved(node, SAVED_RESULT),
                            &node->inputs[input].shape, &node->pooling);
}

static struct pooling pool_settings(struct frame *frame, ag_dims window,
                                    const ag_pool2d_options *options) {
    ag_pool2d_options given = options ? *options : (ag_pool2d_options){0};
    struct pooling settings = {WINDOWS_SLIDE, 2, .ceil_mode = given.ceil_mode,
                               .exclude_padding = given.exclude_padding};
    if (window.count < 1 || window.count > 2 || !window.values) {
        frame_reject(frame, "a window is one size or two");
        return settings;
    }
    for (int axis = 0; axis < 2; axis++) {
        int size = (int)clamped(window.values[axis % window.count], INT32_MIN, INT32_MAX);
        settings.along[axis] =
            (struct window_axis){size, or_default(given.stride[axis], size), given.padding[axis],
                                 or_default(given.dilation[axis], 1)};
    }
    return settings;
}

static ag_tensor *pool(bool maximum, ag_tensor *input, ag_dims window,
                       const ag_pool2d_options *options) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, maximum ? "max_pool2d" : "avg_pool2d", INPUTS(input)))
        return NULL;
    struct pooling settings = pool_settings(frame, window, options);
    if (!frame_require_float(frame, &input->view, "input") ||
        !check_spatial_shape(frame, &input->view.layout, settings.axes))
        return call_end(&call, &failed_view);
    const struct view *positions = NULL;
    const struct view *result = maximum
                                    ? op_max_pool(frame, &input->view, &settings,
                                                  call_needs_gradient(&call) ? &positions : NULL)
                                    : op_average_pool(frame, &input->view, &settings);
    struct node *node = call_record(&call, result, pool_gradient);
    if (node) {
        node->pooling = settings;
        node_save(node, SAVED_RESULT, positions);
    }
    return call_end(&call, result);
}

ag_tensor *ag_max_pool2d(ag_tensor *input, ag_dims window, const ag_pool2d_options *options) {
    return pool(true, input, window, options);
}

ag_tensor *ag_avg_pool2d(ag_tensor *input, ag_dims window, const ag_pool2d_options *options) {
    return pool(false, input, window, options);
}
