/* What tests may ask of the double. */
#ifndef METAL_DOUBLE_INSPECTION_H
#define METAL_DOUBLE_INSPECTION_H

#include <stdint.h>

/* What the GPU has done so far. */
struct activity {
    int64_t blitted_bytes, dispatches, library_products;
};
struct activity metal_double_activity(void);
/* How many pipelines were made while the device was not told to compile on all cores. */
int metal_double_throttled_compiles(void);

/* As in `struct method`; NULL if no class has the selector. */
const char *metal_double_signature(const char *selector);
int metal_double_live_objects(void);

#endif
