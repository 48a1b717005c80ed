#include "base/error.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[MESSAGE_CAPACITY];
static _Thread_local bool notices_are_silent;
static void (*_Atomic notice_handler)(const char *);

const char *ag_error_message(void) { return message; }

void set_error_message_with_prefix(const char *prefix, const char *format, va_list arguments) {
    char line[MESSAGE_CAPACITY];
    int used = prefix ? snprintf(line, sizeof line / 2, "%.100s: ", prefix) : 0;
    vsnprintf(line + used, sizeof line - (size_t)used, format, arguments);
    memcpy(message, line, strlen(line) + 1);
}

void set_error_message(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_error_message_with_prefix(NULL, format, arguments);
    va_end(arguments);
}

void failure_capture(struct failure *failure, ag_status status) {
    failure->status = status;
    memcpy(failure->message, message, sizeof message);
}

ag_status failure_raise(const struct failure *failure) {
    memcpy(message, failure->message, sizeof message);
    return failure->status;
}

void ag_set_notice_handler(void (*handler)(const char *notice)) { notice_handler = handler; }

void silence_notices(bool silent) { notices_are_silent = silent; }

void notice(const char *format, ...) {
    if (notices_are_silent)
        return;
    char line[MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    void (*handler)(const char *) = notice_handler;
    if (handler)
        handler(line);
    else
        fprintf(stderr, "anygpu: %s\n", line);
}
