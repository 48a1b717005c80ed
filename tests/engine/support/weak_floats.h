/* The least that Vulkan promises of float32, which is what a Polaris or a Vega gives: fma rounds
 * twice, a division multiplies by a reciprocal, and subnormal numbers are zero. */
#ifndef ANYGPU_TESTS_WEAK_FLOATS_H
#define ANYGPU_TESTS_WEAK_FLOATS_H

#include "ir/backend.h"

/* Rewrites each kernel that a Vulkan device compiles from now on. */
void weaken_floats(struct backend *backend);

#endif
