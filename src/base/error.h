/* Failures and notices. */
#ifndef ANYGPU_BASE_ERROR_H
#define ANYGPU_BASE_ERROR_H

#include "anygpu/status.h"

#include <stdarg.h>
#include <stdbool.h>

#define PRINTF_LIKE(format_position)                                                               \
    __attribute__((format(printf, format_position, (format_position) + 1)))

/* Returns from the enclosing function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        ag_status tried = (call);                                                                  \
        if (tried != AG_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

enum { MESSAGE_CAPACITY = 512 };

/* A failure that is reported later, or by another thread. */
struct failure {
    ag_status status;
    char message[MESSAGE_CAPACITY];
};

/* Sets this thread's message, which the arguments may quote. */
void set_error_message(const char *format, ...) PRINTF_LIKE(1);
void set_error_message_with_prefix(const char *prefix, const char *format, va_list arguments);

/* Sets the message and yields `status`. A macro, so that analysers see which status that is. */
#define FAIL(status, ...) (set_error_message(__VA_ARGS__), (status))
#define FAIL_HOST_MEMORY() FAIL(AG_OUT_OF_MEMORY, "out of host memory")

/* Stores `status` with this thread's message. */
void failure_capture(struct failure *failure, ag_status status);
/* Makes the stored message this thread's, and returns its status. */
ag_status failure_raise(const struct failure *failure);

void notice(const char *format, ...) PRINTF_LIKE(1);
/* Turns notices off or on, for this thread alone. */
void silence_notices(bool silent);

#endif
