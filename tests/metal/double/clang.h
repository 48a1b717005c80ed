/* Metal's language, compiled as C++14 for this processor. Results are kept by the hash of their
 * source in the folder METAL_DOUBLE_CACHE, or else in the build's own. */
#ifndef METAL_DOUBLE_CLANG_H
#define METAL_DOUBLE_CLANG_H

#include <stdbool.h>

/* Gives a handle from dlopen, or else NULL and a log for the caller to free. */
void *compile_with_clang(const char *source, const char *kernel_name, unsigned language,
                         bool optimized, char **log);

#endif
