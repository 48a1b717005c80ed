/* Reverse-mode gradients. Operators on a tensor that requires a gradient are written to a tape,
 * which one thread at a time may use.
 *
 * An in-place operator is differentiated when its target is a whole tensor and not a leaf. Other
 * cases fail with a message, as does using a saved tensor or an older view after such a write. */
#ifndef ANYGPU_AUTOGRAD_H
#define ANYGPU_AUTOGRAD_H

#include "anygpu/tensor.h"

/* Makes a float tensor a leaf, in which ag_backward accumulates a gradient. Returns `tensor`
 * itself, with no new reference. */
AG_API ag_tensor *ag_require_grad(ag_tensor *tensor);

/* An alias of `tensor` through which no gradient flows. */
AG_API ag_tensor *ag_detach(ag_tensor *tensor);

/* Stops writing to the tape until the innermost scope ends. Fails if no scope is open. */
AG_API ag_status ag_no_grad(void);

/* Sets the precision until the innermost scope ends, as PyTorch's autocast does. Products,
 * convolutions and attention then compute in AG_FLOAT16 or AG_BFLOAT16. Norms, softmaxes, losses,
 * sums, exponentials, logarithms and powers compute in float32. AG_FLOAT32 switches it off.
 * Training in float16 needs ag_scale_loss. Fails if no scope is open. */
AG_API ag_status ag_autocast(ag_dtype dtype);

/* Adds the gradient of `loss`, a tensor of one element, to each leaf that it depends on, and frees
 * what the tape had saved on the way. */
AG_API ag_status ag_backward(ag_tensor *loss);

/* An alias of a leaf's gradient. Fails if it has none. */
AG_API ag_tensor *ag_grad(ag_tensor *leaf);
/* False for NULL, and for a tensor that is no leaf. */
AG_API bool ag_has_grad(const ag_tensor *leaf);
/* Drops the gradient, if there is one. */
AG_API ag_status ag_clear_grad(ag_tensor *leaf);

/* What a gradient function is asked. The tensors are borrowed, and must not be written to. */
typedef struct ag_backward_call {
    ag_tensor *gradient; /* of the result */
    ag_tensor *result;
    ag_tensor *const *inputs;
    int input; /* the position of the one whose gradient is wanted */
    void *context;
} ag_backward_call;

/* Returns that gradient, in the input's shape or one that it broadcasts to. It runs in a scope of
 * its own, which owns the answer and records nothing. A failure there fails ag_backward. */
typedef ag_tensor *ag_gradient_function(const ag_backward_call *call);

/* An alias of `result` whose gradient goes to `inputs` by way of `function`, whatever computed it.
 * The tape keeps the tensors; `context` must last until the backward pass. */
AG_API ag_tensor *ag_custom_gradient(ag_tensor *result, ag_tensors inputs,
                                     ag_gradient_function *function, void *context);

#endif
