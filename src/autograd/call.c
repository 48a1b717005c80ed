#include "autograd/call.h"

#include "ops/core/creation.h"

#include <string.h>

/* Outside a scope, NULL is most likely the result of a failed call, whose message is worth more. */
static ag_status reject_null(const char *name, const char *role) {
    static const char lead[] = "NULL was passed";
    const char *earlier = ag_error_message();
    if (strncmp(earlier, lead, sizeof lead - 1) == 0)
        earlier = strstr(earlier, "; the last failure was ");
    if (!earlier || !*earlier)
        return FAIL(AG_INVALID_ARGUMENT, "%s to %s as %s", lead, name, role);
    return FAIL(AG_INVALID_ARGUMENT, "%s to %s as %s%s%s", lead, name, role,
                *earlier == ';' ? "" : "; the last failure was ", earlier);
}

ag_status check_handle(const void *handle, const char *name, const char *role) {
    TRY(scope_status());
    return handle ? AG_OK : scope_report(reject_null(name, role));
}

static bool is_stale(const ag_tensor *tensor) {
    return tensor && tensor->view.storage && !tensor->is_detached &&
           tensor->rewrites != tensor->view.storage->rewrites;
}

bool call_begin(struct call *call, const char *name, struct call_inputs inputs) {
    struct frame *frame = &call->frame;
    call->inputs = inputs;
    call->node = NULL;
    frame_open(frame, name);
    frame->status = scope_status();
    if (inputs.count < 0 || (inputs.count > 0 && !inputs.tensors)) {
        frame_reject(frame, "the list of tensors is NULL, or of a negative length");
        inputs.count = 0;
    }
    for (int i = 0; i < inputs.count && !frame_failed(frame); i++) {
        ag_tensor *input = inputs.tensors[i];
        if (!input && i < inputs.count - inputs.optional)
            frame->status = reject_null(name, "a tensor");
        else if (input && input->view.kind == VIEW_NUMBER && !inputs.numbers_allowed)
            frame_reject(frame, "it needs a tensor where it was given a number");
        if (inputs.count <= MAX_INPUTS)
            call->few[i] = input;
    }
    if (inputs.count <= MAX_INPUTS)
        call->inputs.tensors = call->few;
    if (frame_failed(frame))
        scope_report(frame->status);
    return !frame_failed(frame);
}

/* A stale view may have no node, though the values that it shows do. */
bool call_needs_gradient(const struct call *call) {
    bool needed = false;
    for (int i = 0; i < call->inputs.count; i++) {
        const ag_tensor *input = call->inputs.tensors[i];
        needed |= input && (input->node || is_stale(input));
    }
    return needed && scope_records_gradients();
}

static const struct view *autocast(struct call *call, const ag_tensor *tensor, ag_dtype dtype) {
    if (!tensor)
        return NULL;
    const struct view *view = &tensor->view;
    bool applies =
        scope_autocast() != AG_FLOAT32 && view->storage && dtypes[view->dtype].type == TYPE_F32;
    return applies ? op_cast(&call->frame, view, dtype) : view;
}

const struct view *call_narrow(struct call *call, const ag_tensor *tensor) {
    return autocast(call, tensor, scope_autocast());
}

const struct view *call_wide(struct call *call, const ag_tensor *tensor) {
    return autocast(call, tensor, AG_FLOAT32);
}

struct node *call_record_with(struct call *call, const struct view *result,
                              struct derivative derivative) {
    if (frame_failed(&call->frame) || !dtype_is_float(result->dtype))
        return NULL;
    for (int i = 0; i < call->inputs.count; i++)
        if (is_stale(call->inputs.tensors[i]) && scope_records_gradients())
            frame_reject(&call->frame, "this view is older than a differentiated in-place write to "
                                       "its tensor; take the view again");
    if (frame_failed(&call->frame) || !call_needs_gradient(call))
        return NULL;
    call->node = node_create(call->frame.name, derivative, call->inputs.count);
    if (!call->node) {
        frame_check(&call->frame, FAIL_HOST_MEMORY(), NULL);
        return NULL;
    }
    for (int i = 0; i < call->inputs.count; i++) {
        const ag_tensor *tensor = call->inputs.tensors[i];
        struct node_input *input = &call->node->inputs[i];
        if (!tensor || !tensor->node)
            continue;
        tensor->node->references++;
        input->node = tensor->node;
        input->stream = view_stream(&tensor->view);
        input->dtype = tensor->view.dtype;
        layout_copy(&input->shape, &tensor->view.layout);
    }
    return call->node;
}

ag_status call_end_without_result(struct call *call) {
    node_release(call->node);
    return scope_report(frame_close(&call->frame));
}

ag_tensor *call_end(struct call *call, const struct view *result) {
    ag_tensor *tensor = frame_failed(&call->frame) ? NULL : tensor_create(result);
    if (tensor) {
        tensor->node = call->node;
        call->node = NULL;
        const ag_tensor *first = call->inputs.count ? call->inputs.tensors[0] : NULL;
        tensor->is_alias = first && first->view.storage == result->storage;
        tensor->is_detached =
            tensor->is_alias && (first->is_detached || !scope_records_gradients());
    } else if (!frame_failed(&call->frame)) {
        frame_check(&call->frame, FAIL_HOST_MEMORY(), NULL);
    }
    if (call_end_without_result(call) != AG_OK || !tensor) {
        ag_release(tensor);
        return NULL;
    }
    scope_adopt(tensor);
    return tensor;
}

const struct view *call_unshared(struct call *call, const struct view *result) {
    return result->storage == call->inputs.tensors[0]->view.storage
               ? op_clone(&call->frame, result, result->dtype)
               : result;
}

bool read_spatial_sizes(struct frame *frame, ag_dims given, int axes, const char *role,
                        int64_t *sizes) {
    static const char *const counts[] = {"", " or two", " or three"};
    if ((given.count != 1 && given.count != axes) || !given.values) {
        frame_reject(frame, "%s is one size%s", role, counts[axes - 1]);
        return false;
    }
    for (int axis = 0; axis < axes; axis++)
        sizes[axis] = given.values[axis % given.count];
    return !frame_failed(frame);
}
