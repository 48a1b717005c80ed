/* Gradients that the program computes. The node saves each input, and then the result. */
#include "autograd/call.h"
#include "ops/core/creation.h"

#include <stdlib.h>

static ag_tensor *lend(const struct view *view) {
    ag_tensor *tensor = tensor_create(view);
    if (tensor) {
        tensor->is_alias = tensor->is_detached = true;
        scope_adopt(tensor);
    } else {
        scope_report(FAIL_HOST_MEMORY());
    }
    return tensor;
}

static bool broadcasts_to(const struct layout *shape, const struct layout *whole) {
    int added = whole->rank - shape->rank;
    for (int d = 0; added >= 0 && d < shape->rank; d++)
        if (shape->sizes[d] != 1 && shape->sizes[d] != whole->sizes[added + d])
            return false;
    return added >= 0;
}

static const struct view *take_answer(struct frame *frame, const ag_tensor *answer, int input,
                                      const struct layout *shape) {
    if (!answer || !answer->view.storage)
        return frame_reject(frame, "the function gave no tensor for input %d", input);
    if (!broadcasts_to(shape, &answer->view.layout))
        return frame_reject(frame, "a gradient of shape %s does not fit input %d, of shape %s",
                            shape_text(&answer->view.layout).text, input, shape_text(shape).text);
    return op_clone(frame, &answer->view, answer->view.dtype); /* the answer dies with its scope */
}

static const struct view *custom_gradient(struct frame *frame, const struct node *node, int input,
                                          const struct view *gradient) {
    ag_tensor **saved = calloc((size_t)node->derivative.saved_count, sizeof(ag_tensor *));
    if (!saved)
        return frame_check(frame, FAIL_HOST_MEMORY(), NULL);
    scope_enter();
    ag_no_grad();
    ag_autocast(AG_FLOAT32);
    for (int place = 0; place < node->derivative.saved_count; place++)
        saved[place] = lend(&node->saved[place]);
    ag_backward_call call = {lend(gradient), saved[node->input_count], saved, input,
                             node->custom.context};
    const ag_tensor *answer = scope_status() == AG_OK ? node->custom.function(&call) : NULL;
    frame_check(frame, scope_status(), NULL);
    const struct view *result = frame_failed(frame)
                                    ? &failed_view
                                    : take_answer(frame, answer, input, &node->inputs[input].shape);
    scope_leave();
    free(saved);
    return result;
}

ag_tensor *ag_custom_gradient(ag_tensor *result, ag_tensors inputs, ag_gradient_function *function,
                              void *context) {
    struct call call;
    if (check_handle(result, "custom_gradient", "the result") != AG_OK ||
        !call_begin(&call, "custom_gradient", (struct call_inputs){inputs.count, inputs.items}))
        return NULL;
    if (!function || !result->view.storage)
        frame_reject(&call.frame, "it needs a function, and a result that is a tensor");
    frame_require_float(&call.frame, &result->view, "result");
    struct node *node = call_record_with(
        &call, &result->view, (struct derivative){custom_gradient, NULL, inputs.count + 1});
    if (node) {
        node->custom.function = function;
        node->custom.context = context;
        for (int i = 0; i < inputs.count; i++)
            node_save(node, i, &inputs.items[i]->view);
        node_save(node, inputs.count, &result->view);
    }
    ag_tensor *alias = call_end(&call, &result->view);
    if (alias)
        alias->is_alias = true;
    return alias;
}
