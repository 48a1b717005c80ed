/* Max and average pooling, by sliding windows or adaptive ones. */
#include "autograd/call.h"
#include "base/arithmetic.h"

static const struct view *pool_gradient(struct frame *frame, const struct node *node, int input,
                                        const struct view *gradient) {
    return op_pool_gradient(frame, gradient, node_saved(node, SAVED_RESULT),
                            &node->inputs[input].shape, &node->pooling);
}

/* `sizes` are those of a sliding window, or of an adaptive pooling's result. */
static struct pooling pool_settings(struct frame *frame, enum window_kind kind, int axes,
                                    ag_dims sizes, const ag_pool_options *options) {
    ag_pool_options given = options ? *options : (ag_pool_options){0};
    struct pooling settings = {kind, axes, .ceil_mode = given.ceil_mode,
                               .exclude_padding = given.exclude_padding};
    int64_t each[MAX_SPATIAL_AXES] = {0};
    read_spatial_sizes(frame, sizes, axes, kind == WINDOWS_SLIDE ? "a window" : "the output size",
                       each);
    for (int axis = 0; axis < axes; axis++) {
        int size = (int)clamped(each[axis], INT32_MIN, INT32_MAX);
        settings.along[axis] =
            (struct window_axis){size, or_default(given.stride[axis], size), given.padding[axis],
                                 or_default(given.dilation[axis], 1), each[axis]};
    }
    return settings;
}

static ag_tensor *pool(const char *name, bool maximum, enum window_kind kind, int axes,
                       ag_tensor *input, ag_dims sizes, const ag_pool_options *options) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, name, INPUTS(input)))
        return NULL;
    struct pooling settings = pool_settings(frame, kind, axes, sizes, options);
    if (!frame_require_float(frame, &input->view, "input") ||
        !check_spatial_shape(frame, &input->view.layout, axes))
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

static ag_tensor *pool2d(const char *name, bool maximum, ag_tensor *input, ag_dims window,
                         const ag_pool2d_options *options) {
    ag_pool2d_options given = options ? *options : (ag_pool2d_options){0};
    ag_pool_options general = {{given.stride[0], given.stride[1]},
                               {given.padding[0], given.padding[1]},
                               {given.dilation[0], given.dilation[1]},
                               given.ceil_mode,
                               given.exclude_padding};
    return pool(name, maximum, WINDOWS_SLIDE, 2, input, window, &general);
}

ag_tensor *ag_max_pool2d(ag_tensor *input, ag_dims window, const ag_pool2d_options *options) {
    return pool2d("max_pool2d", true, input, window, options);
}

ag_tensor *ag_avg_pool2d(ag_tensor *input, ag_dims window, const ag_pool2d_options *options) {
    return pool2d("avg_pool2d", false, input, window, options);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these macros define functions */
#define SLIDING(name, maximum, axes)                                                               \
    ag_tensor *ag_##name(ag_tensor *input, ag_dims window, const ag_pool_options *options) {       \
        return pool(#name, maximum, WINDOWS_SLIDE, axes, input, window, options);                  \
    }
#define ADAPTIVE(name, maximum, axes)                                                              \
    ag_tensor *ag_##name(ag_tensor *input, ag_dims size) {                                         \
        return pool(#name, maximum, WINDOWS_ADAPT, axes, input, size, NULL);                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

SLIDING(max_pool1d, true, 1)
SLIDING(max_pool3d, true, 3)
SLIDING(avg_pool1d, false, 1)
SLIDING(avg_pool3d, false, 3)
ADAPTIVE(adaptive_max_pool1d, true, 1)
ADAPTIVE(adaptive_max_pool2d, true, 2)
ADAPTIVE(adaptive_max_pool3d, true, 3)
ADAPTIVE(adaptive_avg_pool1d, false, 1)
ADAPTIVE(adaptive_avg_pool2d, false, 2)
ADAPTIVE(adaptive_avg_pool3d, false, 3)
