#include "die.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("mnist: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    fflush(NULL);
    _Exit(EXIT_FAILURE);
}

void *resize(void *memory, size_t bytes) {
    memory = realloc(memory, bytes);
    if (!memory)
        die("out of memory");
    return memory;
}
