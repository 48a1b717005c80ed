/* For tests that put functions of their own in a back end's place. */
#ifndef ANYGPU_TESTS_STAND_INS_H
#define ANYGPU_TESTS_STAND_INS_H

#include "backends/gpu/gpu.h"

/* Each waits, and has the device use a fresh copy of its table, which it returns for the test to
 * change. `sound` is given the original. */
struct backend_functions *changeable_backend(const struct backend_functions **sound);
struct gpu_functions *changeable_gpu(const struct gpu_functions **sound);

#endif
