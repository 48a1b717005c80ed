/* What the engine asks of the operating system. */
#ifndef ANYGPU_BASE_SYSTEM_H
#define ANYGPU_BASE_SYSTEM_H

#include "anygpu/status.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* The variable's value, or NULL if it is unset or empty. */
const char *environment_text(const char *name);
/* Leaves `value` alone if the variable is unset, and fails if it is not a number in the range. */
ag_status environment_integer(const char *name, int low, int high, int *value);
/* The same, for a size as size_from_text reads it. */
ag_status environment_size(const char *name, int64_t *bytes);

/* Never goes back. */
double clock_seconds(void);

int processor_count(void);
int64_t host_memory_bytes(void);

/* Opens the first library of a NULL-terminated list that loads. It is never closed. */
void *library_open(const char *const *names);
/* Stores a function's address in the function pointer at `destination`. False if it is absent. */
bool library_function(void *library, const char *name, void *destination);

/* Starts a thread that receives none of the program's signals. */
ag_status thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

bool is_main_thread(void);

/* Like atexit, but if the main thread both calls this and ends the process, the handler runs before
 * every other, and before the destructors of C++ statics, even those made later. It may run twice.
 */
void at_exit_first(void (*handler)(void));
/* Registers a handler as atexit does, but one that is told the exit status. False, with nothing
 * done, where the C library cannot tell it. */
bool at_exit_with_status(void (*handler)(int status));

/* Waking a sleeping thread takes longer than a small kernel, so waiters poll for a moment first:
 *     for (struct spin spin = {0}; !ready() && spin_again(&spin);) {} */
struct spin {
    int64_t rounds, deadline;
};
bool spin_again(struct spin *spin);

#endif
