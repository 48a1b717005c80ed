/* Takes the place of the example's die.c, and of the functions that the build renames. */
#include "leaving.h"

#include "../../examples/support/die.h"
#include "input.h"

#include <stdarg.h>
#include <zlib.h>

jmp_buf leaving;
const char *program_name;
static void *held_memory;
static gzFile held_file;

void die(const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    REQUIRE(vsnprintf(message, sizeof message, format, arguments) > 0);
    va_end(arguments);
    longjmp(leaving, 1);
}

void *resize(void *memory, size_t bytes) { return held_memory = realloc(memory, bytes); }

_Noreturn void leave(int status) { longjmp(leaving, 1 + status); }
gzFile open_and_hold(const char *path, const char *mode) { return held_file = gzopen(path, mode); }

int keep_open(gzFile file) {
    (void)file;
    return Z_OK;
}

/* A fuzzer's words are no names for files to make. */
FILE *open_nothing(const char *path, const char *mode) {
    (void)path, (void)mode;
    return NULL;
}

void tidy_after_parser(void) {
    free(held_memory);
    if (held_file)
        gzclose(held_file);
    held_memory = held_file = NULL;
}
