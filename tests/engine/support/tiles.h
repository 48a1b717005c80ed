/* Makes a GPU use one method and one tile, so that small operands reach every form of a kernel. */
#ifndef ANYGPU_TESTS_TILES_H
#define ANYGPU_TESTS_TILES_H

#include "kernels/tiling.h"

/* The device's profile, which may be changed until `restore_profile`, as at the end of each test.
 * Both drop the cached plans.
 */
struct profile *changeable_profile(void);
void restore_profile(void);

/* Whether the variant is "every_tile", or "nvrtc_ampere", whose compiler has hung on single tiles.
 */
bool takes_every_tile(void);

/* Runs `check` with each tile of one of the profile's lists in turn as that list's only one, if the
 * variant takes every tile, and else with just the first. A tile that exceeds the device's budgets
 * is passed over. It fails unless kernels of that `method` were made. On the CPU, and without the
 * matrix units that the method needs, it runs `check` once. */
#define with_each_tile(list, method, check)                                                        \
    run_with_each_tile(offsetof(struct profile, list), method, check)
void run_with_each_tile(size_t list, enum method method, void (*check)(void));

/* Fails unless a GPU has made a kernel of this primitive and method. */
void assert_method_was_used(enum primitive primitive, enum method method);

#endif
