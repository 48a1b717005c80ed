/* Running a kernel's threads, one at a time. */
#ifndef METAL_DOUBLE_THREADS_H
#define METAL_DOUBLE_THREADS_H

#include "launch.h"

#include <stdbool.h>

/* Runs one threadgroup of a launch, of which the caller has set the slots, sizes and position.
 * Threads that may wait for each other run `on_fibers`. One group runs at a time. */
void run_threadgroup(void (*kernel)(struct launch *), struct launch *launch, bool on_fibers);

#endif
