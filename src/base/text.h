/* A growing string. A zeroed one is empty; check `failed` once, after the last append. */
#ifndef ANYGPU_BASE_TEXT_H
#define ANYGPU_BASE_TEXT_H

#include "base/array.h"
#include "base/error.h"

#include <stdint.h>

struct text {
    ARRAY(char) characters; /* zero-terminated once anything has been appended */
    bool failed;
};

void text_append(struct text *text, const char *format, ...) PRINTF_LIKE(2);
/* Appends a JSON string, which is valid whatever the bytes are. */
void text_append_json(struct text *text, const char *string);
void text_free(struct text *text);

/* "1.5 GiB", for a message. The result lives until the end of the statement. */
struct size_text {
    char text[32];
};
struct size_text size_text(int64_t bytes);

/* Reads a positive size such as "512M", "1.5 GiB" or "4096". Each unit is 1,024 of the last. */
bool size_from_text(const char *text, int64_t *bytes);

#endif
