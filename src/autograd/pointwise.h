/* Lets operators of other files end in one pointwise function, and share its gradient rules. */
#ifndef ANYGPU_AUTOGRAD_POINTWISE_H
#define ANYGPU_AUTOGRAD_POINTWISE_H

#include "autograd/call.h"

/* Applies `function`, records it on the tape, and ends the call. The operands are the call's
 * inputs, in order, followed by any settings as numbers. */
ag_tensor *call_end_pointwise(struct call *, enum function, const struct view *const *operands);

#endif
