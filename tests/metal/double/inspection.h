/* What tests may ask of the double. */
#ifndef METAL_DOUBLE_INSPECTION_H
#define METAL_DOUBLE_INSPECTION_H

/* As in `struct method`; NULL if no class has the selector. */
const char *metal_double_signature(const char *selector);
int metal_double_live_objects(void);

#endif
