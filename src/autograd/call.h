/* What every public operator does around its work in ops/: checking handles, writing the tape,
 * and handing the result or the failure to the scope.
 *
 *     struct call call;
 *     if (!call_begin(&call, "softmax", INPUTS(input)))
 *         return NULL;
 *     const struct view *result = op_softmax(&call.frame, &input->view, ...);
 *     struct node *node = call_record(&call, result, softmax_gradient);
 *     if (node)
 *         node_save(node, SAVED_RESULT, result);
 *     return call_end(&call, result); */
#ifndef ANYGPU_AUTOGRAD_CALL_H
#define ANYGPU_AUTOGRAD_CALL_H

#include "autograd/tape.h"

struct call_inputs {
    int count;
    ag_tensor *const *tensors;
    int optional; /* so many at the end may be NULL */
    bool numbers_allowed;
};

#define INPUTS_WITH_OPTIONAL(optional, ...)                                                        \
    ((struct call_inputs){sizeof((ag_tensor *[]){__VA_ARGS__}) / sizeof(ag_tensor *),              \
                          (ag_tensor *[]){__VA_ARGS__}, optional})
#define INPUTS(...) INPUTS_WITH_OPTIONAL(0, __VA_ARGS__)
#define NO_INPUTS ((struct call_inputs){0})

struct call {
    struct call_inputs inputs;
    ag_tensor *few[MAX_INPUTS]; /* INPUTS() may end before the call does */
    struct node *node;
    struct frame frame;
};

/* If this is false the call is over, and call.frame.status says why. */
bool call_begin(struct call *call, const char *name, struct call_inputs inputs);

bool call_needs_gradient(const struct call *call);

/* An operand's view, or NULL for NULL. Under ag_autocast, a float is narrowed, or else widened. */
const struct view *call_narrow(struct call *call, const ag_tensor *tensor);
const struct view *call_wide(struct call *call, const ag_tensor *tensor);

/* The result's node, for the operator to save things in, or NULL if it needs none. */
struct node *call_record_with(struct call *call, const struct view *result, struct derivative);

static inline struct node *call_record(struct call *call, const struct view *result,
                                       gradient_function *function) {
    return call_record_with(call, result, (struct derivative){function, NULL, SAVED_COUNT});
}

ag_tensor *call_end(struct call *call, const struct view *result);
ag_status call_end_without_result(struct call *call);

/* In a struct of options, a zero asks for the default. */
static inline int or_default(int given, int otherwise) { return given ? given : otherwise; }

/* Whether a handle that is not a tensor may be used. If not, the failure has been reported. */
ag_status check_handle(const void *handle, const char *name, const char *role);

/* Reports AG_INVALID_ARGUMENT to the scope, and returns it. */
#define REJECT(...) scope_report(FAIL(AG_INVALID_ARGUMENT, __VA_ARGS__))

#endif
