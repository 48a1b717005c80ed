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

/* Adds the gradient of `loss`, a tensor of one element, to each leaf that it depends on, and frees
 * what the tape had saved on the way. */
AG_API ag_status ag_backward(ag_tensor *loss);

/* An alias of a leaf's gradient. Fails if it has none. */
AG_API ag_tensor *ag_grad(ag_tensor *leaf);
AG_API bool ag_has_grad(const ag_tensor *leaf);
AG_API ag_status ag_clear_grad(ag_tensor *leaf);

#endif
