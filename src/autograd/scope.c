#include "autograd/tape.h"
#include "routes/routes.h"

#include <stdlib.h>

enum { MAX_DEPTH = 64 };

struct scope {
    ag_tensor *tensors;
    ag_status status;
    bool no_grad;
    ag_dtype autocast; /* off unless it is a narrow float */
};

/* The first entry stands for being outside any scope; it never owns anything, and never fails. */
static _Thread_local struct {
    int depth;
    int excess; /* scopes that were refused for being too deep */
    struct scope scopes[MAX_DEPTH + 1];
} stack;

static struct scope *innermost(void) { return &stack.scopes[stack.depth]; }

ag_tensor *tensor_create(const struct view *view) {
    ag_tensor *tensor = malloc(sizeof *tensor);
    if (!tensor)
        return NULL;
    atomic_init(&tensor->references, 1);
    tensor->node = NULL;
    tensor->is_alias = tensor->is_detached = false;
    tensor->rewrites = view->storage ? view->storage->rewrites : 0;
    view_copy(&tensor->view, view);
    storage_retain(view->storage);
    return tensor;
}

ag_tensor *ag_keep(ag_tensor *tensor) {
    if (tensor)
        tensor->references++;
    return tensor;
}

void ag_release(ag_tensor *tensor) {
    if (!tensor || --tensor->references > 0)
        return;
    node_release(tensor->node);
    storage_release(tensor->view.storage);
    free(tensor);
}

void scope_adopt(ag_tensor *tensor) {
    if (stack.depth > 0) {
        tensor->next_in_scope = innermost()->tensors;
        innermost()->tensors = tensor;
    }
}

ag_status scope_status(void) { return innermost()->status; }

bool scope_records_gradients(void) { return !innermost()->no_grad; }

ag_dtype scope_autocast(void) {
    return is_narrow_float(innermost()->autocast) ? innermost()->autocast : AG_FLOAT32;
}

ag_status scope_report(ag_status status) {
    if (stack.depth == 0)
        return status == AG_OK ? routes_flush_if_due() : status;
    if (innermost()->status == AG_OK)
        innermost()->status = status;
    return status;
}

void ag_scope_begin(void) {
    if (stack.depth == MAX_DEPTH) {
        stack.excess++;
        if (scope_status() == AG_OK)
            scope_report(FAIL(AG_INVALID_ARGUMENT,
                              "scopes nest %d deep at most; is an ag_scope_end missing?",
                              MAX_DEPTH));
        return;
    }
    struct scope inner = *innermost();
    inner.tensors = NULL;
    stack.scopes[++stack.depth] = inner;
}

static ag_status close_scope(void) {
    struct scope *scope = innermost();
    if (stack.excess > 0) {
        stack.excess--;
        return scope->status;
    }
    while (scope->tensors) {
        ag_tensor *tensor = scope->tensors;
        scope->tensors = tensor->next_in_scope;
        ag_release(tensor);
    }
    stack.depth--;
    return scope->status;
}

ag_status ag_scope_end(void) {
    if (stack.depth == 0)
        return FAIL(AG_INVALID_ARGUMENT, "scope_end: no scope is open");
    TRY(close_scope());
    return routes_flush_if_due();
}

void scope_enter(void) { ag_scope_begin(); }

ag_status scope_leave(void) { return scope_report(close_scope()); }

ag_status ag_no_grad(void) {
    if (stack.depth == 0)
        return FAIL(AG_INVALID_ARGUMENT, "no_grad: it lasts until a scope ends, and none is open");
    innermost()->no_grad = true;
    return scope_status();
}

ag_status ag_autocast(ag_dtype dtype) {
    if (stack.depth == 0)
        return FAIL(AG_INVALID_ARGUMENT, "autocast: it lasts until a scope ends, and none is open");
    TRY(scope_status());
    if (!is_float32_or_narrower(dtype))
        return scope_report(
            FAIL(AG_INVALID_ARGUMENT, "autocast: the dtype must be float16, bfloat16 or float32"));
    innermost()->autocast = dtype;
    return AG_OK;
}
