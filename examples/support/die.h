#ifndef EXAMPLES_SUPPORT_DIE_H
#define EXAMPLES_SUPPORT_DIE_H

#include <stddef.h>

/* Prints one line to standard error, and exits with a failure. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* realloc, or die. */
void *resize(void *memory, size_t bytes);

#endif
