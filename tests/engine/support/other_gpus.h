/* Variants that give the device under test the traits of GPUs that are not here. */
#ifndef ANYGPU_TESTS_OTHER_GPUS_H
#define ANYGPU_TESTS_OTHER_GPUS_H

#include "ir/backend.h"

void decode_float16_as_polaris(struct backend *backend);
void take_dot_products_as_rdna2(struct backend *backend);
void transpose_stages_as_rdna3(struct backend *backend);
/* For Metal. */
void take_oblong_tiles_as_intel(struct backend *backend);
/* For Vulkan. */
void stage_incoherently_as_intel(struct backend *backend);

#endif
