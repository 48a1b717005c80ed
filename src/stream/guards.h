/* Weights, and what an optimizer keeps beside them, outlive a bad batch. So they are *guarded*: a
 * write that rests on a fault leaves them as they were, where any other tensor would be spoiled.
 * The device decides, and the host does not wait. */
#ifndef ANYGPU_STREAM_GUARDS_H
#define ANYGPU_STREAM_GUARDS_H

#include "stream/view.h"

/* From now on. It ignores NULL. */
void storage_guard(struct storage *storage);

/* An optimizer's step on this thread, which is made whole or not at all. Until it ends, every older
 * storage is guarded, and every write to one rests on all of the gradients. Beginning a step ends
 * the one before. */
void update_begin(void);
ag_status update_add_gradient(struct storage *gradient);
/* Whether the step is being left out. It waits if that is not yet known. */
ag_status update_is_spoiled(bool *spoiled);
void update_end(void);

#endif
