/* The functions of anygpu/autograd.h. */
#include "autograd/call.h"
#include "ops/core/creation.h"
#include "stream/guards.h"

ag_tensor *ag_require_grad(ag_tensor *tensor) {
    struct call call;
    if (!call_begin(&call, "require_grad", INPUTS(tensor)))
        return NULL;
    if (tensor->node && !is_leaf(tensor))
        frame_reject(&call.frame, "this tensor is the result of an operator; detach it first");
    if (frame_require_float(&call.frame, &tensor->view, "tensor") && !tensor->node) {
        tensor->node = node_create(call.frame.name, (struct derivative){0}, 0);
        storage_guard(tensor->view.storage);
        tensor->rewrites = tensor->view.storage->rewrites;
        if (!tensor->node)
            frame_check(&call.frame, FAIL_HOST_MEMORY(), NULL);
    }
    return call_end_without_result(&call) == AG_OK ? tensor : NULL;
}

ag_tensor *ag_detach(ag_tensor *tensor) {
    struct call call;
    if (!call_begin(&call, "detach", INPUTS(tensor)))
        return NULL;
    ag_tensor *alias = call_end(&call, &tensor->view);
    if (alias)
        alias->is_detached = true;
    return alias;
}

ag_status ag_backward(ag_tensor *loss) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "backward", INPUTS(loss)))
        return frame->status;
    const struct view *view = &loss->view;
    if (view_count(view) != 1)
        frame_reject(frame, "the loss must be one element, not of shape %s",
                     shape_text(&view->layout).text);
    if (!loss->node)
        frame_reject(frame, "the loss depends on no tensor that requires a gradient");
    if (!loss->is_detached && loss->rewrites != view->storage->rewrites)
        frame_reject(frame,
                     "the loss is a view that is older than an in-place write to its tensor");
    const struct view *seed =
        op_full(frame, view_stream(view), view->dtype, &view->layout, INTEGER(1));
    /* A loss's gradient may not read the loss, yet it rests on the same labels. */
    if (!frame_failed(frame))
        frame_check(frame, storage_inherit_taint(seed->storage, view->storage), NULL);
    if (!frame_failed(frame))
        frame->status = tape_backward(loss->node, seed);
    return call_end_without_result(&call);
}

bool ag_has_grad(const ag_tensor *leaf) {
    return leaf && is_leaf(leaf) && leaf->node->gradient.storage;
}

ag_tensor *ag_grad(ag_tensor *leaf) {
    struct call call;
    if (!call_begin(&call, "grad", INPUTS(leaf)))
        return NULL;
    if (!ag_has_grad(leaf))
        return call_end(
            &call, frame_reject(&call.frame,
                                is_leaf(leaf) ? "no backward pass has reached this leaf"
                                              : "this tensor is not a leaf; see ag_require_grad"));
    ag_tensor *alias = call_end(&call, &leaf->node->gradient);
    if (alias)
        alias->is_alias = true;
    return alias;
}

ag_status ag_clear_grad(ag_tensor *leaf) {
    TRY(check_handle(leaf, "clear_grad", "a tensor"));
    if (is_leaf(leaf))
        node_clear_gradient(leaf->node);
    return AG_OK;
}
