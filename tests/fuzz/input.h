/* What the fuzz targets share. */
#ifndef ANYGPU_TESTS_FUZZ_INPUT_H
#define ANYGPU_TESTS_FUZZ_INPUT_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "untrue: %s\n", #condition), abort()))

/* With a terminator, for the caller to free. */
static inline char *text_of(const uint8_t *data, size_t size) {
    char *text = calloc(size + 1, 1);
    REQUIRE(text);
    return memcpy(text, data, size);
}

static inline void write_file(const char *path, const void *data, size_t size) {
    remove(path); /* some file systems flush a file that is written over */
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

#endif
