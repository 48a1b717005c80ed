/* A recording runs a whole step with one call, and so spares the host the step's operators:
 *
 *     ag_capture_begin(device);
 *     ag_scope_begin();
 *     ag_tensor *y = ag_keep(ag_relu(ag_matmul(x, w)));
 *     ag_scope_end();
 *     ag_recording *step = ag_capture_end(device);
 *     for (...) {
 *         ag_copy_(x, next);
 *         ag_replay(step);     // y is now relu(next w)
 *     }
 *
 * A replay reads and writes the very tensors that the capture did, and draws new random numbers.
 * Whatever the host gave is frozen: numbers, shapes, a learning rate, and the data of
 * ag_from_data. */
#ifndef ANYGPU_RECORDING_H
#define ANYGPU_RECORDING_H

#include "anygpu/device.h"

typedef struct ag_recording ag_recording;

/* From now on, this thread's operators on the device are recorded and not run. Their results have
 * no values until a replay, and reading any tensor of the device fails with AG_INVALID_ARGUMENT. So
 * does a second capture on one device. */
AG_API ag_status ag_capture_begin(ag_device *device);

/* Ends the capture, even in a scope that has failed. It then returns NULL. The recording keeps the
 * tensors that it needs, and the caller passes it to ag_recording_free. */
AG_API ag_recording *ag_capture_end(ag_device *device);

/* Queues the recorded work, and does not wait. It fails as the operators would. */
AG_API ag_status ag_replay(ag_recording *recording);

/* NULL is ignored. */
AG_API void ag_recording_free(ag_recording *recording);

#endif
