/* The text of the special functions, in one precision. */
#ifndef ANYGPU_KERNELS_SPECIAL_TEXT_H
#define ANYGPU_KERNELS_SPECIAL_TEXT_H

#include "base/text.h"
#include "ir/scalar.h"

/* Leaves `real` and the constants defined for that type, until the next call. */
void write_special_functions(struct text *text, enum type type);

#endif
