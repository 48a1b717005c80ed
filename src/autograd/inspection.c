/* Asking about tensors, and reading them. */
#include "autograd/call.h"
#include "ops/core/creation.h"

#include <math.h>

int ag_rank(const ag_tensor *tensor) {
    return check_handle(tensor, "rank", "a tensor") == AG_OK ? tensor->view.layout.rank : -1;
}

static bool find_dimension(const char *name, const ag_tensor *tensor, int *dimension) {
    if (check_handle(tensor, name, "a tensor") != AG_OK)
        return false;
    struct frame frame;
    frame_open(&frame, name);
    if (tensor->view.layout.rank == 0)
        frame_reject(&frame, "the tensor has no dimensions");
    frame_wrap_dimension(&frame, dimension, tensor->view.layout.rank);
    return scope_report(frame_close(&frame)) == AG_OK;
}

int64_t ag_size(const ag_tensor *tensor, int dimension) {
    return find_dimension("size", tensor, &dimension) ? tensor->view.layout.sizes[dimension] : -1;
}

int64_t ag_stride(const ag_tensor *tensor, int dimension) {
    return find_dimension("stride", tensor, &dimension) ? tensor->view.layout.strides[dimension]
                                                        : -1;
}

int64_t ag_element_count(const ag_tensor *tensor) {
    return check_handle(tensor, "element_count", "a tensor") == AG_OK ? view_count(&tensor->view)
                                                                      : -1;
}

ag_dims ag_shape(const ag_tensor *tensor) {
    if (check_handle(tensor, "shape", "a tensor") != AG_OK)
        return (ag_dims){-1, NULL};
    return (ag_dims){tensor->view.layout.rank, tensor->view.layout.sizes};
}

ag_dtype ag_dtype_of(const ag_tensor *tensor) { return tensor ? tensor->view.dtype : AG_FLOAT32; }

ag_device *ag_device_of(const ag_tensor *tensor) {
    return tensor && tensor->view.storage ? stream_owner(view_stream(&tensor->view)) : NULL;
}

ag_status ag_read(ag_tensor *tensor, void *destination, size_t bytes) {
    struct call call;
    if (!call_begin(&call, "read", INPUTS(tensor)))
        return call.frame.status;
    const struct view *view = &tensor->view;
    size_t needed = (size_t)view_count(view) * (size_t)dtypes[view->dtype].size;
    if (bytes != needed)
        frame_reject(&call.frame, "a %s tensor of shape %s is %zu bytes, not %zu",
                     dtypes[view->dtype].name, shape_text(&view->layout).text, needed, bytes);
    if (bytes && !destination)
        frame_reject(&call.frame, "the destination is NULL");
    op_to_host(&call.frame, destination, view);
    return call_end_without_result(&call);
}

double ag_item(ag_tensor *tensor) {
    struct call call;
    if (!call_begin(&call, "item", INPUTS(tensor)))
        return NAN;
    if (view_count(&tensor->view) != 1)
        frame_reject(&call.frame, "the tensor must be one element, not of shape %s",
                     shape_text(&tensor->view.layout).text);
    union scalar element = {.i64 = 0};
    const struct view *wide = op_widen(&call.frame, &tensor->view);
    ag_dtype dtype = wide->dtype;
    op_to_host(&call.frame, &element, wide);
    return call_end_without_result(&call) == AG_OK ? element_as_double(dtype, &element, 0) : NAN;
}
