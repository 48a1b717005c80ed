/* Scopes own temporaries and collect errors, so that model code needs one check per step:
 *
 *     ag_scope_begin();
 *     ag_tensor *loss = ag_keep(ag_mse_loss(ag_matmul(x, w), y, AG_MEAN));
 *     ag_backward(loss);
 *     if (ag_scope_end() != AG_OK)
 *         puts(ag_error_message());
 *
 * Every tensor that a function returns belongs to the calling thread's innermost scope. With no
 * scope open it belongs to the caller, who passes it to ag_release. Arguments are only borrowed.
 *
 * A function that fails returns NULL or a status. Any may fail with AG_INVALID_ARGUMENT, if its
 * arguments do not fit together or one is NULL, or with AG_OUT_OF_MEMORY; the headers name the
 * other ways. The first failure sticks to the scope: later calls in it do nothing, and fail too.
 *
 * Read results after their scope has ended. Reading inside it is correct, but the scope's
 * temporaries are still alive then, so each has to be written to memory. */
#ifndef ANYGPU_SCOPE_H
#define ANYGPU_SCOPE_H

#include "anygpu/tensor.h"

/* Scopes nest, 64 deep at most. One that begins inside a failed scope has failed as well. */
AG_API void ag_scope_begin(void);

/* Releases the scope's tensors and returns its first failure. The enclosing scope does not
 * inherit that failure, so a program can recover. */
AG_API ag_status ag_scope_end(void);

/* Returns `tensor` with one more reference, which the caller passes to ag_release. Keeping is how
 * a tensor outlives its scope. NULL is passed through. */
AG_API ag_tensor *ag_keep(ag_tensor *tensor);

/* Drops a reference that the caller owns. NULL is ignored. */
AG_API void ag_release(ag_tensor *tensor);

#endif
