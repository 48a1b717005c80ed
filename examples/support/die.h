#ifndef EXAMPLES_SUPPORT_DIE_H
#define EXAMPLES_SUPPORT_DIE_H

#include <stddef.h>

/* Starts each message. flags_parse sets it. */
extern const char *program_name;

/* Prints one line to standard error, and exits with a failure. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* realloc, or die. */
void *resize(void *memory, size_t bytes);

/* A new string, for the caller to free, or die. */
char *formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
